"""Health checks for a load balancer, and metrics for Prometheus. No label holds text that a user chose."""

import asyncio
import hmac
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from itertools import accumulate
from typing import Any, TypeVar

from prometheus_client import Metric, ProcessCollector, generate_latest
from prometheus_client.core import CounterMetricFamily as Counter
from prometheus_client.core import GaugeMetricFamily as Gauge
from prometheus_client.core import HistogramMetricFamily as Histogram
from prometheus_client.registry import Collector
from starlette.requests import Request
from starlette.responses import JSONResponse, Response

from orchestra.api.authentication import authenticate, bearer_token
from orchestra.api.problems import answer_outage, answer_with_problem
from orchestra.api.server import server_of
from orchestra.core.errors import Forbidden, Refusal, Unauthenticated
from orchestra.core.turns.states import ENDED
from orchestra.live.metrics import BOUNDS_S, Metrics, Timings
from orchestra.orchestrator.cluster.node import Node
from orchestra.queries.turns.workload import Workload, workload
from orchestra.store.outages import OUTAGE_ERRORS
from orchestra.store.rows import Reader
from orchestra.store.tables import Installation
from orchestra.web.shell import Routes

R = TypeVar("R")

_TIMEOUT_S = 5

MEDIA_TYPE = "text/plain; version=0.0.4; charset=utf-8"
_PROCESS = ProcessCollector(registry=None)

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


def exposition(metrics: Metrics, node: Node, load: Workload | None) -> bytes:
    """Returns the metrics in Prometheus's text format. `load` is None if the database did not answer."""
    return generate_latest(_Scrape(metrics, node, load))


@dataclass(frozen=True)
class _Scrape(Collector):
    metrics: Metrics
    node: Node
    load: Workload | None

    def collect(self) -> Iterable[Metric]:
        yield Gauge("orchestra_database_up", "Whether the database answered this scrape", self.load is not None)
        yield from _of_the_installation(self.load) if self.load else ()
        yield from _of_the_node(self.metrics)
        yield Gauge("orchestra_nodes", "Nodes that this one knows to be present", len(self.node.present))
        yield Gauge("orchestra_leading", "Whether this node runs the timers", self.node.leads)
        yield from _PROCESS.collect()


def _of_the_installation(load: Workload) -> Iterator[Metric]:
    yield _by("state", Gauge, "orchestra_turns", "Turns that have not ended", load.turns)
    yield _by("state", Gauge, "orchestra_oldest_turn_seconds", "How long the oldest has waited or run", load.oldest_s)
    yield Gauge("orchestra_turns_awaiting_host", "Queued turns that lack a host", load.awaiting_host)
    yield Gauge("orchestra_pending_cards", "Approvals and questions that wait for a human", load.cards)
    yield Gauge("orchestra_running_jobs", "Jobs and monitors that are running", load.jobs)
    yield _by("pool", Gauge, "orchestra_hosts_online", "Hosts that take turns", load.hosts)


def _of_the_node(metrics: Metrics) -> Iterator[Metric]:
    # A series that is known beforehand starts at zero, or Prometheus would miss its first increase.
    endings = {state: metrics.endings[state] for state in sorted(ENDED)}
    tokens = {kind: metrics.spent[f"{kind}_tokens"] for kind in ("input", "output", "cached", "reasoning")}
    connections = {kind: metrics.connections[kind] for kind in ("tab", "host", "stream")}
    yield _by("outcome", Counter, "orchestra_turns_ended", "Turns that have ended", endings)
    yield Counter("orchestra_model_requests", "Model requests and coding agents' turns", metrics.spent["requests"])
    yield Counter("orchestra_unpriced_requests", "Those whose cost is unknown", metrics.spent["unpriced"])
    yield _by("kind", Counter, "orchestra_tokens", "Tokens that were reported", tokens)
    yield Counter("orchestra_cost_usd", "Cost that is known", metrics.spent["cost_usd"])
    yield _histogram("orchestra_commit_seconds", "From asking for a write to its commit", metrics.commits)
    yield _by("kind", Gauge, "orchestra_connections", "Open sockets and event streams", connections)
    requests = Counter("orchestra_http_requests", "Requests that were answered", labels=["method", "route", "status"])
    for (method, route, status), count in metrics.requests.items():
        requests.add_metric([method, route, str(status)], count)
    yield requests
    yield _histogram("orchestra_http_answer_seconds", "From a request's head to its answer's", metrics.answers)
    yield Counter("orchestra_logged_errors", "Errors in the server's log", metrics.errors)
    yield Gauge("orchestra_draining", "Whether this node is shutting down", metrics.is_draining)


def _by(label: str, kind: type[Counter | Gauge], name: str, meaning: str, values: Mapping[Any, float]) -> Metric:
    metric = kind(name, meaning, labels=[label])
    for key, value in values.items():
        metric.add_metric([str(key)], value)
    return metric


def _histogram(name: str, meaning: str, timings: Timings) -> Metric:
    buckets = zip([*map(str, BOUNDS_S), "+Inf"], accumulate(timings.counts), strict=True)
    return Histogram(name, meaning, list(buckets), timings.total_s)
