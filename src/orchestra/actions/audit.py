"""Writes the audit log, in the same commit as the change that it records."""

import threading
from datetime import datetime, timedelta

from orchestra.actions.context import ActionContext, Actions
from orchestra.core.people.permissions import Caller
from orchestra.queries.access import ChannelAccess, channel_access
from orchestra.queries.channels.exports import lanes_of
from orchestra.schemas.search import Format
from orchestra.store.tables.audit import AuditEntry
from orchestra.store.tables.directory import Channel

READ_EVERY = timedelta(hours=1)


def audit(
    ctx: ActionContext,
    actor: str,
    what: str,
    *,
    channel: str | None = None,
    subject: str | None = None,
    **detail: object,
) -> None:
    """`what` is NOUN.VERB, such as `approval.accepted`."""
    ctx.db.insert(AuditEntry, at=ctx.now, actor=actor, what=what, channel=channel, subject=subject, detail=detail)


class AdminReadRecorder:
    """Records admins who read channels that they are not in: once an hour for each, however many requests that is.

    Every access check reports to it through the database, so no route can forget to. It holds the read back until the
    entry is committed. Each node keeps its own hour, so several may record one reading.
    """

    def __init__(self, actions: Actions) -> None:
        self._actions = actions
        self._lock = threading.Lock()
        self._recorded: dict[tuple[str, int], datetime] = {}

    def __call__(self, overseen: set[tuple[str, int]]) -> None:
        with self._lock:
            now = self._actions.clock()
            since = now - READ_EVERY
            if new := sorted(each for each in overseen if self._recorded.get(each, since) <= since):
                self._actions.do_outside(_record_reads, new)
                recent = {each: at for each, at in self._recorded.items() if at > since}
                self._recorded = recent | dict.fromkeys(new, now)


def _record_reads(ctx: ActionContext, reads: list[tuple[str, int]]) -> None:
    for admin, channel_id in reads:
        audit(ctx, admin, "channel.read", channel=ctx.db.one(Channel, id=channel_id).name)


def begin_export(ctx: ActionContext, caller: Caller, name: str, format: Format) -> ChannelAccess:
    at = channel_access(ctx.db, caller, name)
    audit(ctx, caller.handle, "channel.exported", channel=at.channel.name, format=format, lanes=list(lanes_of(at)))
    return at
