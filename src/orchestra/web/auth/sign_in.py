"""The pages that sign people in and out. They are plain forms, and need no script."""

from collections.abc import Mapping

from starlette.requests import Request
from starlette.responses import HTMLResponse, RedirectResponse, Response

from orchestra.actions.people import sessions
from orchestra.api.authentication import SESSION_COOKIE
from orchestra.api.operations import ApiCall
from orchestra.api.server import server_of
from orchestra.core.errors import Forbidden, Refusal
from orchestra.core.names import tidy_handle
from orchestra.queries.directory import has_admin, human_named, person_view
from orchestra.queries.people.accounts import SpentLink, human_for_link, password_hash_of, require_setup_link
from orchestra.schemas.specs import HumanSpec
from orchestra.schemas.validation_errors import validated
from orchestra.web.admin.access import tokens_held_by
from orchestra.web.auth import browser
from orchestra.web.auth.oidc import provider_name
from orchestra.web.errors import refused
from orchestra.web.shell import Routes, page
from orchestra.web.site import site_of
from orchestra.web.templating import render

route = Routes()


@route.public("/setup/{token}", methods=["GET", "POST"])
async def setup(request: Request) -> Response:
    actions, link = server_of(request).actions, request.path_params["token"]
    form, error = await browser.read_form(request), None
    try:
        await actions.database.read(require_setup_link, link, actions.clock())
        if request.method == "POST":
            browser.check_form(request, form, browser.VISITOR_COOKIE)
            spec = validated(HumanSpec, {"handle": tidy_handle(form["handle"]), "name": form["name"]})
            password_hash = await site_of(request).passwords.hash(form["password"])
            session = await actions.do(sessions.create_admin, link, spec, password_hash, browser.origin_of(request))
            site_of(request).passwords.clear_failed_attempts(spec.handle, browser.address_of(request))
            return await browser.start_session(request, session, "/welcome")
    except SpentLink:
        return await _spent(request, "setup")
    except Refusal as refusal:
        error = refusal
    return refused(browser.visitor_page(request, "auth/setup.html", form=form, error=error), error)


@route.public("/join/{token}", methods=["GET", "POST"])
async def join(request: Request) -> Response:
    actions, link = server_of(request).actions, request.path_params["token"]
    form, error = await browser.read_form(request), None
    try:
        human = await actions.database.read(human_for_link, link, actions.clock())
    except SpentLink:
        return await _spent(request, "join")
    if request.method == "POST":
        try:
            browser.check_form(request, form, browser.VISITOR_COOKIE)
            password_hash = await site_of(request).passwords.hash(form["password"])
            session = await actions.do(sessions.join, link, password_hash, browser.origin_of(request))
            site_of(request).passwords.clear_failed_attempts(human.handle, browser.address_of(request))
            return await browser.start_session(request, session, "/")
        except SpentLink:
            return await _spent(request, "join")
        except Refusal as refusal:
            error = refusal
    values = {"human": human, "error": error, "link": link, "provider": provider_name(request)}
    return refused(browser.visitor_page(request, "auth/join.html", **values), error)


@route.public("/sign-in", methods=["GET", "POST"])
async def sign_in(request: Request) -> Response:
    actions, destination = server_of(request).actions, browser.own_path(request.query_params.get("next", ""))
    form, error = await browser.read_form(request), None
    if request.method == "POST":
        try:
            browser.check_form(request, form, browser.VISITOR_COOKIE)
            return await browser.start_session(request, await _session_for(request, form), destination)
        except Refusal as refusal:
            error = refusal
    elif await browser.signed_in(request):
        return RedirectResponse(destination, 303)
    is_set_up = await actions.database.read(has_admin)
    values = {"is_set_up": is_set_up, "provider": provider_name(request), "destination": destination}
    return refused(browser.visitor_page(request, "auth/sign-in.html", form=form, error=error, **values), error)


@route.public("/sign-out", methods=["POST"])
async def sign_out(request: Request) -> Response:
    response = RedirectResponse("/sign-in", 303)
    if session := request.cookies.get(SESSION_COOKIE):
        browser.check_form(request, await browser.read_form(request), SESSION_COOKIE)
        await server_of(request).actions.do(sessions.sign_out, session)
        browser.set_cookie(request, response, SESSION_COOKIE, "", max_age=0)
    return response


@route.page("/account", methods=["GET", "POST"])
async def account(call: ApiCall) -> Response:
    request, handle, error = call.request, call.caller.handle, None
    if request.method == "POST":
        form = await browser.read_form(request)
        try:
            browser.check_form(request, form, SESSION_COOKIE)
            checked = await _checked_hash(request, handle, form, "your current password is wrong")
            password_hash = await site_of(request).passwords.hash(form["new_password"])
            origin = browser.origin_of(request)
            session = await call.server.actions.do(sessions.change_password, handle, checked, password_hash, origin)
            return await browser.start_session(request, session, "/account?changed")
        except Refusal as refusal:
            error = refusal
    values = {
        "changed": "changed" in request.query_params,
        "human": await call.read(lambda db: person_view(db, human_named(db, handle))),
        "tokens": await tokens_held_by(call, handle),
        "provider": provider_name(request),
    }
    return refused(await page(call, "auth/account.html", error=error, **values), error)


async def _session_for(request: Request, form: Mapping[str, str]) -> str:
    actions, origin = server_of(request).actions, browser.origin_of(request)
    # Longer than any handle, and short enough for the throttle to remember.
    handle = tidy_handle(form["handle"])[:40]
    try:
        checked = await _checked_hash(request, handle, form, "the handle or the password is wrong")
        return await actions.do(sessions.sign_in, handle, checked, origin)
    except Forbidden:
        await actions.do(sessions.sign_in_failed, handle, origin, "password")
        raise


async def _checked_hash(request: Request, handle: str, form: Mapping[str, str], complaint: str) -> str:
    stored = await server_of(request).actions.database.read(password_hash_of, handle)
    passwords = site_of(request).passwords
    if await passwords.verify(form["password"], stored, handle=handle, address=browser.address_of(request)) and stored:
        return stored
    raise Forbidden(complaint)


async def _spent(request: Request, kind: str) -> Response:
    is_set_up = await server_of(request).actions.database.read(has_admin)
    return HTMLResponse(render("auth/used-link.html", kind=kind, is_set_up=is_set_up), 410)
