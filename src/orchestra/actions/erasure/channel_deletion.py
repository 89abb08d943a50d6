"""Deletes a channel or a thread, or lets its old text expire."""

from dataclasses import replace
from datetime import datetime

import sqlalchemy as sa

from orchestra.actions.audit import audit
from orchestra.actions.budgets import detach_tasks
from orchestra.actions.channels.attachments import discard
from orchestra.actions.channels.channel_lock import lock_channel, lock_channel_as
from orchestra.actions.channels.close import close
from orchestra.actions.channels.locked_channel import LockedChannel
from orchestra.actions.context import ActionContext
from orchestra.actions.erasure.enqueue import queue, queue_on_hosts, queue_search, with_passed_on_files
from orchestra.actions.erasure.other_channels import erase_copies_elsewhere, removed_by
from orchestra.actions.turns.generations import retire_all
from orchestra.core.erasure.copies import answer_source, message_source
from orchestra.core.erasure.removal import Removal
from orchestra.core.people.permissions import OPERATOR, Caller, require_manager
from orchestra.live.notifier import Notification
from orchestra.queries.channels.ancestors import home_id, is_thread
from orchestra.queries.erasure.pending import ERASURES, hosts_by_channel
from orchestra.queries.threads.coverage import covered_ids
from orchestra.schemas import events
from orchestra.store.tables import (
    Attachment,
    Card,
    Channel,
    Delivery,
    Erasure,
    IncomingWebhook,
    Membership,
    Message,
    OutgoingWebhook,
    Schedule,
    ThreadActivity,
    Workspace,
    table_of,
)

_CHANNELS = table_of(Channel)
_DELETED_AT_ONCE = [
    table_of(each)
    for each in (Membership, Workspace, ThreadActivity, Delivery, OutgoingWebhook, IncomingWebhook, Schedule)
]
_PAGE = 500


def delete_channel(ctx: ActionContext, caller: Caller, name: str) -> None:
    """Deletes a channel with its threads, or one thread."""
    ctx.lock_directory()
    with lock_channel_as(ctx, caller, name) as locked:
        channel = locked.channel
        require_manager(caller, channel.owner, f"delete the {'thread' if is_thread(channel) else 'channel'}")
        ctx.lock_thread_rows(home_id(channel))
        if channel.status == "open":
            close(locked, caller.handle, "canceled", "")
        audit(ctx, caller.handle, "channel.deleted", channel=channel.name, owner=channel.owner)
        erase_copies_elsewhere(ctx, caller.handle, [channel.id], lambda _: True)
        if is_thread(channel):
            _take_off_root(locked, caller.handle)
        else:
            ctx.db.update(channel, goal="", context="", projects=[], applied=[])
        _mark_deleted(locked, caller.handle)
    if not is_thread(channel):
        detach_tasks(ctx, channel.id)


def _take_off_root(thread: LockedChannel, by: str) -> None:
    """Frees a thread's root message, gives its tasks to its parent, and queues a search for copies of its messages."""
    db = thread.db
    with lock_channel(thread.ctx, home_id(thread.channel)) as parent:
        root = db.update(db.one(Message, id=thread.channel.root_message_id), thread_id=None)
        parent.emit(events.ThreadDeleted(by=by, name=thread.channel.name, message_id=root.id))
        for task in db.find(Channel, parent_id=thread.id):
            db.update(thread.ctx.lock_channel_row(task.id), parent_id=parent.id)
        sources = [
            source_of(id)
            for table, source_of in ((table_of(Message), message_source), (table_of(Card), answer_source))
            for id in db.connection.scalars(sa.select(table.c.id).filter_by(channel_id=thread.id))
        ]
        files = [file.id for file in db.find(Attachment, channel_id=thread.id)]
        passed_on = with_passed_on_files(thread.ctx, Removal(), files)
        queue_search(parent, by, replace(passed_on, deleted_sources=[*sources, *passed_on.deleted_sources]), "copies")
    erase_copies_elsewhere(thread.ctx, by, [parent.id], removed_by([passed_on]))


def _mark_deleted(locked: LockedChannel, by: str) -> None:
    """Hides a channel and its threads, frees their names, and queues the erasure of all that they hold."""
    db, covered = locked.db, covered_ids([locked.id])
    is_covered = _CHANNELS.c.id.in_(covered)
    names = dict(db.connection.execute(sa.select(_CHANNELS.c.id, _CHANNELS.c.name).where(is_covered)).all())
    # Hosts know a channel by its old name. Work in the database goes under the new one, so it holds up no successor.
    erasures: list[dict[str, object]] = [
        *({"channel_id": id, "channel": names[id], "host": host} for id, host in hosts_by_channel(db, covered)),
        *({"channel_id": id, "channel": f"{name}~{id}", "host": None} for id, name in sorted(names.items())),
    ]
    db.insert_many(Erasure, [each | {"kind": "channel", "by": by, "at": locked.now} for each in erasures])
    locked.ctx.notifications.add(Notification(ERASURES))
    for table in _DELETED_AT_ONCE:
        db.connection.execute(sa.delete(table).where(table.c.channel_id.in_(covered)))
    ids = tuple(names)
    for start in range(0, len(ids), _PAGE):
        discard(db, channel_id=ids[start : start + _PAGE])
    new_name = _CHANNELS.c.name + "~" + sa.cast(_CHANNELS.c.id, sa.Text)
    db.connection.execute(sa.update(_CHANNELS).where(is_covered).values(name=new_name, deleted_at=locked.now))
    locked.reload(db.one(Channel, id=locked.id))


def expire(ctx: ActionContext, channel_id: int, before: datetime, *, has_any: bool) -> None:
    """Queues the erasure of a channel's text that is older than `before`. If it has none, only records the date."""
    with lock_channel(ctx, channel_id) as locked:
        if has_any and locked.channel.deleted_at is None:
            queue(locked, "old", OPERATOR.handle, before)
            queue_on_hosts(locked, "old", OPERATOR.handle)
            retire_all(locked, "old messages expired")
            locked.audit(OPERATOR.handle, "channel.expired", before=f"{before:%Y-%m-%d}")
        else:
            locked.reload(locked.db.update(locked.channel, erased_until=before))
