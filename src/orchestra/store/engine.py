"""Connects to SQLite or PostgreSQL, and brings the schema up to date."""

import json
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import sqlalchemy as sa
from filelock import FileLock, Timeout

from orchestra.bundled import MIGRATIONS
from orchestra.core.errors import Invalid, Unavailable

if TYPE_CHECKING:
    from alembic.config import Config

DATABASE_FILE = "orchestra.db"
_MIGRATION_LOCK = 0x6F726368_01
_SERVER_LOCK = 0x6F726368_02
_COMPACT_JSON = partial(json.dumps, separators=(",", ":"), ensure_ascii=False)


def open_data(data: Path, url: str | None) -> sa.Engine:
    """Creates the data folder and the database, or upgrades it, as needed."""
    try:
        data.mkdir(mode=0o700, parents=True, exist_ok=True)
        engine = _postgres(url) if url else _sqlite(data / DATABASE_FILE)
    except OSError as error:
        raise Unavailable(f"cannot use {data} as the data folder: {error.strerror}") from None
    try:
        with FileLock(data / "migration.lock"):
            _migrate(engine)
    except sa.exc.DBAPIError as error:
        engine.dispose()
        raise Unavailable(f"cannot open the database {engine.url}: {error.orig}") from None
    except Unavailable:
        engine.dispose()
        raise
    return engine


@contextmanager
def only_server(data: Path, engine: sa.Engine) -> Iterator[None]:
    """A second server would take the first one's hosts for silent, and retire their work."""
    with ExitStack() as held:
        try:
            held.enter_context(FileLock(data / "server.lock", timeout=2))
        except Timeout:
            raise Unavailable(f"another server is already running on the data folder {data}") from None
        if engine.name == "postgresql":
            connection = held.enter_context(engine.connect().execution_options(isolation_level="AUTOCOMMIT"))
            held.callback(connection.invalidate)
            if not connection.scalar(sa.select(sa.func.pg_try_advisory_lock(_SERVER_LOCK))):
                raise Unavailable(f"another server is already running on the database {engine.url}")
        yield


def for_writing(engine: sa.Engine) -> sa.Engine:
    return engine.execution_options(writing=True)


def for_reading(engine: sa.Engine) -> sa.Engine:
    """A read sees one snapshot, so a cursor always matches the rows that it came with."""
    return engine if engine.name == "sqlite" else engine.execution_options(isolation_level="REPEATABLE READ")


def migration_config(connection: sa.Connection) -> "Config":
    from alembic.config import Config

    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", str(MIGRATIONS).replace("%", "%%"))
    return config


def _migrate(engine: sa.Engine) -> None:
    """Alembic is loaded only if there is something to do. A migration's file is named after its revision."""
    known = sorted(path.name.partition("_")[0] for path in MIGRATIONS.glob("versions/*.py"))
    with for_writing(engine).begin() as connection:
        if engine.name == "postgresql":
            connection.execute(sa.select(sa.func.pg_advisory_xact_lock(_MIGRATION_LOCK)))
        is_new = not sa.inspect(connection).has_table("alembic_version")
        revision = None if is_new else connection.scalar(sa.text("SELECT version_num FROM alembic_version"))
        if revision not in (None, *known):
            raise Unavailable(f"the database {engine.url} is from a newer release of Orchestra (revision {revision})")
        if revision != known[-1]:
            from alembic import command

            command.upgrade(migration_config(connection), "head")


def _sqlite(path: Path) -> sa.Engine:
    # SQLite gives its other files the permissions of this one.
    if not path.exists():
        path.touch(mode=0o600)
    engine = sa.create_engine(
        sa.URL.create("sqlite", database=str(path)),
        connect_args={"timeout": 30, "isolation_level": None},
        json_serializer=_COMPACT_JSON,
        hide_parameters=True,
    )

    @sa.event.listens_for(engine, "connect")
    def configure(connection: Any, _: object) -> None:
        connection.executescript("PRAGMA journal_mode=WAL; PRAGMA synchronous=FULL; PRAGMA foreign_keys=ON")
        # Redacted text must not stay in the file's free pages.
        connection.execute("PRAGMA secure_delete=ON")

    @sa.event.listens_for(engine, "begin")
    def begin(connection: sa.Connection) -> None:
        # A writer that began as a reader could not wait for the lock: SQLite would fail it at once.
        connection.exec_driver_sql("BEGIN IMMEDIATE" if connection.get_execution_options().get("writing") else "BEGIN")

    return engine


def _postgres(url: str) -> sa.Engine:
    try:
        address = sa.make_url(url)
    except (sa.exc.ArgumentError, ValueError):
        address = None
    if address is None or address.get_backend_name() not in ("postgresql", "postgres"):
        raise Invalid("ORCHESTRA_DATABASE_URL must look like postgresql://USER:PASSWORD@HOST/NAME; unset, it is SQLite")
    try:
        return sa.create_engine(
            address.set(drivername="postgresql+psycopg"),
            pool_size=10,
            pool_pre_ping=True,
            json_serializer=_COMPACT_JSON,
            hide_parameters=True,
        )
    except ImportError:
        raise Unavailable("PostgreSQL needs the extra `postgres`: in the checkout, pip install '.[postgres]'") from None
