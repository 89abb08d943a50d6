"""Reads a channel's messages for an export, in pieces that are small whatever the size of each message."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import sqlalchemy as sa

from orchestra.core.words import Lane
from orchestra.feed.access import Visit
from orchestra.feed.messages import message_view
from orchestra.schemas.views import MessageView
from orchestra.store.rows import Reader, table_of
from orchestra.store.work import Message

_OUTLINED = 250
_PIECE_CHARS = 200_000

_MESSAGES = table_of(Message)
_SIZES = (
    sa.select(_MESSAGES.c.seq, _MESSAGES.c.id, sa.func.length(_MESSAGES.c.text))
    .where(
        _MESSAGES.c.channel_id == sa.bindparam("channel_id"),
        _MESSAGES.c.lane == sa.bindparam("lane"),
        _MESSAGES.c.seq > sa.bindparam("after"),
        _MESSAGES.c.seq <= sa.bindparam("until"),
    )
    .order_by(_MESSAGES.c.seq)
    .limit(_OUTLINED)
)


@dataclass(frozen=True)
class Outline:
    """The ids of the next messages, and the `seq` of the last of them."""

    pieces: list[list[int]]
    seq: int


def lanes_of(visit: Visit) -> tuple[Lane, ...]:
    return ("front", "backstage") if visit.reads_backstage else ("front",)


def outline(db: Reader, visit: Visit, lanes: Sequence[Lane], after: int, until: int) -> Outline | None:
    """Each lane has its own run of the index, so they are read apart and merged here."""
    sizes: list[tuple[int, int, int]] = []
    for lane in lanes:
        visit.require_lane(lane)
        values = {"channel_id": visit.channel.id, "lane": lane, "after": after, "until": until}
        sizes += map(tuple, db.connection.execute(_SIZES, values))
    sizes = sorted(sizes)[:_OUTLINED]
    return Outline(list(_pieces(sizes)), sizes[-1][0]) if sizes else None


def piece(db: Reader, visit: Visit, ids: list[int]) -> list[MessageView]:
    messages = [each for each in db.find(Message, id=tuple(ids)) if each.channel_id == visit.channel.id]
    for lane in {message.lane for message in messages}:
        visit.require_lane(lane)
    return [message_view(message, visit.channel.name) for message in messages]


def _pieces(sizes: list[tuple[int, int, int]]) -> Iterator[list[int]]:
    ids: list[int] = []
    chars = 0
    for _, message_id, size in sizes:
        if ids and chars + size > _PIECE_CHARS:
            yield ids
            ids, chars = [], 0
        ids.append(message_id)
        chars += size
    yield ids
