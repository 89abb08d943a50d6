"""Deletes a channel, or lets its old text expire."""

from datetime import datetime

from orchestra.actions.audit import audit
from orchestra.actions.budgets import detach_tasks
from orchestra.actions.channels.attachments import discard
from orchestra.actions.channels.channel_lock import entered, locked
from orchestra.actions.channels.close import close
from orchestra.actions.context import Act
from orchestra.actions.erasure.enqueue import queue, queue_on_hosts, retire_all
from orchestra.core.people.permissions import OPERATOR, Caller, require_manager
from orchestra.store.tables.automation import Delivery, IncomingWebhook, OutgoingWebhook, Schedule
from orchestra.store.tables.directory import Membership
from orchestra.store.tables.projects import Workspace


def delete_channel(act: Act, caller: Caller, name: str) -> None:
    act.lock_directory()
    with entered(act, caller, name) as room:
        require_manager(caller, room.channel.owner, "delete the channel")
        if room.channel.status == "open":
            close(room, caller.handle, "canceled", "")
        name = room.channel.name
        audit(act, caller.handle, "channel.deleted", channel=name, owner=room.channel.owner)
        queue_on_hosts(room, "channel", caller.handle)
        blank: dict[str, object] = {"goal": "", "context": "", "projects": [], "applied": []}
        room.reload(room.db.update(room.channel, name=f"{name}~{room.id}", deleted_at=act.now, **blank))
        queue(room, "channel", caller.handle, act.now)
        for table in (Membership, Workspace, Delivery, OutgoingWebhook, IncomingWebhook, Schedule):
            room.db.delete(table, channel_id=room.id)
        discard(room.db, channel_id=room.id)
    detach_tasks(act, room.id)


def expire(act: Act, channel_id: int, before: datetime, *, has_any: bool) -> None:
    with locked(act, channel_id) as room:
        if has_any and room.channel.deleted_at is None:
            queue(room, "old", OPERATOR.handle, before)
            queue_on_hosts(room, "old", OPERATOR.handle)
            retire_all(room, "old messages expired")
            audit(act, OPERATOR.handle, "channel.expired", channel=room.channel.name, before=f"{before:%Y-%m-%d}")
        else:
            room.reload(room.db.update(room.channel, erased_until=before))
