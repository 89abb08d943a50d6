"""Routes for signing in through the OpenID provider. The flow's state is kept in an encrypted cookie."""

import asyncio
import hmac
import importlib
from contextlib import suppress
from datetime import datetime, timedelta

from pydantic import BaseModel, ValidationError
from starlette.requests import Request
from starlette.responses import HTMLResponse, RedirectResponse, Response

from orchestra.actions.people import oidc_sign_in, sessions
from orchestra.api.authentication import SESSION_COOKIE
from orchestra.api.server import Server, public_url, server_of
from orchestra.core.errors import Forbidden, NotFound, Refusal, Unavailable
from orchestra.core.people.oidc_accounts import Claims, domains_in
from orchestra.queries.people.accounts import handle_for_identity, human_for_link
from orchestra.web.auth import browser
from orchestra.web.shell import Routes
from orchestra.web.templating import render

CALLBACK = "/sign-in/oidc/callback"
_COOKIE = "orchestra_oidc"
_MINUTES = 10

route = Routes()


class _PendingSignIn(BaseModel):
    """The state of a sign-in that is under way at the provider. Without `link` or `handle`, it is a plain sign-in."""

    state: str
    nonce: str
    code_verifier: str
    expires_at: datetime
    destination: str
    # The token of the sign-in link that the person is redeeming, if any.
    link: str
    # The account that the person is signed in to and wants to connect to the provider, if any.
    handle: str


def provider_name(request: Request) -> str | None:
    settings = server_of(request).settings
    return settings.oidc_name if settings.oidc_issuer else None


@route.public("/sign-in/oidc", methods=["POST"])
async def leave(request: Request) -> Response:
    server, form = await _configured(request), await browser.read_form(request)
    from orchestra.web.auth import oidc_client

    browser.check_form(request, form, SESSION_COOKIE if form["connect"] else browser.VISITOR_COOKIE)
    handle = (await browser.viewer_of(request)).handle if form["connect"] else ""
    if form["link"]:
        await server.actions.database.read(human_for_link, form["link"], server.actions.clock())
    flow = await oidc_client.authorization(server.settings, public_url(request) + CALLBACK)
    expires_at = server.actions.clock() + timedelta(minutes=_MINUTES)
    purpose = {"destination": browser.own_path(form["next"][:1000]), "link": form["link"], "handle": handle}
    pending = _PendingSignIn.model_validate(flow | purpose | {"expires_at": expires_at})
    # Answer with a page, not a redirect. Browsers check every redirect after a form against the CSP's form-action, and
    # providers add redirects of their own.
    response = HTMLResponse(render("auth/to-oidc-provider.html", url=flow["url"], provider=provider_name(request)))
    browser.set_cookie(request, response, _COOKIE, server.actions.vault.seal(pending.model_dump_json()), _MINUTES * 60)
    return response


@route.public(CALLBACK)
async def come_back(request: Request) -> Response:
    server, claims = await _configured(request), None
    from orchestra.web.auth import oidc_client

    pending, callback = _pending_sign_in(request), public_url(request) + CALLBACK

    async def is_signing_up(claims: Claims) -> bool:
        is_open = bool(server.settings.oidc_sign_up) and not (pending.link or pending.handle)
        return is_open and not await server.actions.database.read(handle_for_identity, claims)

    try:
        secrets = pending.code_verifier, pending.nonce
        claims = await oidc_client.claims_for(server.settings, callback, request.query_params, *secrets, is_signing_up)
        response = await _admit(request, pending, claims)
    except Refusal:
        handle = await server.actions.database.read(handle_for_identity, claims) if claims else None
        await server.actions.do(sessions.sign_in_failed, handle or "", browser.origin_of(request), "oidc")
        raise
    browser.set_cookie(request, response, _COOKIE, "", max_age=0)
    return response


async def _admit(request: Request, pending: _PendingSignIn, claims: Claims) -> Response:
    server, origin = server_of(request), browser.origin_of(request)
    if pending.handle:
        if (await browser.viewer_of(request)).handle != pending.handle:
            raise Forbidden("someone else has signed in here since; start again")
        await server.actions.do(oidc_sign_in.connect, pending.handle, claims)
        return RedirectResponse("/account", 303)
    if pending.link:
        session = await server.actions.do(oidc_sign_in.join, pending.link, claims, origin)
    else:
        domains = domains_in(server.settings.oidc_sign_up)
        session = await server.actions.do(oidc_sign_in.sign_in, claims, domains, origin)
    return await browser.start_session(request, session, pending.destination)


def _pending_sign_in(request: Request) -> _PendingSignIn:
    actions, state = server_of(request).actions, request.query_params.get("state", "")
    with suppress(Unavailable, ValidationError, ValueError):
        pending = _PendingSignIn.model_validate_json(actions.vault.unseal(request.cookies.get(_COOKIE, "")))
        if actions.clock() < pending.expires_at and hmac.compare_digest(pending.state.encode(), state.encode()):
            return pending
    raise Forbidden(
        f"this sign-in was not started in this browser, at this address, in the last {_MINUTES} minutes; start again"
    )


async def _configured(request: Request) -> Server:
    if provider_name(request) is None:
        raise NotFound("this server has no OpenID provider")
    # Authlib is slow to import and most servers never need it, so import it on first use, off the event loop.
    await asyncio.to_thread(importlib.import_module, "orchestra.web.auth.oidc_client")
    return server_of(request)
