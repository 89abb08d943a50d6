"""Writes the audit log, in the same commit as the change that it records."""

import threading
from datetime import datetime, timedelta

from orchestra.actions.context import Act, Actions
from orchestra.core.people.permissions import Caller
from orchestra.queries.access import Visit, visit
from orchestra.queries.channels.exports import lanes_of
from orchestra.schemas.search import Format
from orchestra.store.tables.audit import AuditEntry
from orchestra.store.tables.directory import Channel

READ_EVERY = timedelta(hours=1)


def audit(
    act: Act, actor: str, what: str, *, channel: str | None = None, subject: str | None = None, **detail: object
) -> None:
    """`what` is NOUN.VERB, such as `approval.accepted`."""
    act.db.insert(AuditEntry, at=act.now, actor=actor, what=what, channel=channel, subject=subject, detail=detail)


class Witness:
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


def _record_reads(act: Act, reads: list[tuple[str, int]]) -> None:
    for admin, channel_id in reads:
        audit(act, admin, "channel.read", channel=act.db.one(Channel, id=channel_id).name)


def begin_export(act: Act, caller: Caller, name: str, format: Format) -> Visit:
    at = visit(act.db, caller, name)
    audit(act, caller.handle, "channel.exported", channel=at.channel.name, format=format, lanes=list(lanes_of(at)))
    return at
