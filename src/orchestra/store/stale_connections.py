"""Keeps the pool from handing out a connection to PostgreSQL that has been lost, without a ping for each use."""

import selectors
import time
from typing import Any

import sqlalchemy as sa

# A connection that a network has dropped gives no sign, so one that has been idle for longer is always pinged.
TRUSTED_S = 1.0


def replace_stale_connections(engine: sa.Engine) -> None:
    @sa.event.listens_for(engine, "checkin")
    def note_use(_: object, entry: Any) -> None:
        entry.info["used_at"] = time.monotonic()

    @sa.event.listens_for(engine, "checkout")
    def check(connection: Any, entry: Any, _: object) -> None:
        if (used_at := entry.info.get("used_at")) is None:
            return
        try:
            if time.monotonic() - used_at > TRUSTED_S or _has_spoken(connection):
                engine.dialect.do_ping(connection)
        except engine.dialect.loaded_dbapi.Error as error:
            # The pool then replaces all its connections, and tries again.
            raise sa.exc.InvalidatePoolError from error


def _has_spoken(connection: Any) -> bool:
    """Whether the server has sent an idle connection anything, which it does when it ends one."""
    with selectors.PollSelector() as selector:
        selector.register(connection.fileno(), selectors.EVENT_READ)
        return bool(selector.select(0))
