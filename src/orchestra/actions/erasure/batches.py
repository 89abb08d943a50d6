"""Carries out an erasure in the database, a few rows to a commit. Doing any step twice does no harm."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

import sqlalchemy as sa

from orchestra.actions.approvals.approval_requests import end_card
from orchestra.actions.channels.attachments import discard
from orchestra.actions.channels.channel_lock import locked
from orchestra.actions.channels.locked_channel import Room
from orchestra.actions.context import Act
from orchestra.actions.erasure.enqueue import cancel_unasked_turns
from orchestra.actions.hosts.connections import resume_channel
from orchestra.core.erasure.removal import Removal
from orchestra.core.types import Lane, lane_of
from orchestra.live.notifier import Ring
from orchestra.queries.erasure.erasure_targets import Place
from orchestra.queries.erasure.pending import ERASED, ERASURES
from orchestra.queries.erasure.row_edits import edits
from orchestra.store import search
from orchestra.store.rows import table_of
from orchestra.store.tables.approvals import Card
from orchestra.store.tables.attachments import Attachment, AttachmentChunk
from orchestra.store.tables.directory import Channel
from orchestra.store.tables.erasure import Erasure
from orchestra.store.tables.messages import Message
from orchestra.store.tables.turns import Dispatch, HistoryEntry, HistorySummary, Turn

# The rows that a lane draws, with the field of `text.erased` that lists them.
_DRAWN: dict[type, str] = {Message: "message_ids", Card: "card_ids", Turn: "turn_ids", Dispatch: "dispatch_ids"}
_SUMMARIES = table_of(HistorySummary)


def erase_rows(act: Act, erasure: Erasure, place: Place, keys: Sequence[object], removal: Removal | None) -> None:
    if place.table is Channel:
        act.lock_directory()
    with locked(act, erasure.channel_id) as room:
        changes = list(edits(act.db, room.channel, place, keys, removal or erasure.kind))
        if place.table is Message:
            search.forget(act.db, [row.id for row, _ in changes])
            if erasure.kind == "old" and (with_files := tuple(row.id for row, _ in changes if row.attachments)):
                discard(act.db, message_id=with_files)
        updated = [_update(room, place, row, values, removal) for row, values in changes if values]
        if doomed := tuple(getattr(row, place.key) for row, values in changes if values is None):
            act.db.delete(place.table, **place.rows(room.id, doomed))
        if removal and place.table in _DRAWN:
            _announce(room, place, updated, erasure.by)


def overwrite_chunks(act: Act, attachment_id: int, chunks: Mapping[int, bytes]) -> None:
    if act.db.lock(Attachment, id=attachment_id):
        for chunk in act.db.find(AttachmentChunk, attachment_id=attachment_id, number=tuple(chunks)):
            act.db.update(chunk, data=chunks[chunk.number])


def finish(act: Act, erasure: Erasure) -> None:
    """Starts the turns that waited for it, which may be in a new channel of the same name."""
    act.rings.add(Ring(ERASURES))
    if channel := act.db.first(Channel, name=erasure.channel):
        # Locked first, or a turn that is being woken could find this erasure, and this could miss that turn.
        with locked(act, channel.id) as room:
            if erasure.host is None and channel.id == erasure.channel_id:
                _conclude(room, erasure)
    act.db.delete(Erasure, id=erasure.id)
    if channel:
        resume_channel(act, channel.id)


def _conclude(room: Room, erasure: Erasure) -> None:
    if erasure.kind == "old":
        room.reload(room.db.update(room.channel, erased_until=erasure.at))
        cancel_unasked_turns(room, erasure.by, "what asked for it has expired")
    else:
        room.emit("text.erased", by=erasure.by)
        room.act.rings.add(Ring(ERASED, room.id))


def _update(room: Room, place: Place, old: Any, values: Mapping[str, Any], removal: Removal | None) -> Any:
    row = room.db.update(old, **values)
    if place.table is Channel:
        room.reload(row)
    elif place.table is Message and removal:
        search.index(room.db, row)
    elif place.table is HistoryEntry and removal:
        _drop_what_drew_on(room, row, with_summaries=bool(removal.source or removal.words))
    elif place.table is Card:
        search.index_card(room.db, row)
        # Nobody may approve a command that is no longer shown whole, and no approval may serve another command.
        if row.kind == "approval" and values.keys() & {"text", "tool"}:
            row = end_card(room, row, "withdrawn") if row.state == "pending" else room.db.update(row, spent=True)
    return row


def _drop_what_drew_on(room: Room, entry: HistoryEntry, *, with_summaries: bool) -> None:
    """A model's reasoning and its summaries are in its own words, so no search would find a copy in them."""
    for later in room.db.find(HistoryEntry, turn_id=entry.turn_id):
        if later.id > entry.id and "native" in later.content:
            room.db.update(later, content={name: value for name, value in later.content.items() if name != "native"})
    if with_summaries:
        stale = sa.update(_SUMMARIES).filter_by(channel_id=room.id, agent=entry.agent)
        room.db.connection.execute(stale.where(_SUMMARIES.c.up_to >= entry.id).values(text=""))


def _announce(room: Room, place: Place, rows: Sequence[Any], by: str) -> None:
    ids: defaultdict[Lane, list[int]] = defaultdict(list)
    for row in rows:
        ids[lane_of(row.role) if place.table is Turn else getattr(row, "lane", "backstage")].append(row.id)
    for lane, changed in ids.items():
        room.emit("text.erased", lane=lane, backstage=None, by=by, **{_DRAWN[place.table]: changed})
