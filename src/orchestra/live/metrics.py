"""Counts what this node has done since it started, in plain numbers so that counting does not slow a hand-off."""

import logging
from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Iterable

from orchestra.core.turns.states import State
from orchestra.protocol.turns import Usage
from orchestra.store.tables import Turn

log = logging.getLogger(__name__)

BOUNDS_S = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 10.0)

# A turn that has ended, or what one model request used.
MetricUpdate = Turn | Usage


class Timings:
    """A histogram of durations, with the buckets of `BOUNDS_S`."""

    def __init__(self) -> None:
        # One count for each bound, and one for the durations above them all.
        self.counts = [0] * (len(BOUNDS_S) + 1)
        self.total_s = 0.0

    def add(self, seconds: float) -> None:
        self.counts[bisect_left(BOUNDS_S, seconds)] += 1
        self.total_s += seconds


class Metrics:
    """This node's counters and timings. Use it on the event loop only."""

    def __init__(self) -> None:
        self.is_draining = False
        self.commits = Timings()
        self.endings = Counter[State]()
        # Totals keyed by the field names of `Usage`, and by `requests` and `unpriced`.
        self.spent = defaultdict[str, float](float)
        # HTTP requests, counted by method, route and status.
        self.requests = Counter[tuple[str, str, int]]()
        self.answers = Timings()
        self.connections = Counter[str]()
        self.errors = 0

    def committed(self, seconds: float, metric_updates: Iterable[MetricUpdate]) -> None:
        self.commits.add(seconds)
        for each in metric_updates:
            if isinstance(each, Usage):
                self._spend(each)
            else:
                self._end(each)

    def logged(self, record: logging.LogRecord) -> bool:
        """Counts logged errors. It is a logging filter that lets every record through."""
        self.errors += record.levelno >= logging.ERROR
        return True

    def _spend(self, usage: Usage) -> None:
        self.spent["requests"] += 1
        self.spent["unpriced"] += usage.cost_usd is None
        for name, amount in vars(usage).items():
            self.spent[name] += amount or 0

    def _end(self, turn: Turn) -> None:
        self.endings[turn.state] += 1
        if log.isEnabledFor(level := logging.WARNING if turn.state is State.FAILED else logging.DEBUG):
            fields = {"turn": turn.id, "channel": turn.channel_id, "agent": turn.agent, "outcome": turn.state}
            log.log(level, "Turn %(turn)d of @%(agent)s ended as %(outcome)s", fields)
