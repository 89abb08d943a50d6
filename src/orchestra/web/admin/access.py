"""Pages for the audit log, people's and hosts' access, and deleting a channel or an agent.

These routes only read. The pages' script writes through the API.
"""

from urllib.parse import urlencode

from starlette.responses import Response

from orchestra.api.authentication import request_token_digest
from orchestra.api.operations import ApiCall
from orchestra.core.names import home_name, tidy_handle
from orchestra.core.people.permissions import require_admin, require_manager
from orchestra.queries import directory
from orchestra.queries.agent_deletion import preview_deletion
from orchestra.queries.people import audit
from orchestra.queries.people.accounts import tokens_of
from orchestra.queries.threads.coverage import count_threads
from orchestra.schemas.people import TokenView, WhichEntries
from orchestra.schemas.validation_errors import validated
from orchestra.web.shell import Routes, page

route = Routes()


@route.page("/audit")
async def audit_log(call: ApiCall) -> Response:
    require_admin(call.caller, "read the audit log")
    which = validated(WhichEntries, dict(call.request.query_params))
    found = await call.read(audit.entries, call.caller, which, newest_first=True)
    filters = which.model_dump(mode="json", exclude_defaults=True, exclude={"before"})
    older = found.next and f"/audit?{urlencode(filters | {'before': found.next})}"
    deeds = await call.read(audit.audit_entry_kinds, call.caller)
    is_filtered = bool(filters.keys() - {"time_zone"})
    values = {"entries": found.items, "which": which, "is_filtered": is_filtered, "older": older, "deeds": deeds}
    return await page(call, "admin/audit.html", **values)


@route.page("/people/{handle}")
async def person(call: ApiCall, handle: str) -> Response:
    require_admin(call.caller, "manage people")
    everyone, handle = await call.read(directory.humans), (await call.read(directory.human_named, handle)).handle
    accesses = await call.read(directory.accesses_of, call.caller)
    return await page(
        call,
        "admin/person.html",
        human=next(each for each in everyone if each.handle == handle),
        heirs=[each.handle for each in everyone if each.handle != handle and not each.disabled],
        owned=[each.channel.name for each in accesses if each.channel.owner == handle],
        tokens=await tokens_held_by(call, handle),
    )


@route.page("/hosts/{name}/tokens")
async def host_tokens(call: ApiCall, name: str) -> Response:
    require_admin(call.caller, "list hosts' tokens")
    found = await call.read(tokens_of, call.caller, "", call.now())
    tokens = [token for token in reversed(found) if token.kind == "host" and token.holder == tidy_handle(name)]
    return await page(call, "admin/host-tokens.html", name=name[:40], tokens=tokens)


@route.page("/channels/{name}/delete")
async def deletion(call: ApiCall, name: str) -> Response:
    channel = await call.read_in(name, lambda _, access: access.channel)
    require_manager(call.caller, channel.owner, "delete the channel")
    threads = await call.read(count_threads, channel.id)
    return await page(call, "admin/delete-channel.html", channel=channel, threads=threads, home=home_name(channel.name))


@route.page("/agents/{handle}/delete")
async def agent_deletion(call: ApiCall, handle: str) -> Response:
    return await page(call, "admin/delete-agent.html", deletion=await call.read(preview_deletion, call.caller, handle))


async def tokens_held_by(call: ApiCall, handle: str) -> list[TokenView]:
    found = await call.read(tokens_of, call.caller, handle, call.now(), request_token_digest(call.request))
    return [token for token in reversed(found) if token.kind != "host"]
