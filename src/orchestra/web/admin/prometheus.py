"""Writes the metrics in Prometheus's text format. No label holds text that a user chose."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from itertools import accumulate
from typing import Any

from prometheus_client import Metric, ProcessCollector, generate_latest
from prometheus_client.core import CounterMetricFamily as Counter
from prometheus_client.core import GaugeMetricFamily as Gauge
from prometheus_client.core import HistogramMetricFamily as Histogram
from prometheus_client.registry import Collector

from orchestra.core.turns.states import ENDED
from orchestra.live.metrics import BOUNDS_S, Metrics, Timings
from orchestra.orchestrator.cluster.node import Node
from orchestra.queries.turns.workload import Workload

MEDIA_TYPE = "text/plain; version=0.0.4; charset=utf-8"
_PROCESS = ProcessCollector(registry=None)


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
