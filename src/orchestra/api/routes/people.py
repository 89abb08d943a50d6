"""Routes for managing accounts, deleting agents, tokens and the audit log."""

from orchestra.actions.agents import deletion
from orchestra.actions.people import accounts, admin_status, oidc_sign_in
from orchestra.api.authentication import request_token_digest
from orchestra.api.operations import ApiCall, Operations
from orchestra.queries import directory
from orchestra.queries.access import digest
from orchestra.queries.paging import slice_of
from orchestra.queries.people import audit
from orchestra.queries.people.accounts import token_view, tokens_of
from orchestra.schemas.people import (
    AuditView,
    CreatedToken,
    Disabling,
    NewToken,
    PersonChanges,
    PersonView,
    TokenView,
    WhichEntries,
    WhichTokens,
)
from orchestra.schemas.views import Page
from orchestra.store.tables import Token

route = Operations()


@route("PATCH", "/people/{handle}")
async def update_person(call: ApiCall, handle: str, body: PersonChanges) -> PersonView:
    """Grants or removes a person's admin role. For admins. The last admin cannot lose the role."""
    human = await call.do(admin_status.set_admin, handle, admin=body.admin, confirmed=body.confirmed)
    return await call.read(directory.person_view, human)


@route("DELETE", "/agents/{handle}")
async def delete_agent(call: ApiCall, handle: str) -> None:
    """Deletes an agent. For admins.

    This stops its work, deletes its secrets, memories and home folders, and frees its handle. Its messages stay.
    """
    await call.do(deletion.delete_agent, handle)


@route("POST", "/people/{handle}/disable")
async def disable_person(call: ApiCall, handle: str, body: Disabling) -> PersonView:
    """Disables a person's account, revokes all their access, and hands their channels to someone else. For admins."""
    human = await call.do(admin_status.disable, handle, body.heir, body.confirmed)
    return await call.read(directory.person_view, human)


@route("POST", "/people/{handle}/enable")
async def enable_person(call: ApiCall, handle: str) -> PersonView:
    """Lets a disabled person sign in again, as a member of the channels that they were in. For admins."""
    return await call.read(directory.person_view, await call.do(admin_status.enable, handle))


@route("DELETE", "/people/{handle}/identity")
async def disconnect_identity(call: ApiCall, handle: str) -> PersonView:
    """Disconnects a person's account from the OpenID provider. For that person and admins."""
    return await call.read(directory.person_view, await call.do(oidc_sign_in.disconnect, handle))


@route("GET", "/tokens")
async def list_tokens(call: ApiCall, query: WhichTokens) -> Page[TokenView]:
    """Lists the caller's API tokens, sessions and sign-in links. An admin sees everyone's, and hosts' tokens too."""
    now, in_use = call.now(), request_token_digest(call.request)
    return slice_of(await call.read(tokens_of, call.caller, query.holder, now, in_use), query.after, query.limit)


@route("POST", "/tokens", 201)
async def create_token(call: ApiCall, body: NewToken) -> CreatedToken:
    """Makes an API token that acts as the caller."""
    handle = call.caller.handle
    secret = await call.do_without_caller(accounts.create_api_token, handle, label=body.label, by=handle)
    token = await call.read(lambda db: db.one(Token, digest=digest(secret)))
    return CreatedToken(**dict(token_view(token)), token=secret)


@route("DELETE", "/tokens/{token_id}")
async def revoke_token(call: ApiCall, token_id: str) -> None:
    """Revokes a token, and closes the connections that use it. For its holder and admins."""
    await call.do(accounts.revoke_token, token_id)


@route("GET", "/audit")
async def list_audit_entries(call: ApiCall, query: WhichEntries) -> Page[AuditView]:
    """Lists the entries of the audit log, which records who did what. For admins."""
    return await call.read(audit.entries, call.caller, query)
