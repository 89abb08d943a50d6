"""Deletes a channel, or lets its old text expire."""

from datetime import datetime

from orchestra.actions.audit import audit
from orchestra.actions.budgets import detach_tasks
from orchestra.actions.channels.attachments import discard
from orchestra.actions.channels.channel_lock import lock_channel, lock_channel_as
from orchestra.actions.channels.close import close
from orchestra.actions.context import ActionContext
from orchestra.actions.erasure.enqueue import queue, queue_on_hosts
from orchestra.actions.turns.generations import retire_all
from orchestra.core.people.permissions import OPERATOR, Caller, require_manager
from orchestra.store.tables import Delivery, IncomingWebhook, Membership, OutgoingWebhook, Schedule, Workspace


def delete_channel(ctx: ActionContext, caller: Caller, name: str) -> None:
    ctx.lock_directory()
    with lock_channel_as(ctx, caller, name) as locked:
        require_manager(caller, locked.channel.owner, "delete the channel")
        if locked.channel.status == "open":
            close(locked, caller.handle, "canceled", "")
        name = locked.channel.name
        audit(ctx, caller.handle, "channel.deleted", channel=name, owner=locked.channel.owner)
        queue_on_hosts(locked, "channel", caller.handle)
        blank: dict[str, object] = {"goal": "", "context": "", "projects": [], "applied": []}
        locked.reload(locked.db.update(locked.channel, name=f"{name}~{locked.id}", deleted_at=ctx.now, **blank))
        queue(locked, "channel", caller.handle, ctx.now)
        for table in (Membership, Workspace, Delivery, OutgoingWebhook, IncomingWebhook, Schedule):
            locked.db.delete(table, channel_id=locked.id)
        discard(locked.db, channel_id=locked.id)
    detach_tasks(ctx, locked.id)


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
