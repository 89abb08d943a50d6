"""Carries out an erasure in the database, a few rows to a commit. Doing any step twice does no harm."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

import sqlalchemy as sa

from orchestra.actions.approvals.approval_requests import end_card
from orchestra.actions.channels.attachments import discard
from orchestra.actions.channels.channel_lock import lock_active_threads, lock_channel, with_active_threads
from orchestra.actions.channels.locked_channel import LockedChannel
from orchestra.actions.context import ActionContext
from orchestra.actions.erasure.enqueue import cancel_unasked_turns
from orchestra.actions.hosts.connections import resume_channel
from orchestra.actions.threads.board_columns import refresh_board_columns
from orchestra.core.erasure.removal import Removal
from orchestra.core.types import Lane, lane_of
from orchestra.live.notifier import Notification
from orchestra.queries.channels.ancestors import home_id
from orchestra.queries.channels.attachments import content_id_of
from orchestra.queries.erasure.erasure_targets import ErasureTarget
from orchestra.queries.erasure.pending import ERASED, ERASURES
from orchestra.queries.erasure.row_edits import edits
from orchestra.queries.threads.listing import has_threads
from orchestra.schemas import events
from orchestra.store import search
from orchestra.store.tables import (
    Attachment,
    AttachmentChunk,
    Card,
    Channel,
    Dispatch,
    Erasure,
    HistoryEntry,
    HistorySummary,
    Message,
    Turn,
    table_of,
)
from orchestra.store.tables.erasure import SEARCHES

# The kinds of row that the page shows in a lane, each with the field of the `text.erased` event that lists their ids.
_SHOWN_IN_LANES: dict[type, str] = {
    Message: "message_ids",
    Card: "card_ids",
    Turn: "turn_ids",
    Dispatch: "dispatch_ids",
}
_SUMMARIES = table_of(HistorySummary)
_EXPIRED = "what asked for it has expired"


def erase_rows(
    ctx: ActionContext, erasure: Erasure, place: ErasureTarget, keys: Sequence[object], removal: Removal | None
) -> None:
    if place.table is Channel:
        ctx.lock_directory()
    with lock_channel(ctx, erasure.channel_id) as locked:
        changes = list(edits(ctx.db, locked.channel, place, keys, removal or erasure.kind))
        if place.table is Message:
            search.forget(ctx.db, [row.id for row, _ in changes])
            if erasure.kind == "old" and (with_files := tuple(row.id for row, _ in changes if row.attachments)):
                discard(ctx.db, message_id=with_files)
        updated = [_update(locked, place, row, values, removal) for row, values in changes if values]
        if doomed := tuple(getattr(row, place.key) for row, values in changes if values is None):
            ctx.db.delete(place.table, **place.rows(locked.id, doomed))
        if removal and place.table in _SHOWN_IN_LANES:
            _announce(locked, place, updated, erasure.by)


def overwrite_chunks(ctx: ActionContext, attachment_id: int, chunks: Mapping[int, bytes]) -> None:
    if ctx.db.lock(Attachment, id=attachment_id):
        for chunk in ctx.db.find(
            AttachmentChunk, attachment_id=content_id_of(ctx.db, attachment_id), number=tuple(chunks)
        ):
            ctx.db.update(chunk, data=chunks[chunk.number])


def finish(ctx: ActionContext, erasure: Erasure) -> None:
    """Deletes a completed erasure, and starts the turns that waited for it, even in a new channel of the same name."""
    ctx.notifications.add(Notification(ERASURES))
    if erasure.kind in SEARCHES:
        _finish_search(ctx, erasure)
        return
    if erasure.kind == "old" and erasure.host is None and has_threads(ctx.db, erasure.channel_id):
        _cancel_for_expired_roots(ctx, erasure)
    if channel := ctx.db.first(Channel, name=erasure.channel):
        # Lock the channel first, or a concurrent wake could still see this erasure while this action misses its turn.
        with lock_channel(ctx, channel.id) as locked:
            if erasure.host is None and channel.id == erasure.channel_id:
                _conclude(locked, erasure)
    ctx.db.delete(Erasure, id=erasure.id)
    if channel:
        resume_channel(ctx, channel.id)


def _finish_search(ctx: ActionContext, search: Erasure) -> None:
    ctx.lock_directory()
    waiting = with_active_threads(ctx, [each.id for each in ctx.db.find(Channel, name=search.channel)])
    ctx.db.delete(Erasure, id=search.id)
    for channel_id in waiting:
        resume_channel(ctx, channel_id)


def _cancel_for_expired_roots(ctx: ActionContext, erasure: Erasure) -> None:
    """Cancels the turns in a channel's threads that only a root message asked for, which has now expired."""
    ctx.lock_directory()
    with lock_channel(ctx, erasure.channel_id) as parent, lock_active_threads(parent) as threads:
        for thread in threads:
            cancel_unasked_turns(thread, erasure.by, _EXPIRED)


def _conclude(locked: LockedChannel, erasure: Erasure) -> None:
    if erasure.kind == "old":
        locked.reload(locked.db.update(locked.channel, erased_until=erasure.at))
        cancel_unasked_turns(locked, erasure.by, _EXPIRED)
        if locked.channel.unanswered:
            locked.reload(refresh_board_columns(locked.ctx, locked.channel))
    else:
        locked.emit(events.TextErased(by=erasure.by))
        locked.ctx.notifications.add(Notification(ERASED, locked.id))


def _update(
    locked: LockedChannel, place: ErasureTarget, old: Any, values: Mapping[str, Any], removal: Removal | None
) -> Any:
    row = locked.db.update(old, **values)
    if place.table is Channel:
        locked.reload(row)
    elif place.table is Message and removal:
        search.index(locked.db, row, home_id(locked.channel))
    elif place.table is HistoryEntry and removal:
        _drop_derived_text(locked, row, with_summaries=bool(removal.sources or removal.words))
    elif place.table is Card:
        search.index_card(locked.db, row)
        # Nobody may approve a command that is no longer shown whole, and no approval may serve another command.
        if row.kind == "approval" and values.keys() & {"text", "tool"}:
            row = end_card(locked, row, "withdrawn") if row.state == "pending" else locked.db.update(row, spent=True)
    return row


def _drop_derived_text(locked: LockedChannel, entry: HistoryEntry, *, with_summaries: bool) -> None:
    """Drops the model's later reasoning in a history entry's turn and, if asked, the summaries that cover the entry.

    Both are in the model's own words, so no search would find the erased text in them.
    """
    for later in locked.db.find(HistoryEntry, turn_id=entry.turn_id):
        if later.id > entry.id and "native" in later.content:
            locked.db.update(later, content={name: value for name, value in later.content.items() if name != "native"})
    if with_summaries:
        stale = sa.update(_SUMMARIES).filter_by(channel_id=locked.id, agent=entry.agent)
        locked.db.connection.execute(stale.where(_SUMMARIES.c.up_to >= entry.id).values(text=""))


def _announce(locked: LockedChannel, place: ErasureTarget, rows: Sequence[Any], by: str) -> None:
    ids: defaultdict[Lane, list[int]] = defaultdict(list)
    for row in rows:
        ids[lane_of(row.role) if place.table is Turn else getattr(row, "lane", "backstage")].append(row.id)
    for lane, changed in ids.items():
        locked.emit(events.TextErased.model_validate({"by": by, _SHOWN_IN_LANES[place.table]: changed}), lane=lane)
