"""Reads lists a page at a time: by id within one table, or by time across many channels."""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from datetime import UTC, date, datetime, time, timedelta, tzinfo
from functools import cache
from typing import NamedTuple, Self, TypeVar

import sqlalchemy as sa

from orchestra.core.errors import Invalid
from orchestra.schemas.views import Page
from orchestra.store.rows import CompiledQuery, Reader, select_by
from orchestra.store.tables import Table, table_of

T = TypeVar("T", bound=Table)
V = TypeVar("V")

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_TICK = timedelta(microseconds=1)
_CURSOR = re.compile(r"([0-9]{1,17})-([0-2])-(-?[0-9]{1,18})")


def rows_after(db: Reader, model: type[T], by: str, after: int, limit: int, **equal: object) -> list[T]:
    """Reads a page of rows whose column `by` is above `after`.

    It returns up to `limit` + 1 rows. The extra one tells `page_of` that another page follows.
    """
    return db.fetch(_after(model, by, tuple(equal)), after=after, limit=limit + 1, **equal)


@cache
def _after(model: type[T], by: str, equal: tuple[str, ...]) -> CompiledQuery[T]:
    key = table_of(model).c[by]
    rows = select_by(model, *equal).where(key > sa.bindparam("after"))
    return CompiledQuery(model, rows.order_by(key).limit(sa.bindparam("limit")))


def page_of(rows: list[T], by: str, limit: int, view: Callable[[T], V]) -> Page[V]:
    return Page(items=[view(row) for row in rows[:limit]], next=getattr(rows[limit - 1], by) if rows[limit:] else None)


def slice_of(items: list[V], after: int, limit: int) -> Page[V]:
    """Returns a page of an in-memory list. The cursor is an index, so the list must only ever grow at its end."""
    return Page(items=items[after : after + limit], next=after + limit if items[after + limit :] else None)


class TimelinePosition(NamedTuple):
    """The sort key of a row in a timeline that merges several tables. It also serves as the paging cursor."""

    at: datetime
    # Orders the rows of different tables that one commit wrote.
    rank: int
    id: int

    @property
    def cursor(self) -> str:
        return f"{(self.at - _EPOCH) // _TICK}-{self.rank}-{self.id}"

    @classmethod
    def of(cls, cursor: str) -> Self:
        if not (match := _CURSOR.fullmatch(cursor)):
            raise Invalid("after: must be the `next` of an earlier page")
        return cls(_EPOCH + int(match[1]) * _TICK, int(match[2]), int(match[3]))


@dataclass(frozen=True)
class RowSource:
    """A filtered table that contributes rows to a timeline. It must have `id`, `channel_id` and `created_at`."""

    table: sa.Table
    rank: int
    conditions: tuple[sa.ColumnElement[bool], ...]
    # Whether the conditions select few rows through an index of their own, so that it is quickest to sort those.
    is_sparse: bool = False
    # Conditions that no index holds. They are left out while the channels are compared, which then reads no row.
    late_conditions: tuple[sa.ColumnElement[bool], ...] = ()


@dataclass(frozen=True)
class TimeWindow:
    newest_first: bool
    size: int
    after: TimelinePosition | None = None
    # Both bounds are inclusive.
    earliest: datetime = _EPOCH
    latest: datetime = datetime(9999, 1, 1, tzinfo=UTC)

    def best(self, places: Iterable[TimelinePosition]) -> list[TimelinePosition]:
        return sorted(places, reverse=self.newest_first)[: self.size]

    def narrowed(self, found: list[TimelinePosition]) -> Self:
        """Shrinks the window to end at the last row of a full page, since no row beyond that can get onto the page."""
        if len(found) < self.size:
            return self
        return replace(self, earliest=found[-1].at) if self.newest_first else replace(self, latest=found[-1].at)


def merge_timeline(
    db: Reader, sources: Iterable[RowSource], channels: sa.SelectBase, window: TimeWindow
) -> list[TimelinePosition]:
    """Returns the positions of the first rows in a time window, across several tables and channels.

    Put the source with the most rows first, so that it narrows the window for the others.
    """
    if after := window.after:
        if window.newest_first:
            window = replace(window, latest=min(window.latest, after.at))
        else:
            window = replace(window, earliest=max(window.earliest, after.at))
    found: list[TimelinePosition] = []

    def add(source: RowSource, rows: sa.Select[datetime, int], **values: object) -> None:
        more = db.connection.execute(rows, _bounds(window.narrowed(found)) | values)
        found[:] = window.best([*found, *(TimelinePosition(at, source.rank, id) for at, id in more)])

    for source in sources:
        rows, channel = _rows(source, window), source.table.c.channel_id
        if source.is_sparse:
            # Adding 0 keeps the database from walking each channel's index instead of the conditions' own.
            add(source, rows.where((channel + 0).in_(channels)))
            continue
        of_one = rows.where(channel == sa.bindparam("channel"))
        with db.connection.execute(_heads(source, channels, window), _bounds(window.narrowed(found))) as heads:
            for at, id in heads:
                left = window.narrowed(found)
                if at is None or not left.earliest <= at <= left.latest:
                    break
                add(source, of_one, channel=id)
    return found


def _heads(source: RowSource, channels: sa.SelectBase, window: TimeWindow) -> sa.Select[datetime, int]:
    """Selects for each channel the time before which it has no row for the window, in the window's order."""
    id = channels.subquery().c[0]
    rows = _rows(replace(source, late_conditions=()), window).with_only_columns(source.table.c.created_at)
    head = rows.where(source.table.c.channel_id == id).limit(1).scalar_subquery().label("head")
    return sa.select(head, id).order_by((head.desc() if window.newest_first else head.asc()).nulls_last())


def _rows(source: RowSource, window: TimeWindow) -> sa.Select[datetime, int]:
    at, id = source.table.c.created_at, source.table.c.id
    statement = (
        sa.select(at, id)
        .where(*source.conditions, *source.late_conditions)
        .where(at.between(sa.bindparam("from"), sa.bindparam("to")))
    )
    if after := window.after:
        # Rows with exactly the cursor's time are ordered by rank and then id. Skip those up to the cursor.
        if source.rank == after.rank:
            statement = statement.where((at != after.at) | (id < after.id if window.newest_first else id > after.id))
        elif (source.rank > after.rank) == window.newest_first:
            statement = statement.where(at != after.at)
    return statement.order_by(*((at.desc(), id.desc()) if window.newest_first else (at, id))).limit(window.size)


def _bounds(window: TimeWindow) -> dict[str, object]:
    return {"from": window.earliest, "to": window.latest}


def end_of_day(day: date, zone: tzinfo) -> datetime:
    """Returns a local day's last moment, in UTC. Where clocks go back at midnight, its last hour comes twice."""
    return datetime.combine(day, time.max.replace(fold=1), zone).astimezone(UTC)
