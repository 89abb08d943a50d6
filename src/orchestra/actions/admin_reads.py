"""Writes to the audit log when admins read channels that they are not in."""

import threading
from collections.abc import Callable
from datetime import datetime, timedelta

from orchestra.store.database import Database
from orchestra.store.rows import Transaction
from orchestra.store.tables import AuditEntry, Channel

READ_EVERY = timedelta(hours=1)


class AdminReadRecorder:
    """Records one audit entry an hour for each admin and channel, however many requests the admin makes.

    Every access check reports to it through the database, so no route can forget to. The read does not return until the
    entry is committed. Each node counts its own hour, so several may record the same visit.
    """

    def __init__(self, clock: Callable[[], datetime]) -> None:
        self._clock = clock
        self._lock = threading.Lock()
        self._recorded: dict[tuple[str, int], datetime] = {}

    def __call__(self, database: Database, reads: set[tuple[str, int]]) -> None:
        with self._lock:
            now = self._clock()
            since = now - READ_EVERY
            if new := sorted(each for each in reads if self._recorded.get(each, since) <= since):
                database.write(lambda db: _record_reads(db, now, new)).result()
                recent = {each: at for each, at in self._recorded.items() if at > since}
                self._recorded = recent | dict.fromkeys(new, now)


def _record_reads(db: Transaction, now: datetime, reads: list[tuple[str, int]]) -> None:
    for admin, channel_id in reads:
        channel = db.one(Channel, id=channel_id).name
        db.insert(AuditEntry, at=now, actor=admin, what="channel.read", channel=channel, subject=None, detail={})
