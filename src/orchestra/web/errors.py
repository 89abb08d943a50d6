"""Converts errors to HTML pages."""

from urllib.parse import urlencode

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import HTMLResponse, RedirectResponse, Response

from orchestra.api.mount import PREFIX
from orchestra.api.problems import HEADERS, answer_with_problem, refusal_for_outage, status_of
from orchestra.core.errors import Refusal, Throttled, Unauthenticated, Unavailable
from orchestra.web.auth.passwords import TooManyTries
from orchestra.web.site import PRIVATE
from orchestra.web.templating import render


async def answer_with_page(request: Request, error: Exception) -> Response:
    if request.url.path.startswith(f"{PRIVATE}/") or request.url.path == PREFIX:
        return await answer_with_problem(request, error)
    if isinstance(error, Unauthenticated):
        wanted = f"{request.url.path}?{request.url.query}".removesuffix("?")
        return RedirectResponse("/sign-in" if wanted == "/" else f"/sign-in?{urlencode({'next': wanted})}", 303)
    if isinstance(error, Refusal):
        return refused(HTMLResponse(render("shared/error.html", status=status_of(error), cause=error)), error)
    if isinstance(error, HTTPException):
        cause = "there is no page at this address" if error.status_code == 404 else error.detail
        html = render("shared/error.html", status=error.status_code, cause=cause)
        return HTMLResponse(html, error.status_code, error.headers)
    return HTMLResponse(render("shared/error.html", status=500, cause="the server failed; its log has the cause"), 500)


async def answer_outage_with_page(request: Request, error: Exception) -> Response:
    return await answer_with_page(request, refusal_for_outage(error))


def refused(response: Response, refusal: Refusal | None) -> Response:
    """Gives a page the status of the refusal that it shows, if it shows one."""
    if isinstance(refusal, TooManyTries):
        response.headers["Retry-After"] = str(refusal.retry_after)
        refusal = Throttled()
    if refusal:
        response.status_code = status_of(refusal)
    if isinstance(refusal, Throttled | Unavailable):
        response.headers.setdefault("Retry-After", HEADERS[response.status_code]["Retry-After"])
    return response
