"""The pages for skills and proposals. They only read: their scripts write through the API."""

from typing import Any

from starlette.responses import Response

from orchestra.api.operations import ApiCall
from orchestra.core.people.permissions import Caller, require_admin
from orchestra.core.skills import limits
from orchestra.queries.directory import accesses_of
from orchestra.queries.skills import proposals, versions
from orchestra.queries.skills.diffs import changes_in, text_of
from orchestra.schemas.skills import WhichProposal, WhichVersion
from orchestra.schemas.validation_errors import validated
from orchestra.store.rows import Reader
from orchestra.store.tables import SkillVersion
from orchestra.web.shell import Routes, page

# The most text of its files that a skill's form holds for editing.
_EDITED_BYTES = 4 * limits.BODY_CHARS

route = Routes()


@route.page("/skills")
async def skill_list(call: ApiCall) -> Response:
    pending = await call.read(proposals.pending_proposals, call.caller) if call.caller.admin else []
    return await page(call, "skills/list.html", skills=await call.read(versions.skills), proposals=pending)


@route.page("/skills/{name}")
async def skill_page(call: ApiCall, name: str) -> Response:
    number = validated(WhichVersion, dict(call.request.query_params)).version
    return await page(call, "skills/skill.html", **await call.read(_about, call.caller, name, number))


@route.page("/new-skill")
@route.page("/skills/{name}/edit")
async def skill_form(call: ApiCall, name: str = "") -> Response:
    require_admin(call.caller, "change skills" if name else "add skills")
    if not name:
        return await page(call, "skills/form.html", skill=None, texts={})
    version = await call.read(versions.version_of, name)
    texts = await call.read(_editable_texts, version)
    return await page(call, "skills/form.html", skill=versions.skill_view(version), texts=texts)


@route.page("/skill-proposals/{id}")
async def proposal_page(call: ApiCall, id: str) -> Response:
    proposal = await call.read(proposals.proposal_view, call.caller, validated(WhichProposal, {"id": id}).id)
    return await page(call, "skills/proposal.html", proposal=proposal)


def _about(db: Reader, caller: Caller, name: str, number: int | None) -> dict[str, Any]:
    version = versions.version_of(db, name, number)
    channels = [access.channel for access in accesses_of(db, caller) if access.channel.status == "open"]
    return {
        "skill": versions.skill_view(version),
        "history": versions.history_of(db, name)[::-1],
        "changes": changes_in(db, version),
        "agents": [agent.handle for agent in versions.agents_with(db, version.name)],
        "used_in": [channel.name for channel in channels if version.name in channel.skills],
    }


def _editable_texts(db: Reader, version: SkillVersion) -> dict[str, str]:
    """Returns the text of as many of a skill's text files as a form can hold, by path."""
    texts, room = {}, _EDITED_BYTES
    for path, file in version.files.items():
        if file["size"] <= min(room, limits.BODY_CHARS):
            text = text_of(versions.file_of(db, version, path))
            if text is not None:
                texts[path], room = text, room - file["size"]
    return texts
