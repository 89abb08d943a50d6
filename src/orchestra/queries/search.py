"""Finds messages and card items, among those that the caller may read."""

import sys
from collections.abc import Collection, Iterable, Iterator
from datetime import datetime
from typing import NamedTuple, get_args

import sqlalchemy as sa

from orchestra.core.errors import Invalid
from orchestra.core.people.permissions import Caller
from orchestra.core.search.query_parser import Query, parse
from orchestra.core.types import Lane
from orchestra.queries.access import AccessById, ChannelAccess
from orchestra.queries.channels.card_items import audit_admin_reads, channel_ids_among, readable, views_by_id
from orchestra.queries.threads.coverage import accesses_to, chosen_accesses, is_covered
from orchestra.schemas.search import Search
from orchestra.schemas.views import MessageView, Page
from orchestra.store import search as index
from orchestra.store import search_query
from orchestra.store.rows import Reader
from orchestra.store.tables import CardItem, Channel, Input, Message, Turn, table_of
from orchestra.store.tables.approvals import PUT_TO_A_HUMAN

_MESSAGES, _CHANNELS, _ITEMS = table_of(Message), table_of(Channel), table_of(CardItem)
_LANES: tuple[Lane, ...] = get_args(Lane)


class _Place(NamedTuple):
    """The sort key of a search result.

    Messages sort by id, and each card item sorts after the message that was the newest when the item was created.
    """

    message: int
    # A card item's time, and its id without the sign.
    item: tuple[datetime, int] | tuple[()] = ()

    @property
    def id(self) -> int:
        return -self.item[1] if self.item else self.message


def search(db: Reader, caller: Caller, asked: Search) -> Page[MessageView]:
    """Searches one thread, one channel with its threads, or all of them."""
    accesses = chosen_accesses(db, caller, asked.channel)
    if not (query := parse(asked.q)):
        return Page(items=[], next=None)
    cursor = _cursor(db, asked.after)
    extents = None if caller.admin and not asked.channel else _extents(db, accesses.values())
    messages = _find_messages(db, query, extents, asked, cursor)
    items = _find_items(db, caller, query, accesses, asked, cursor, messages[-1] if messages[asked.limit :] else None)
    found = [place.id for place in sorted(messages + items, reverse=asked.order == "newest")]
    # The index has only narrowed down the candidates. Access to each one is checked against its own row.
    accesses = accesses_to(db, caller, channel_ids_among(db, shown := found[: asked.limit]))
    views = views_by_id(db, accesses, shown)
    audit_admin_reads(db, accesses, {view.channel for view in views.values()})
    hits = [views[each] for each in shown if each in views]
    return Page(items=hits, next=shown[-1] if found[asked.limit :] else None)


def chains_of(db: Reader, hits: Iterable[MessageView]) -> dict[int, int]:
    """Maps each search hit's id to the id of its chain. A message that reached no turn is left out."""
    turn_of = {hit.id: hit.turn_id for hit in hits}
    # In reverse, so that the first turn that a message reached is the one that counts.
    for heard in reversed(db.find(Input, message_id=tuple(id for id, turn in turn_of.items() if turn is None))):
        if heard.message_id and heard.turn_id:
            turn_of[heard.message_id] = heard.turn_id
    chains = {turn.id: turn.chain_id for turn in db.find(Turn, id=tuple(filter(None, turn_of.values())))}
    return {id: chains[turn] for id, turn in turn_of.items() if turn}


def _cursor(db: Reader, after: int) -> _Place | None:
    if after >= 0:
        return _Place(after) if after else None
    if item := db.first(CardItem, id=after):
        return _Place(item.after_message, (item.created_at, -item.id))
    raise Invalid("after: must be the `next` of an earlier page")


def _find_messages(
    db: Reader, query: Query, extents: dict[int, tuple[int, int]] | None, asked: Search, cursor: _Place | None
) -> list[_Place]:
    """Returns the next page of matching messages, plus one more if another page follows."""
    found: list[int] = []
    search_query.prepare(db)
    for ids in _partitions(db, asked, cursor):
        scopes = None if extents is None else _in_partition(extents, ids[0] // index.PARTITION)
        if scopes != []:
            found += search_query.find(db, query, scopes, ids, asked.limit + 1 - len(found))
        if len(found) > asked.limit:
            break
    return [_Place(each) for each in found]


def _find_items(
    db: Reader,
    caller: Caller,
    query: Query,
    accesses: AccessById,
    asked: Search,
    cursor: _Place | None,
    last: _Place | None,
) -> list[_Place]:
    """Returns the next page of matching card items, plus one more if another page follows.

    Items beyond the `last` message cannot get onto the page, so they are not read.
    """
    order = [_ITEMS.c.after_message, _ITEMS.c.created_at, -_ITEMS.c.id]
    channels = is_covered(_ITEMS.c.channel_id, accesses)
    statement = sa.select(*order).where(PUT_TO_A_HUMAN, channels, readable(db, caller))
    low, high = (last, cursor) if asked.order == "newest" else (cursor, last)
    place = sa.tuple_(*order)
    if low:
        statement = statement.where(place > (low.message, *low.item) if low.item else order[0] >= low.message)
    if high:
        statement = statement.where(place < (high.message, *high.item) if high.item else order[0] < high.message)
    statement = statement.order_by(*(each.desc() if asked.order == "newest" else each for each in order))
    rows = db.connection.execute(statement.where(search_query.matches_item(query)).limit(asked.limit + 1))
    return [_Place(message, (at, number)) for message, at, number in rows]


def _partitions(db: Reader, asked: Search, cursor: _Place | None) -> Iterator[range]:
    """Yields the range of message ids beyond the cursor, one partition of the index at a time."""
    low, high = (db.connection.scalar(sa.select(end(_MESSAGES.c.id))) or 0 for end in (sa.func.min, sa.func.max))
    step = -1 if asked.order == "newest" else 1
    if cursor and step < 0:
        high = min(high, cursor.message if cursor.item else cursor.message - 1)
    elif cursor:
        low = max(low, cursor.message + 1)
    for partition in range(low // index.PARTITION, high // index.PARTITION + 1)[::step]:
        if ids := range(max(low, partition * index.PARTITION), min(high + 1, (partition + 1) * index.PARTITION)):
            yield ids[::step]


def _extents(db: Reader, accesses: Collection[ChannelAccess]) -> dict[int, tuple[int, int]]:
    """Returns the ids of the first and last message in each scope (a channel's lane) that the caller may read.

    Threads are not looked at. A channel that has any is taken to reach from its first root message to the present.
    """
    extents = {}
    threads = _CHANNELS.alias().c
    oldest = sa.select(threads.root_message_id).where(threads.parent_id == _CHANNELS.c.id, threads.root_message_id > 0)
    # The messages of every thread are newer than the root of the first that was opened.
    first_root = oldest.order_by(threads.id).limit(1).scalar_subquery()
    for lane in _LANES:
        in_lane = sa.select(_MESSAGES.c.id).where(_MESSAGES.c.channel_id == _CHANNELS.c.id, _MESSAGES.c.lane == lane)
        ends = (in_lane.order_by(by).limit(1).scalar_subquery() for by in (_MESSAGES.c.seq, _MESSAGES.c.seq.desc()))
        readable = _CHANNELS.c.id.in_([each.channel.id for each in accesses if each.reads(lane)])
        rows = db.connection.execute(sa.select(_CHANNELS.c.id, first_root, *ends).where(readable))
        for channel_id, root, first, last in rows:
            if root:
                first, last = min(first or root, root), sys.maxsize
            if first is not None:
                extents[index.scope_of(channel_id, lane)] = (first, last)
    return extents


def _in_partition(extents: dict[int, tuple[int, int]], partition: int) -> list[int]:
    size = index.PARTITION
    return [scope for scope, (first, last) in extents.items() if first // size <= partition <= last // size]
