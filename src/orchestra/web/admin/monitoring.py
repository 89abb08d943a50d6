"""The routes of the health checks for a load balancer, and of the metrics for Prometheus."""

import asyncio
import hmac
from collections.abc import Callable
from typing import TypeVar

from starlette.requests import Request
from starlette.responses import JSONResponse, Response

from orchestra.api.authentication import authenticate, bearer_token
from orchestra.api.problems import answer_outage, answer_with_problem
from orchestra.api.server import server_of
from orchestra.core.errors import Forbidden, Refusal, Unauthenticated
from orchestra.queries.turns.workload import workload
from orchestra.store.outages import OUTAGE_ERRORS
from orchestra.store.rows import Reader
from orchestra.store.tables import Installation
from orchestra.web.shell import Routes

R = TypeVar("R")

_TIMEOUT_S = 5

route = Routes()


@route.public("/healthz")
async def healthz(request: Request) -> Response:
    if await _has_a_database(request):
        return JSONResponse({"status": "ok"})
    return JSONResponse({"status": "no database"}, 503)


@route.public("/readyz")
async def readyz(request: Request) -> Response:
    server = server_of(request)
    if server.actions.metrics.is_draining:
        return JSONResponse({"status": "draining"}, 503)
    if not server.host_registry.node.is_joined or not await _has_a_database(request):
        return JSONResponse({"status": "no database"}, 503)
    return JSONResponse({"status": "ready"})


@route.public("/metrics")
async def metrics(request: Request) -> Response:
    try:
        await _admit(request)
    except Refusal as refusal:
        return await answer_with_problem(request, refusal)
    except OUTAGE_ERRORS as error:
        return await answer_outage(request, error)
    # Imported here, so that a server that nobody scrapes does not load the library.
    from orchestra.web.admin.prometheus import MEDIA_TYPE, exposition

    server = server_of(request)
    load = await _read(request, lambda db: workload(db, server.actions.clock()))
    return Response(exposition(server.actions.metrics, server.host_registry.node, load), media_type=MEDIA_TYPE)


async def _admit(request: Request) -> None:
    """Refuses the request unless it has the metrics token or an admin's credentials.

    The metrics token grants nothing else, and is checked without the database.
    """
    wanted, offered = server_of(request).settings.metrics_token, bearer_token(request) or ""
    if wanted and hmac.compare_digest(wanted.get_secret_value().strip().encode(), offered.encode()):
        return
    try:
        caller = await authenticate(request)
    except Unauthenticated:
        raise Unauthenticated("send ORCHESTRA_METRICS_TOKEN, or an admin's token, as a bearer token") from None
    if not caller.admin:
        raise Forbidden("only an admin may read the metrics")


async def _has_a_database(request: Request) -> bool:
    return await _read(request, lambda db: db.one(Installation, id=1)) is not None


async def _read(request: Request, query: Callable[[Reader], R]) -> R | None:
    try:
        async with asyncio.timeout(_TIMEOUT_S):
            return await server_of(request).actions.database.read(query)
    except (TimeoutError, *OUTAGE_ERRORS):
        return None
