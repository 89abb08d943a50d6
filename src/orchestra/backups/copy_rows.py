"""Copies every row from one engine to the other, in constant memory.

Values go as the drivers give them, with no model between. So JSON and times arrive as they were stored, and a database
of an older revision can be copied too.
"""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from datetime import UTC, date, datetime
from itertools import chain
from pathlib import Path
from typing import Any

import sqlalchemy as sa

from orchestra.core.errors import Invalid, Unavailable
from orchestra.store import engine as engines
from orchestra.store import search
from orchestra.store.rows import Transaction
from orchestra.store.sqlite_files import DATABASE_FILE, snapshot
from orchestra.store.tables import Table

# The most data in one COPY statement, because the driver buffers whatever PostgreSQL has not read yet.
_COPY_BYTES = 8 * 1024 * 1024


@contextmanager
def connected(data: Path, url: str | None) -> Iterator[sa.Engine]:
    engine = engines.connect(data, url)
    try:
        yield engine
    finally:
        engine.dispose()


def require_installation(data: Path, url: str | None) -> None:
    """Refuses a half-restored data folder, and a mistyped one, in which connecting would create a database."""
    engines.require_restored(data)
    if not url and not (data / DATABASE_FILE).exists():
        raise Invalid(f"there is no database in {data}; give --data, or set ORCHESTRA_DATABASE_URL")


def name_of(data: Path, engine: sa.Engine | None) -> str:
    """Describes an installation for the operator, who may have omitted a setting and be working on another one."""
    return f"{engine.url} with the data folder {data}" if engine and engine.name == "postgresql" else str(data)


def dump(engine: sa.Engine, folder: Path) -> str | None:
    """Writes a snapshot of the database into the folder, as SQLite. Returns its revision, or None if it is empty."""
    if engine.name == "sqlite":
        snapshot(Path(engine.url.database or ""), folder / DATABASE_FILE)
        with connected(folder, None) as copy, copy.connect() as connection:
            return engines.revision_of(connection)
    with engines.for_reading(engine).begin() as source:
        if revision := engines.known_revision(source):
            with connected(folder, None) as copy, engines.for_writing(copy).begin() as target:
                engines.upgrade(target, revision)
                _to_sqlite(source, target)
        return revision


def to_postgresql(source: sa.Connection, target: sa.Connection) -> dict[str, int]:
    """Replaces all of a PostgreSQL database with a SQLite one, in the target's transaction. Returns the row counts."""
    engines.lock_schema(target)
    engines.known_revision(target)
    engines.upgrade(target)
    tables, quote = Table.metadata.sorted_tables, target.dialect.identifier_preparer.quote
    # SQLite's timestamps are in UTC, but carry no time zone.
    target.exec_driver_sql("SET LOCAL TIME ZONE 'UTC'")
    target.exec_driver_sql(f"TRUNCATE {', '.join(quote(table.name) for table in tables)}")
    counters = {row.name: row.seq for row in source.exec_driver_sql("SELECT name, seq FROM sqlite_sequence")}
    for table in tables:
        with _naming(table, target), closing(source.connection.cursor()) as cursor:
            cursor.execute(str(_in_order(table, table.c).compile(source)))
            _copy_in(target, table, iter(cursor.fetchone, None))
        if sequence := _sequence_of(target, table):
            last = max(counters.get(table.name, 0), source.scalar(sa.select(sa.func.max(table.c.id))) or 0)
            # Unlike `setval`, this is undone if the transaction fails.
            target.exec_driver_sql(f"ALTER SEQUENCE {sequence} RESTART WITH {last + 1}")
    search.rebuild(Transaction(target))
    counts = _verified(source, target, tables)
    _require_equal("the search index", counts["messages"], search.size(Transaction(target)))
    # With no statistics, the first queries would scan whole tables.
    target.exec_driver_sql(f"ANALYZE message_index, {', '.join(quote(table.name) for table in tables)}")
    return counts


def _to_sqlite(source: sa.Connection, target: sa.Connection) -> None:
    """Copies every table from PostgreSQL to SQLite.

    The search index stays empty. Filling it takes longer than all the rest, and a restore does that.
    """
    schema = sa.MetaData()
    schema.reflect(target, only=lambda name, _: name != "alembic_version" and search.is_modelled(name, "table", None))
    for table in schema.sorted_tables:
        columns = [sa.cast(each, sa.Text) if isinstance(each.type, sa.JSON) else each for each in table.c]
        target.execute(table.delete())
        with (
            _naming(table, source),
            _psycopg_cursor(source) as reading,
            closing(reading.stream(str(_in_order(table, columns).compile(source)))) as found,
            closing(target.connection.cursor()) as writing,
        ):
            rows: Any = (tuple(map(_for_sqlite, row)) for row in found)
            writing.executemany(str(table.insert().compile(target)), rows)
        if sequence := _sequence_of(source, table):
            _count_from(target, table.name, source.scalar(sa.select(sa.func.pg_sequence_last_value(sequence))) or 0)
    _verified(source, target, schema.sorted_tables)


def _count_from(sqlite: sa.Connection, table: str, last: int) -> None:
    """Sets a SQLite table's AUTOINCREMENT counter. Only tables that must never reuse an id have one."""
    schema = sqlite.exec_driver_sql("SELECT sql FROM sqlite_master WHERE name = ?", (table,)).scalar_one()
    if "AUTOINCREMENT" in schema:
        sqlite.exec_driver_sql("DELETE FROM sqlite_sequence WHERE name = ?", (table,))
        sqlite.exec_driver_sql("INSERT INTO sqlite_sequence (name, seq) VALUES (?, ?)", (table, last))


def _in_order(table: sa.Table, columns: Iterable[sa.ColumnElement[Any]]) -> sa.Select[Any]:
    """Selects a table's rows in key order, so that a channel comes after the channel that it refers to."""
    return sa.select(*columns).order_by(*table.primary_key)


def _for_sqlite(value: object) -> object:
    if isinstance(value, datetime):
        return value.astimezone(UTC).replace(tzinfo=None).isoformat(" ", "microseconds")
    return value.isoformat() if isinstance(value, date) else value


def _copy_in(target: sa.Connection, table: sa.Table, rows: Iterator[Sequence[object]]) -> None:
    quote = target.dialect.identifier_preparer.quote
    statement = f"COPY {quote(table.name)} ({', '.join(quote(column.name) for column in table.c)}) FROM STDIN"
    for first in rows:
        locked = _COPY_BYTES
        with _psycopg_cursor(target) as cursor, cursor.copy(statement) as copy:
            for row in chain([first], rows):
                copy.write_row(row)
                if (locked := locked - sum(len(each) if isinstance(each, str | bytes) else 8 for each in row)) < 0:
                    break


def _psycopg_cursor(connection: sa.Connection) -> Any:
    return connection.connection.cursor()


def _sequence_of(postgresql: sa.Connection, table: sa.Table) -> str | None:
    asked = sa.select(sa.func.pg_get_serial_sequence(table.name, "id"))
    return postgresql.scalar(asked) if "id" in table.c else None


def _verified(source: sa.Connection, target: sa.Connection, tables: Iterable[sa.Table]) -> dict[str, int]:
    counts = {}
    for table in tables:
        counting = sa.select(sa.func.count()).select_from(table)
        counts[table.name] = source.execute(counting).scalar_one()
        _require_equal(f"the table {table.name}", counts[table.name], target.execute(counting).scalar_one())
    return counts


def _require_equal(what: str, expected: int, found: int) -> None:
    if found != expected:
        raise Unavailable(f"the copy of {what} has {found:,} rows, and should have {expected:,}")


@contextmanager
def _naming(table: sa.Table, postgresql: sa.Connection) -> Iterator[None]:
    try:
        yield
    except postgresql.dialect.loaded_dbapi.Error as error:
        # Keep only the error's first line, because further lines may quote the row.
        raise Unavailable(f"cannot copy the table {table.name}: {str(error).partition(chr(10))[0]}") from None
