"""Finds messages, among those that the caller may read."""

from collections.abc import Iterator
from typing import get_args

import sqlalchemy as sa

from orchestra.core.access import Caller
from orchestra.core.queries import parse
from orchestra.core.words import Lane
from orchestra.feed.access import Visit, visit, witnessed
from orchestra.feed.directory import visits_of
from orchestra.feed.messages import message_view
from orchestra.schemas.search import Search
from orchestra.schemas.views import MessageView, Page
from orchestra.store import finding
from orchestra.store import search as index
from orchestra.store.directory import Channel
from orchestra.store.rows import Reader, table_of
from orchestra.store.work import Message

_MESSAGES, _CHANNELS = table_of(Message), table_of(Channel)
_LANES: tuple[Lane, ...] = get_args(Lane)


def search(db: Reader, caller: Caller, asked: Search) -> Page[MessageView]:
    visits = [visit(db, caller, asked.channel)] if asked.channel else visits_of(db, caller)
    extents = None if caller.admin and not asked.channel else _extents(db, visits)
    found: list[int] = []
    if query := parse(asked.q):
        finding.prepare(db)
        for ids in _shelves(db, asked):
            scopes = None if extents is None else _on_shelf(extents, ids[0] // index.SHELF)
            if scopes != []:
                found += finding.find(db, query, scopes, ids, asked.limit + 1 - len(found))
            if len(found) > asked.limit:
                break
    return Page(items=_views(db, visits, found[: asked.limit]), next=found[-2] if found[asked.limit :] else None)


def _views(db: Reader, visits: list[Visit], ids: list[int]) -> list[MessageView]:
    """The index has only narrowed them down. Who may read a message is decided here, from its own row."""
    messages = {message.id: message for message in db.find(Message, id=tuple(ids))}
    by_channel = {each.channel.id: each for each in visits}
    return [
        message_view(message, witnessed(db, at).channel.name)
        for message in filter(None, map(messages.get, ids))
        if (at := by_channel.get(message.channel_id)) and at.reads(message.lane)
    ]


def _shelves(db: Reader, asked: Search) -> Iterator[range]:
    """The ids that lie beyond the cursor, a shelf at a time."""
    low, high = (db.connection.scalar(sa.select(end(_MESSAGES.c.id))) or 0 for end in (sa.func.min, sa.func.max))
    step = -1 if asked.order == "newest" else 1
    if asked.after:
        low, high = (low, min(high, asked.after - 1)) if step < 0 else (max(low, asked.after + 1), high)
    for shelf in range(low // index.SHELF, high // index.SHELF + 1)[::step]:
        if ids := range(max(low, shelf * index.SHELF), min(high + 1, (shelf + 1) * index.SHELF)):
            yield ids[::step]


def _extents(db: Reader, visits: list[Visit]) -> dict[int, tuple[int, int]]:
    """The ids of the first and last message in each scope that these visits may read."""
    extents = {}
    for lane in _LANES:
        in_lane = sa.select(_MESSAGES.c.id).where(_MESSAGES.c.channel_id == _CHANNELS.c.id, _MESSAGES.c.lane == lane)
        ends = (in_lane.order_by(by).limit(1).scalar_subquery() for by in (_MESSAGES.c.seq, _MESSAGES.c.seq.desc()))
        readable = _CHANNELS.c.id.in_([each.channel.id for each in visits if each.reads(lane)])
        for channel_id, first, last in db.connection.execute(sa.select(_CHANNELS.c.id, *ends).where(readable)):
            if first is not None:
                extents[index.scope_of(channel_id, lane)] = (first, last)
    return extents


def _on_shelf(extents: dict[int, tuple[int, int]], shelf: int) -> list[int]:
    return [scope for scope, (first, last) in extents.items() if first // index.SHELF <= shelf <= last // index.SHELF]
