"""Converts errors to `application/problem+json` responses."""

import logging
from collections.abc import Mapping
from http import HTTPStatus
from typing import Any

from pydantic import Field
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import JSONResponse, Response

from orchestra.core import errors
from orchestra.schemas.views import View
from orchestra.store.outages import outage_of

log = logging.getLogger(__name__)

MEDIA_TYPE = "application/problem+json"
_STATUS: dict[type[Exception], int] = {
    errors.Unauthenticated: 401,
    errors.Forbidden: 403,
    errors.NotFound: 404,
    errors.Conflict: 409,
    errors.TooLarge: 413,
    errors.Invalid: 422,
    errors.Throttled: 429,
    errors.Unavailable: 503,
}
HEADERS = {401: {"WWW-Authenticate": "Bearer"}, 429: {"Retry-After": "1"}, 503: {"Retry-After": "5"}}


class Problem(View):
    title: str
    status: int
    detail: str
    faults: list[errors.Fault] = Field([], description="The fields that are wrong or that clash, if it names any")
    current: dict[str, Any] = Field({}, description="After a clash: those fields as they are stored now")
    consequences: list[errors.Consequence] = Field([], description="What the change would do, for `confirmed`")


def status_of(refusal: errors.Refusal) -> int:
    return next(status for kind, status in _STATUS.items() if isinstance(refusal, kind))


async def answer_with_problem(request: Request, error: Exception) -> Response:
    if isinstance(error, errors.Refusal):
        return problem(
            status := status_of(error),
            str(error),
            HEADERS.get(status),
            faults=list(error.faults),
            current=error.current if isinstance(error, errors.Clash) else {},
            consequences=error.consequences if isinstance(error, errors.Unconfirmed) else [],
        )
    if isinstance(error, HTTPException):
        return problem(error.status_code, f"there is no route {request.method} {request.url.path[:200]}", error.headers)
    return problem(500, "the server failed; its log has the cause")


def refusal_for_outage(error: Exception) -> errors.Unavailable:
    """Converts an outage to an `Unavailable` refusal. Re-raises any other error, to be logged and answered with 500."""
    if (cause := outage_of(error)) is None:
        raise error
    log.warning("A request failed, because %s: %.300s", cause, getattr(error, "orig", error))
    return errors.Unavailable(f"{cause}; try again later")


async def answer_outage(request: Request, error: Exception) -> Response:
    return await answer_with_problem(request, refusal_for_outage(error))


def problem(status: int, detail: str, headers: Mapping[str, str] | None = None, **more: Any) -> Response:
    body = Problem(title=HTTPStatus(status).phrase, status=status, detail=detail, **more)
    return JSONResponse(body.model_dump(exclude_defaults=True), status, headers, MEDIA_TYPE)
