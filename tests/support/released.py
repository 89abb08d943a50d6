"""Databases as the code of their revision wrote them. Each has rows in every table of its time."""

import gzip
import sqlite3
from contextlib import closing
from datetime import UTC, datetime
from pathlib import Path
from tempfile import TemporaryDirectory

import sqlalchemy as sa

from orchestra.backups.copy_rows import connected
from orchestra.store import engine as engines
from orchestra.store import search
from orchestra.store.rows import Transaction

KEY = "a test's secret"
_STORED = Path(__file__).parent.parent / "released"


def connected_to(settings):
    """Without an upgrade."""
    return connected(settings.data, settings.database_url and settings.database_url.get_secret_value())


def store_released(settings, revision="0008", variant=""):
    settings.data.mkdir(exist_ok=True)
    if not settings.database_url:
        packed = (_STORED / f"database-{revision}{variant}.db.gz").read_bytes()
        (settings.data / engines.DATABASE_FILE).write_bytes(gzip.decompress(packed))
        return
    with TemporaryDirectory() as folder:
        in_sqlite = settings.model_copy(update={"data": Path(folder), "database_url": None})
        store_released(in_sqlite, revision, variant)
        stored = rows_of(in_sqlite)
        with closing(sqlite3.connect(in_sqlite.data / engines.DATABASE_FILE)) as connection:
            counters = dict(connection.execute("SELECT name, seq FROM sqlite_sequence"))
    with connected_to(settings) as engine, engine.begin() as connection:
        engines.upgrade(connection, revision)
        for table in _tables(connection):
            connection.execute(table.delete())
            if not stored[table.name]:
                continue
            connection.execute(table.insert(), stored[table.name])
            if table.autoincrement_column is not None and table.autoincrement_column.name == "id":
                last = counters.get(table.name) or max(row["id"] for row in stored[table.name])
                connection.execute(sa.select(sa.func.setval(f"{table.name}_id_seq", last)))
        search.index_all(Transaction(connection))


def rows_of(settings):
    """By table, in a form that is the same on both engines. It asks the database, not today's models."""
    with connected_to(settings) as engine, engine.connect() as connection:
        found = {table.name: connection.execute(table.select()).mappings().all() for table in _tables(connection)}
    return {
        name: sorted(({column: _plain(value) for column, value in row.items()} for row in rows), key=_by_key)
        for name, rows in found.items()
    }


def lost_rows(before, after):
    """By table: those that are gone or changed. New tables, columns and rows do not count."""
    lost = {
        name: [row for row in rows if not any(row.items() <= other.items() for other in after.get(name, ()))]
        for name, rows in before.items()
    }
    return {name: rows for name, rows in lost.items() if rows}


def _tables(connection):
    schema = sa.MetaData()
    schema.reflect(connection, only=lambda name, _: not name.startswith(("alembic_", "message_index")))
    for column in (column for table in schema.sorted_tables for column in table.c):
        if isinstance(column.type, sa.JSON):
            column.type.none_as_null = True
    return schema.sorted_tables


def _plain(value):
    return value.replace(tzinfo=value.tzinfo or UTC).astimezone(UTC) if isinstance(value, datetime) else value


def _by_key(row):
    return repr(sorted(row.items()))
