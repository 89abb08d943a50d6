"""Connects to SQLite or PostgreSQL, and brings the schema up to date."""

import json
import re
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import sqlalchemy as sa
from filelock import FileLock, Timeout
from pydantic_core import to_json

from orchestra.bundled import MIGRATIONS
from orchestra.core.errors import Invalid, Unavailable
from orchestra.store.poolers import require_session_pooling
from orchestra.store.prepared import command
from orchestra.store.sqlite_files import DATABASE_FILE as DATABASE_FILE
from orchestra.store.sqlite_files import DURABLE, copy_before_upgrade
from orchestra.store.stale_connections import replace_stale_connections

if TYPE_CHECKING:
    from alembic.config import Config

# This file exists while a restore replaces the data folder's contents, when the database and the key may not match.
UNFINISHED_RESTORE = "unfinished-restore"
_MIGRATION_LOCK = 0x6F726368_01
# A running server locks this file in its data folder, and on PostgreSQL also holds this advisory lock, in shared mode.
# A command that needs the database to itself takes it exclusively, and so does a server of an earlier release.
SERVER_LOCK_FILE = "server.lock"
SERVER_LOCK = 0x6F726368_02
_DECODER = json.JSONDecoder()


def open_data(data: Path, url: str | None, *, copy_first: bool = True, is_alone: bool = False) -> sa.Engine:
    """Opens the database, after creating it and the data folder or upgrading its schema, as needed.

    With `copy_first`, a SQLite database is backed up before an upgrade. `is_alone` skips the check for running servers,
    for a caller that has already locked them out.
    """
    with migration_lock(data):
        require_restored(data)
        engine = connect(data, url)
        try:
            with for_writing(engine).begin() as connection:
                lock_schema(connection)
                if (revision := known_revision(connection)) != revisions()[-1]:
                    if revision and not is_alone:
                        _require_no_earlier_server(data, connection)
                    if revision and copy_first and not url:
                        copy_before_upgrade(data, revision)
                    upgrade(connection)
        except sa.exc.DBAPIError as error:
            engine.dispose()
            raise Unavailable(f"cannot open the database {engine.url}: {error.orig}") from None
        except Unavailable:
            engine.dispose()
            raise
    return engine


def connect(data: Path, url: str | None) -> sa.Engine:
    """Returns an engine for the database, without checking or upgrading its schema."""
    with _using(data):
        engine = _postgres(url) if url else _sqlite(data / DATABASE_FILE)
    if url:
        require_session_pooling(engine.url, driver_parameters(engine))
    return engine


@contextmanager
def migration_lock(data: Path) -> Iterator[None]:
    """Holds the lock that keeps other commands from opening the data folder, and creates the folder if needed."""
    with ExitStack() as held:
        with _using(data):
            data.mkdir(mode=0o700, parents=True, exist_ok=True)
            held.enter_context(FileLock(data / "migration.lock"))
        yield


def require_restored(data: Path) -> None:
    if (data / UNFINISHED_RESTORE).exists():
        raise Unavailable(f"a restore into {data} was cut short; run `orchestra restore` again")


@contextmanager
def lock_out_servers(data: Path, postgresql: sa.Engine | None) -> Iterator[None]:
    """Locks servers out of the data folder and the database, or raises `Unavailable` if one is running."""
    with ExitStack() as held:
        try:
            with _using(data):
                data.mkdir(mode=0o700, parents=True, exist_ok=True)
            held.enter_context(FileLock(data / SERVER_LOCK_FILE, timeout=0))
        except Timeout:
            raise Unavailable(f"a server or a restore is running on the data folder {data}; stop it first") from None
        if postgresql:
            connection = held.enter_context(postgresql.connect().execution_options(isolation_level="AUTOCOMMIT"))
            held.callback(connection.invalidate)
            if not connection.scalar(sa.select(sa.func.pg_try_advisory_lock(SERVER_LOCK))):
                raise Unavailable(f"a server is running on the database {postgresql.url}; stop every node first")
        yield


def driver_parameters(engine: sa.Engine) -> dict[str, Any]:
    """Returns the driver's parameters for a connection to PostgreSQL outside the pool.

    They include the passwords, which the engine's URL may lack.
    """
    passwords = engine.get_execution_options().get("passwords", {})
    return {**engine.dialect.create_connect_args(engine.url)[1], **passwords}


def for_writing(engine: sa.Engine) -> sa.Engine:
    return engine.execution_options(writing=True)


def for_reading(engine: sa.Engine) -> sa.Engine:
    """Returns an engine whose transactions each see one snapshot, so a cursor matches the rows that it came with."""
    return engine if engine.name == "sqlite" else engine.execution_options(isolation_level="REPEATABLE READ")


def migration_config(connection: sa.Connection) -> "Config":
    from alembic.config import Config

    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", str(MIGRATIONS).replace("%", "%%"))
    return config


def revisions() -> list[str]:
    """Lists the schema's revisions, oldest first, from the names of the migration files."""
    return sorted(path.name.partition("_")[0] for path in MIGRATIONS.glob("versions/*.py"))


def revision_of(connection: sa.Connection) -> str | None:
    """Returns the database's schema revision, or None if the database is empty."""
    is_new = not sa.inspect(connection).has_table("alembic_version")
    return None if is_new else connection.scalar(sa.text("SELECT version_num FROM alembic_version"))


def known_revision(connection: sa.Connection) -> str | None:
    """Returns the database's schema revision, and refuses a database from a newer release or another program."""
    if (revision := revision_of(connection)) is not None and revision not in revisions():
        # Other programs use Alembic too, but their revisions are seldom plain numbers.
        if not re.fullmatch(r"\d{4}", revision):
            raise Unavailable(f"the database {connection.engine.url} is another program's; give Orchestra an empty one")
        raise Unavailable(
            f"the database {connection.engine.url} is from a newer release of Orchestra: it is at revision {revision}, "
            f"and this release knows up to {revisions()[-1]}. Run that release, or restore an older backup"
        )
    return revision


def lock_schema(connection: sa.Connection) -> None:
    """Keeps other processes from migrating the schema until this transaction commits.

    SQLite needs no extra lock, because a write transaction locks the whole database.
    """
    if connection.dialect.name == "postgresql":
        connection.execute(sa.select(sa.func.pg_advisory_xact_lock(_MIGRATION_LOCK)))


def upgrade(connection: sa.Connection, revision: str = "head") -> None:
    """Migrates the schema to a revision. Alembic is imported here, so that it is loaded only when it is needed."""
    from alembic import command

    if connection.dialect.name == "postgresql" and revision_of(connection) is None:
        _require_unicode(connection)
    command.upgrade(migration_config(connection), revision)


def _require_no_earlier_server(data: Path, connection: sa.Connection) -> None:
    """Refuses an upgrade while a server of an earlier release runs, since it would keep writing old-style rows.

    Nodes that hold the server lock in shared mode may keep running, because they are upgraded one at a time.
    """
    if connection.dialect.name == "postgresql":
        if connection.scalar(sa.select(sa.func.pg_try_advisory_xact_lock_shared(SERVER_LOCK))):
            return
    else:
        with suppress(Timeout), FileLock(data / SERVER_LOCK_FILE, timeout=2):
            return
    raise Unavailable(
        f"the database {connection.engine.url} needs an upgrade, but a server or command of an earlier release is "
        "using it. Stop that first; nothing has changed"
    )


def _require_unicode(postgresql: sa.Connection) -> None:
    """Refuses a database that is not in UTF-8. A cluster created in the C locale gives its databases SQL_ASCII."""
    if (encoding := postgresql.scalar(sa.text("SHOW server_encoding"))) != "UTF8":
        raise Unavailable(
            f"the database {postgresql.engine.url} has the encoding {encoding}, and Orchestra needs UTF8. "
            "Make one with `createdb --encoding UTF8 --template template0 NAME`"
        )


@contextmanager
def _using(data: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise Unavailable(f"cannot use {data} as the data folder: {error.strerror}") from None


def _json_text(value: object) -> str:
    return to_json(value).decode()


def _sqlite(path: Path) -> sa.Engine:
    # SQLite gives its other files the permissions of this one.
    if not path.exists():
        path.touch(mode=0o600)
    engine = sa.create_engine(
        sa.URL.create("sqlite", database=str(path)),
        connect_args={"timeout": 30, "isolation_level": None, "cached_statements": 1000},
        json_serializer=_json_text,
        json_deserializer=lambda text: _DECODER.raw_decode(text)[0],
        hide_parameters=True,
    )

    @sa.event.listens_for(engine, "connect")
    def configure(connection: Any, _: object) -> None:
        connection.executescript(f"{DURABLE}; PRAGMA journal_mode=WAL; PRAGMA foreign_keys=ON")
        # Redacted text must not stay in the file's free pages.
        connection.execute("PRAGMA secure_delete=ON")

    @sa.event.listens_for(engine, "begin")
    def begin(connection: sa.Connection) -> None:
        # Writers take the lock up front. If a read transaction needed it later, SQLite would fail it without waiting.
        command(connection, "BEGIN IMMEDIATE" if connection.get_execution_options().get("writing") else "BEGIN")

    return engine


def _postgres(url: str) -> sa.Engine:
    try:
        address = sa.make_url(url)
    except (sa.exc.ArgumentError, ValueError):
        address = None
    if address is None or address.get_backend_name() not in ("postgresql", "postgres"):
        raise Invalid("ORCHESTRA_DATABASE_URL must look like postgresql://USER:PASSWORD@HOST/NAME; unset, it is SQLite")
    if "@" in (address.host or ""):
        # The rest of the password would be parsed as the host's name, which error messages quote.
        raise Invalid("in the password of ORCHESTRA_DATABASE_URL, write each @ as %40")
    # Error messages quote the URL, and SQLAlchemy hides only the password before the `@`, not one in the query string.
    passwords = {name: value for name, value in address.query.items() if name.endswith("password")}
    try:
        engine = sa.create_engine(
            address.set(drivername="postgresql+psycopg").difference_update_query(passwords),
            connect_args=passwords,
            execution_options={"passwords": passwords},
            pool_size=10,
            # The connection that was used last has its statements prepared, and needs no ping.
            pool_use_lifo=True,
            json_serializer=_json_text,
            hide_parameters=True,
            client_encoding="utf8",
        )
    except ImportError:
        raise Unavailable("PostgreSQL needs the extra `postgres`: in the checkout, pip install '.[postgres]'") from None
    replace_stale_connections(engine)
    return engine
