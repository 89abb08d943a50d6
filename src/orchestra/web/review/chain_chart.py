"""Lays out a chain's turns on a time axis. Horizontal figures are percentages, and vertical ones are pixels."""

from bisect import bisect_right
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime
from itertools import pairwise

from orchestra.schemas.inspection import ChainTurn, ChainView

# css/review.css gives the labels beside the chart the same height.
ROW = 48
BAR = 18
_MARGIN = 1.5
_THINNEST = 0.6
# A pause that is longer than all the work together is folded to this share of the work.
_FOLDED = 0.12
_TICKS = 4


class Axis:
    """A linear time axis that compresses long pauses, because a night spent held would leave the work no room."""

    def __init__(self, start: datetime, end: datetime, busy: Iterable[tuple[datetime, datetime]]) -> None:
        self._start, length = start, max((end - start).total_seconds(), 0.001)
        pauses, reached = [], 0.0
        for begin, finish in [*sorted((self._since(a), self._since(b)) for a, b in busy), (length, length)]:
            if begin > reached:
                pauses.append((reached, begin))
            reached = max(reached, finish)
        work = length - sum(b - a for a, b in pauses)
        self._folds = [(a, b) for a, b in pauses if b - a > max(work, 1) and work > 0]
        self._times = sorted({0.0, length, *(time for fold in self._folds for time in fold)})
        self._places = [0.0]
        for stretch in pairwise(self._times):
            width = work * _FOLDED if stretch in self._folds else stretch[1] - stretch[0]
            self._places.append(self._places[-1] + width)

    def x(self, at: datetime) -> float:
        return self._x(self._since(at))

    @property
    def ticks(self) -> list[tuple[float, float]]:
        """The position of each tick, with its seconds since the start."""
        places = (self._places[-1] * number / _TICKS for number in range(_TICKS + 1))
        return [(self._x(time), time) for time in (_between(each, self._places, self._times) for each in places)]

    @property
    def folds(self) -> list[tuple[float, float, float]]:
        """The position and width of each compressed pause, with the seconds that it stands for."""
        return [(self._x(a), round(self._x(b) - self._x(a), 2), b - a) for a, b in self._folds]

    def _since(self, at: datetime) -> float:
        return (at - self._start).total_seconds()

    def _x(self, time: float) -> float:
        return round(_MARGIN + (100 - 2 * _MARGIN) * _between(time, self._times, self._places) / self._places[-1], 2)


def _between(value: float, known: Sequence[float], wanted: Sequence[float]) -> float:
    value = min(max(value, known[0]), known[-1])
    right = min(bisect_right(known, value), len(known) - 1)
    share = (value - known[right - 1]) / (known[right] - known[right - 1])
    return wanted[right - 1] + share * (wanted[right] - wanted[right - 1])


@dataclass(frozen=True)
class Bar:
    turn: ChainTurn
    y: int
    # The position at which the turn was woken. It waited from there until `x`.
    woken: float
    x: float
    width: float


@dataclass(frozen=True)
class Arrow:
    x1: float
    y1: int
    x2: float
    y2: int


@dataclass(frozen=True)
class Chart:
    """The layout of a chain's chart. The first row is the human's, and each of the chain's rows follows."""

    axis: Axis
    # The seconds from the chain's start to the axis's start, which is later on a later page.
    offset_s: float
    height: int
    opening: float | None
    bars: list[Bar]
    arrows: list[Arrow]


def chart_of(chain: ChainView, now: datetime, *, is_first_page: bool) -> Chart | None:
    if not (turns := chain.items) or not chain.started_at:
        return None
    start = min(chain.started_at if is_first_page else now, *(turn.created_at for turn in turns))
    busy = [(turn.started_at, turn.ended_at or now) for turn in turns if turn.started_at]
    axis = Axis(start, max(turn.ended_at or now for turn in turns), busy)
    middles = {(row.channel, row.agent): ROW * place + ROW // 2 for place, row in enumerate(chain.rows, 1)}
    bars = {turn.id: _bar(axis, turn, middles[turn.channel, turn.agent], now) for turn in turns}
    arrows = []
    for bar in bars.values():
        for cause in bar.turn.causes:
            x, source = axis.x(cause.at), bars.get(cause.turn_id or 0)
            if source and source.y != bar.y:
                arrows.append(_arrow(min(x, source.x + source.width), source.y, x, bar.y))
            elif chain.opening and (cause.kind, cause.at) == (chain.opening.kind, chain.opening.at):
                arrows.append(_arrow(x, ROW // 2, x, bar.y))
    opening = axis.x(chain.opening.at) if chain.opening and is_first_page else None
    offset = max((start - chain.started_at).total_seconds(), 0)
    return Chart(axis, offset, ROW * (len(chain.rows) + 1), opening, list(bars.values()), arrows)


def _bar(axis: Axis, turn: ChainTurn, y: int, now: datetime) -> Bar:
    end = turn.ended_at or now
    x = axis.x(turn.started_at or end)
    return Bar(turn, y, axis.x(turn.created_at), x, max(round(axis.x(end) - x, 2), _THINNEST))


def _arrow(x1: float, y1: int, x2: float, y2: int) -> Arrow:
    """Returns an arrow between the facing edges of two bars, given their centre lines."""
    edge = BAR // 2 if y2 > y1 else -BAR // 2
    return Arrow(x1, y1 + edge, x2, y2 - edge)
