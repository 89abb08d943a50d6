"""Reads the messages and card items of a channel and its threads for an export, in batches of limited size."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import sqlalchemy as sa

from orchestra.core.errors import Forbidden
from orchestra.core.types import Lane
from orchestra.queries.access import ChannelAccess
from orchestra.queries.channels.card_items import channel_ids_among, readable, views_by_id
from orchestra.queries.threads.coverage import accesses_to
from orchestra.schemas.views import MessageView
from orchestra.store.rows import Reader
from orchestra.store.tables import Card, CardItem, Channel, Message, table_of

_OUTLINED = 250
_PIECE_CHARS = 200_000

_MESSAGES, _ITEMS, _CARDS, _CHANNELS = table_of(Message), table_of(CardItem), table_of(Card), table_of(Channel)


def _in_batch(sizes: sa.Select[int, int, int], table: sa.Table) -> sa.Select[int, int, int]:
    in_range = (table.c.seq > sa.bindparam("after"), table.c.seq <= sa.bindparam("until"))
    in_channel = sizes.where(table.c.channel_id == sa.bindparam("channel_id"), *in_range)
    return in_channel.order_by(table.c.seq).limit(_OUTLINED)


_SIZES = _in_batch(sa.select(_MESSAGES.c.seq, _MESSAGES.c.id, sa.func.length(_MESSAGES.c.text)), _MESSAGES).where(
    _MESSAGES.c.lane == sa.bindparam("lane")
)
_CARD_CHARS = sa.func.length(_CARDS.c.text) + sa.func.length(_CARDS.c.answer)
_ITEM_SIZES = _in_batch(sa.select(_ITEMS.c.seq, _ITEMS.c.id, _CARD_CHARS).join_from(_ITEMS, _CARDS), _ITEMS)
_NEXT_THREADS = (
    sa.select(_CHANNELS.c.id, _CHANNELS.c.seq)
    .filter_by(parent_id=sa.bindparam("parent_id"), deleted_at=None)
    .join(_MESSAGES, _MESSAGES.c.id == _CHANNELS.c.root_message_id)
    .where(_CHANNELS.c.id >= sa.bindparam("first"), _MESSAGES.c.seq + 0 <= sa.bindparam("until"))
    .order_by(_CHANNELS.c.id)
    .limit(_OUTLINED)
)


class ExportCursor(NamedTuple):
    """The channel or thread that an export has reached, and the last seq that it has taken there."""

    channel_id: int
    seq: int = 0


@dataclass(frozen=True)
class ExportBatch:
    """The ids of the next messages and card items to export, split into pieces, and where they end."""

    pieces: list[list[int]]
    cursor: ExportCursor


def lanes_of(access: ChannelAccess) -> tuple[Lane, ...]:
    return ("front", "backstage") if access.reads_backstage else ("front",)


def plan_export_batch(
    db: Reader, access: ChannelAccess, lanes: Sequence[Lane], after: ExportCursor | None, until: int
) -> ExportBatch | None:
    """Plans the next batch of an export, or returns None if nothing is left.

    A channel's own messages come first, up to the seq `until`, and then each thread that hangs from one of those. The
    export of a thread starts with its root message.
    """
    for lane in lanes:
        access.require_lane(lane)
    own, items = access.channel, _ITEM_SIZES.where(readable(db, access.caller))
    if after is None and own.root_message_id:
        return ExportBatch([[own.root_message_id]], ExportCursor(own.id))
    cursor = start = after or ExportCursor(own.id)
    sizes: list[sa.Row[int, int, int]] = []
    parts = [(own.id, until)] if start.channel_id == own.id else []
    parts += db.connection.execute(_NEXT_THREADS, {"parent_id": own.id, "first": start.channel_id, "until": until})
    for channel_id, last in parts:
        values = {"channel_id": channel_id, "after": start.seq if channel_id == start.channel_id else 0, "until": last}
        # The index orders messages only within a lane, so each lane is read separately and merged here.
        found = [*db.connection.execute(items, values)]
        found += (row for lane in lanes for row in db.connection.execute(_SIZES, values | {"lane": lane}))
        sizes += sorted(found)[: _OUTLINED - len(sizes)]
        cursor = ExportCursor(channel_id, sizes[-1][0] if len(sizes) == _OUTLINED else last)
        if len(sizes) == _OUTLINED:
            break
    return ExportBatch(list(_pieces(sizes)), cursor) if cursor != start else None


def read_export_piece(db: Reader, access: ChannelAccess, ids: list[int]) -> list[MessageView]:
    """Reads a piece of an export. It leaves out a thread that was deleted since the piece was planned."""
    accesses = accesses_to(db, access.caller, channel_ids := channel_ids_among(db, ids))
    views = views_by_id(db, accesses, ids)
    if len(views) < len(ids) and channel_ids <= accesses.keys():
        raise Forbidden("you may no longer read all that this export holds")
    return [views[each] for each in ids if each in views]


def _pieces(sizes: Sequence[sa.Row[int, int, int]]) -> Iterator[list[int]]:
    ids: list[int] = []
    chars = 0
    for _, message_id, size in sizes:
        if ids and chars + size > _PIECE_CHARS:
            yield ids
            ids, chars = [], 0
        ids.append(message_id)
        chars += size
    if ids:
        yield ids
