"""Writes the audit log, in the commit of the deed itself."""

import threading
from datetime import datetime, timedelta

import sqlalchemy as sa

from orchestra.actions.act import Act, Actions
from orchestra.store.audit import AuditEntry
from orchestra.store.directory import Channel
from orchestra.store.rows import table_of

READ_EVERY = timedelta(hours=1)
_AUDIT = table_of(AuditEntry)
_READS = (
    sa.select(_AUDIT)
    .where(_AUDIT.c.what == "channel.read", _AUDIT.c.at > sa.bindparam("since"), _AUDIT.c.at <= sa.bindparam("now"))
    .order_by(_AUDIT.c.at)
)


def audit(
    act: Act, actor: str, what: str, *, channel: str | None = None, subject: str | None = None, **detail: object
) -> None:
    """`what` is NOUN.VERB, such as `approval.accepted`."""
    act.db.insert(AuditEntry, at=act.now, actor=actor, what=what, channel=channel, subject=subject, detail=detail)


class Witness:
    """Records admins who read channels that they are not in: once an hour for each, however many requests that is.

    Every access check reports to it through the database, so no route can forget to. It holds the read back until the
    entry is committed.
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
                recent = {each: at for each, at in self._recorded.items() if at > since}
                self._recorded = recent | self._actions.do_outside(_record_reads, new)


def _record_reads(act: Act, reads: list[tuple[str, int]]) -> dict[tuple[str, int], datetime]:
    """Returns when each was recorded, which another node may have done already."""
    entries = act.db.select(AuditEntry, _READS, since=act.now - READ_EVERY, now=act.now)
    known, recorded = {(entry.actor, entry.channel): entry.at for entry in entries}, {}
    for admin, channel_id in reads:
        channel = act.db.one(Channel, id=channel_id)
        # An entry from before the channel was made is about another of the same name.
        if (at := known.get((admin, channel.name))) is None or at < channel.created_at:
            audit(act, admin, "channel.read", channel=channel.name)
            at = act.now
        recorded[admin, channel_id] = at
    return recorded
