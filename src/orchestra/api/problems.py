"""Errors as `application/problem+json`."""

from collections.abc import Mapping
from http import HTTPStatus

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import JSONResponse, Response

from orchestra.core import errors
from orchestra.schemas.views import View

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


class Problem(View):
    title: str
    status: int
    detail: str


def status_of(refusal: errors.Refusal) -> int:
    return next(status for kind, status in _STATUS.items() if isinstance(refusal, kind))


async def answer_with_problem(request: Request, error: Exception) -> Response:
    if isinstance(error, errors.Refusal):
        challenge = {"WWW-Authenticate": "Bearer"} if isinstance(error, errors.Unauthenticated) else None
        return _problem(status_of(error), str(error), challenge)
    if isinstance(error, HTTPException):
        return _problem(
            error.status_code, f"there is no route {request.method} {request.url.path[:200]}", error.headers
        )
    return _problem(500, "the server failed; its log has the cause")


def _problem(status: int, detail: str, headers: Mapping[str, str] | None = None) -> Response:
    problem = Problem(title=HTTPStatus(status).phrase, status=status, detail=detail)
    return JSONResponse(problem.model_dump(), status, headers, MEDIA_TYPE)
