"""Refuses a connection pooler that does not give each connection a PostgreSQL session of its own.

Advisory locks, `LISTEN` and prepared statements belong to a session. PgBouncer in transaction or statement mode lends
its sessions to one client after another, so locks would be taken and lost at random.

Asking one connection for its session twice proves nothing, since an idle pool hands out the same one every time. But
then it also hands that session to a second connection, and a pool that rotates its sessions changes the first one's.
So two connections are asked in turn, and each must have one session that the other never gets.
"""

from collections.abc import Sequence
from typing import Any

import sqlalchemy as sa

from orchestra.core.errors import Unavailable

# Which of the two connections is asked each time. Each is asked twice in a row, or a pool of two sessions that rotates
# would pass.
TURNS = (0, 0, 1, 1, 0, 1) * 3
SESSION_SQL = "SELECT pg_backend_pid()"


def require_session_pooling(url: sa.URL, parameters: dict[str, Any]) -> None:
    """Raises `Unavailable` if the database cannot be reached, or is behind a pooler that shares sessions."""
    import psycopg

    # Statement mode refuses transactions, and a prepared statement would stay behind in a shared session.
    options: dict[str, Any] = {**parameters, "autocommit": True, "prepare_threshold": None}
    try:
        with psycopg.connect(**options) as first:
            # A pooler makes up the process id that it greets a client with, so this is PostgreSQL itself.
            if first.execute(SESSION_SQL).fetchone() == (first.info.backend_pid,):
                return
            with psycopg.connect(**options) as second:
                require_own_sessions(url, [(first, second)[turn].execute(SESSION_SQL).fetchone() for turn in TURNS])
    except psycopg.Error as error:
        raise Unavailable(f"cannot open the database {url}: {error}") from None


def require_own_sessions(url: sa.URL, sessions: Sequence[object]) -> None:
    """Raises `Unavailable` unless the answers to `SESSION_SQL`, in the order of `TURNS`, show two separate sessions."""
    if not len(set(sessions)) == len(set(zip(TURNS, sessions, strict=True))) == 2:
        raise Unavailable(
            f"the database {url} is behind PgBouncer, or another pooler, in transaction or statement mode. Orchestra "
            "needs a session for each connection. Set pool_mode = session for this database, or point "
            "ORCHESTRA_DATABASE_URL at PostgreSQL itself"
        )
