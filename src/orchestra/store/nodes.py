"""Provides the locks and notifications that let several servers (nodes) share one PostgreSQL database.

There is no table of nodes. A node is present while it holds an advisory lock on its id, and PostgreSQL releases that
lock when the node's session ends.
"""

import hmac
import json
import secrets
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Any

import sqlalchemy as sa
from filelock import FileLock, Timeout

from orchestra.core.errors import Unavailable
from orchestra.core.notify_chunks import split_into_chunks
from orchestra.store.engine import SERVER_LOCK, SERVER_LOCK_FILE
from orchestra.store.prepared import Prepared
from orchestra.store.rows import Reader, Transaction
from orchestra.store.vault import KEY_FILE, Vault

TIMERS_LOCK = 0x6F726368_03
_ADMISSION_LOCK = 0x6F726368_04
# The classes of advisory locks: one for nodes' ids, and one for the fingerprints ("marks") of secret keys.
NODE_LOCKS = 0x6F726301
KEY_LOCKS = 0x6F726302
# On SQLite, the running server writes its key's fingerprint to this file, in place of taking a lock.
_MARK_FILE = "server.key-mark"

# This is the first version with `idle_session_timeout`, which releases the locks of a frozen node.
_OLDEST_POSTGRESQL = 14

# The NOTIFY channel that every node listens on. Each node also has one of its own.
EVERYONE = "orchestra"
# The `application_name` of a node's sessions is this prefix followed by the node's id.
SESSION_PREFIX = "orchestra node "

# These timeouts keep a node from waiting for ever on a database machine that has vanished.
CLIENT_TIMEOUTS = {
    "connect_timeout": 10,
    "keepalives_idle": 10,
    "keepalives_interval": 5,
    "keepalives_count": 4,
    "tcp_user_timeout": 30_000,
}
# These keep PostgreSQL from waiting for ever on a frozen or vanished node. They matter when it is the only node, since
# other nodes end its transactions much sooner.
SESSION_TIMEOUTS = (
    "SET idle_in_transaction_session_timeout = '60s'; "
    "SET tcp_keepalives_idle = 30; SET tcp_keepalives_interval = 10; SET tcp_keepalives_count = 3"
)


def held_locks_sql(locks: int, column: str = "objid::bigint") -> str:
    """Returns SQL that selects the keys, or another column, of the advisory locks that are held in one class."""
    return (
        f"SELECT {column} FROM pg_locks WHERE locktype = 'advisory' AND classid = {locks} AND objsubid = 2 "
        "AND granted AND database = (SELECT oid FROM pg_database WHERE datname = current_database())"
    )


def new_id() -> int:
    return 1 + secrets.randbelow(2**31 - 1)


def channel_of(node: int) -> str:
    return f"{EVERYONE}_{node}"


def key_fingerprint(vault: Vault) -> int:
    """Returns a fingerprint of the secret key that fits in the 31 bits of an advisory lock's key."""
    return int.from_bytes(hmac.digest(vault.secret.encode(), b"node", "sha256")[:4]) >> 1


@contextmanager
def hold_server_locks(data: Path, engine: sa.Engine, vault: Vault) -> Iterator[None]:
    """Holds a running server's locks, or refuses a server that cannot work beside those that are already running."""
    with ExitStack() as held:
        try:
            held.enter_context(FileLock(data / SERVER_LOCK_FILE, timeout=2))
        except Timeout:
            raise Unavailable(f"another server is already running on the data folder {data}") from None
        if engine.name == "postgresql":
            connection = held.enter_context(engine.connect())
            held.callback(connection.invalidate)
            _admit(connection, key_fingerprint(vault))
        else:
            held.callback((data / _MARK_FILE).unlink, missing_ok=True)
            # A full disk must not keep a server from starting.
            with suppress(OSError):
                (data / _MARK_FILE).write_text(str(key_fingerprint(vault)))
        yield


def require_key_of_running_servers(data: Path, engine: sa.Engine, vault: Vault) -> None:
    """Refuses a secret key that differs from a running server's, which could not decrypt what that key encrypts."""
    if engine.name == "postgresql":
        with engine.connect() as connection:
            _require_same_key(connection, key_fingerprint(vault))
        return
    try:
        if (data / _MARK_FILE).read_text() not in ("", str(key_fingerprint(vault))):
            # A killed server leaves the file behind, so only the lock shows whether one is still running.
            with FileLock(data / SERVER_LOCK_FILE, timeout=0):
                return
    except Timeout:
        raise _another_key(f"the data folder {data}") from None
    except FileNotFoundError:
        return


def present_nodes(db: Reader) -> set[int]:
    """Returns the ids of the nodes that are present now, regardless of the snapshot. On SQLite there are none."""
    is_shared = db.connection.dialect.name == "postgresql"
    return set(db.connection.scalars(sa.text(held_locks_sql(NODE_LOCKS)))) if is_shared else set()


def name_sessions(engine: sa.Engine, node: int) -> None:
    """Gives the engine's future connections the node's name and timeouts, and drops those already in the pool.

    The name lets other nodes find this one's transactions if it freezes.
    """

    @sa.event.listens_for(engine, "do_connect")
    def name(_: object, __: object, ___: object, parameters: dict[str, Any]) -> None:
        parameters.update(CLIENT_TIMEOUTS | parameters, application_name=f"{SESSION_PREFIX}{node}")

    @sa.event.listens_for(engine, "connect")
    def bound(connection: Any, _: object) -> None:
        connection.execute(SESSION_TIMEOUTS)
        connection.commit()

    engine.dispose()


def notify_everyone(db: Transaction, payloads: Iterable[str]) -> None:
    """Sends payloads to every node. They arrive together and in order, and only if the transaction commits."""
    cursor = db.connection.connection.cursor()
    for payload in payloads:
        _notify(db.connection.dialect).run(cursor, [payload])


def relay(db: Transaction, node: int, notifications: Iterable[tuple[str, int | None, object]]) -> None:
    """Passes a commit's notifications to the other nodes, as part of that commit."""
    notify_everyone(db, notice_of(node, notifications))


def notice_of(node: int, notifications: Iterable[tuple[str, int | None, object]]) -> list[str]:
    """Returns the payloads that announce commits. Even with no notifications, they tell idle loops to look again."""
    return split_into_chunks(node, json.dumps([(topic, detail) for topic, detail, _ in notifications]))


def _admit(connection: sa.Connection, mark: int) -> None:
    url = connection.engine.url
    if (version := connection.dialect.server_version_info) and int(version[0]) < _OLDEST_POSTGRESQL:
        raise Unavailable(
            f"the database {url} runs PostgreSQL {'.'.join(map(str, version))}, "
            f"and a server needs {_OLDEST_POSTGRESQL} or later"
        )
    with connection.begin():
        connection.execute(sa.select(sa.func.pg_advisory_xact_lock(_ADMISSION_LOCK)))
        if not connection.scalar(sa.select(sa.func.pg_try_advisory_lock_shared(SERVER_LOCK))):
            raise Unavailable(f"a command, or a server of an earlier release, has the database {url} to itself")
        _require_same_key(connection, mark)
        connection.execute(sa.text(f"SELECT pg_advisory_lock_shared({KEY_LOCKS}, {mark})"))


def _require_same_key(connection: sa.Connection, mark: int) -> None:
    if set(connection.scalars(sa.text(held_locks_sql(KEY_LOCKS)))) - {mark}:
        raise _another_key(f"the database {connection.engine.url}")


def _another_key(place: str) -> Unavailable:
    return Unavailable(
        f"a server on {place} has a different secret key. Give every node and command the same ORCHESTRA_SECRET_KEY. "
        f"A server that has none set reads {KEY_FILE} in its data folder; if that is lost, "
        f"`tar -xOf BACKUP {KEY_FILE}` prints it"
    )


@cache
def _notify(dialect: sa.Dialect) -> Prepared:
    notify = sa.func.pg_notify(EVERYONE, sa.bindparam("payload", type_=sa.Text))
    return Prepared(sa.select(notify), dialect, ["payload"])
