"""Reads a channel's messages and card items for an export, in batches whose total text is limited."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import sqlalchemy as sa

from orchestra.core.errors import Forbidden
from orchestra.core.types import Lane
from orchestra.queries.access import ChannelAccess
from orchestra.queries.channels.card_items import readable, views_by_id
from orchestra.schemas.views import MessageView
from orchestra.store.rows import Reader
from orchestra.store.tables import Card, CardItem, Message, table_of

_OUTLINED = 250
_PIECE_CHARS = 200_000

_MESSAGES, _ITEMS, _CARDS = table_of(Message), table_of(CardItem), table_of(Card)


def _in_batch(sizes: sa.Select[int, int, int], table: sa.Table) -> sa.Select[int, int, int]:
    in_range = (table.c.seq > sa.bindparam("after"), table.c.seq <= sa.bindparam("until"))
    in_channel = sizes.where(table.c.channel_id == sa.bindparam("channel_id"), *in_range)
    return in_channel.order_by(table.c.seq).limit(_OUTLINED)


_SIZES = _in_batch(sa.select(_MESSAGES.c.seq, _MESSAGES.c.id, sa.func.length(_MESSAGES.c.text)), _MESSAGES)
_CARD_CHARS = sa.func.length(_CARDS.c.text) + sa.func.length(_CARDS.c.answer)
_ITEM_SIZES = _in_batch(sa.select(_ITEMS.c.seq, _ITEMS.c.id, _CARD_CHARS).join_from(_ITEMS, _CARDS), _ITEMS)


@dataclass(frozen=True)
class ExportBatch:
    """The ids of the next messages and card items to export, split into pieces, and the seq of the last of them."""

    pieces: list[list[int]]
    seq: int


def lanes_of(access: ChannelAccess) -> tuple[Lane, ...]:
    return ("front", "backstage") if access.reads_backstage else ("front",)


def plan_export_batch(
    db: Reader, access: ChannelAccess, lanes: Sequence[Lane], after: int, until: int
) -> ExportBatch | None:
    """Plans the next batch of an export after a seq, or returns None if nothing is left.

    The index orders messages only within a lane, so each lane is read separately and merged here.
    """
    values = {"channel_id": access.channel.id, "after": after, "until": until}
    sizes = list(db.connection.execute(_ITEM_SIZES.where(readable(db, [access])), values))
    for lane in lanes:
        access.require_lane(lane)
        sizes += db.connection.execute(_SIZES.where(_MESSAGES.c.lane == lane), values)
    sizes = sorted(sizes)[:_OUTLINED]
    return ExportBatch(list(_pieces(sizes)), sizes[-1][0]) if sizes else None


def read_export_piece(db: Reader, access: ChannelAccess, ids: list[int]) -> list[MessageView]:
    views = views_by_id(db, {access.channel.id: access}, ids)
    if len(views) < len(ids):
        raise Forbidden("you may no longer read all that this export holds")
    return [views[each] for each in ids]


def _pieces(sizes: Sequence[sa.Row[int, int, int]]) -> Iterator[list[int]]:
    ids: list[int] = []
    chars = 0
    for _, message_id, size in sizes:
        if ids and chars + size > _PIECE_CHARS:
            yield ids
            ids, chars = [], 0
        ids.append(message_id)
        chars += size
    yield ids
