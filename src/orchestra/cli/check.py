"""`orchestra check`: whether the promises hold in a database, which a server may be using."""

import sys
from contextlib import closing
from pathlib import Path

import sqlalchemy as sa

from orchestra.backups.copy_rows import connected
from orchestra.core.errors import Refusal, Unavailable
from orchestra.queries.invariants import INVARIANTS, breaches_of
from orchestra.settings import load_settings
from orchestra.store.database import Database
from orchestra.store.engine import DATABASE_FILE, open_data, require_restored, revision_of
from orchestra.store.rows import Reader

HELD, BROKEN, UNCHECKED = 0, 1, 2
_COUNTED = ("messages", "turns", "dispatches", "jobs")


def check(data: Path | None) -> int:
    """Prints the findings, and returns the exit code."""
    try:
        with closing(_opened(data)) as database:
            return BROKEN if database.read_now(_report) else HELD
    except Refusal as refusal:
        print(f"orchestra: {refusal}", file=sys.stderr)
    except sa.exc.DBAPIError as error:
        print(f"orchestra: the check could not finish: {error.orig}", file=sys.stderr)
    return UNCHECKED


def _opened(data: Path | None) -> Database:
    settings = load_settings(data)
    url = settings.database_url.get_secret_value() if settings.database_url else None
    require_restored(settings.data)
    # A mistyped folder or address would get new tables, in which every promise holds.
    if url is None and not (settings.data / DATABASE_FILE).is_file():
        raise Unavailable(f"there is no database in {settings.data}. Name the data folder with --data")
    with connected(settings.data, url) as engine, engine.connect() as connection:
        if revision_of(connection) is None:
            raise Unavailable(f"the database {engine.url} holds no installation of Orchestra")
    return Database(open_data(settings.data, url))


def _report(db: Reader) -> int:
    """Returns the number of breaches."""
    is_sqlite = db.connection.dialect.name == "sqlite"
    db.connection.exec_driver_sql("PRAGMA query_only=ON" if is_sqlite else "SET TRANSACTION READ ONLY")
    counts = {table: db.connection.scalar(sa.text(f"SELECT count(*) FROM {table}")) for table in _COUNTED}
    print(f"Checking {db.connection.engine.url}")
    print(", ".join(f"{table}: {count:,}" for table, count in counts.items()).capitalize(), end="\n\n", flush=True)
    total = 0
    for number, invariant in enumerate(INVARIANTS, 1):
        found = list(breaches_of(db, invariant))
        total += len(found)
        print(f"{'BROKEN' if found else 'holds':6}  {number}. {invariant.text}")
        for breach in found:
            print(f"{'':11}{breach}")
        print(f"{'':11}A database cannot show {invariant.unseen}", flush=True)
    print(f"\n{total:,} {'breach' if total == 1 else 'breaches'} found." if total else "\nNo breach found.")
    return total
