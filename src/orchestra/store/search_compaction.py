"""Rewrites SQLite's search index, so that the terms of erased text leave the file.

FTS5 only marks a term as removed, and drops it when all segments are merged into one. Older versions of SQLite, such as
Debian 12's, gain two levels with each such merge and cannot open an index of over 2,000. Rebuilding it resets them.
"""

import sqlalchemy as sa

from orchestra.store import search
from orchestra.store.rows import Reader, Transaction

# What one commit merges, so that a Stop never waits long behind it.
PAGES = 250
# A rebuild holds up all other writes, so it is done as the server starts if possible.
LEVELS_AT_START, MOST_LEVELS = 1_000, 1_900

_COMMAND = sa.text("INSERT INTO message_index (message_index, rank) VALUES (:command, :value)")
# FTS5's documentation describes this row as the "structure record".
_STRUCTURE = "message_index_data WHERE id = 10"


def is_small(db: Reader) -> bool:
    """Whether `begin` does all the work."""
    beyond = sa.text("SELECT 1 FROM message_index_data LIMIT 1 OFFSET :pages")
    return db.connection.scalar(beyond, {"pages": PAGES}) is None


def begin(db: Transaction) -> None:
    """Starts to merge all segments. Terms that are removed after this need another compaction."""
    rebuild_past(db, MOST_LEVELS)
    # Otherwise three new segments would keep `advance` from its work, since it takes the largest group first.
    db.connection.execute(_COMMAND, {"command": "usermerge", "value": 2})
    db.connection.execute(_COMMAND, {"command": "merge", "value": -PAGES})


def advance(db: Transaction) -> bool:
    """Merges some more, and returns whether there was anything left to merge."""
    changes = sa.select(sa.func.total_changes())
    before: int = db.connection.execute(changes).scalar_one()
    db.connection.execute(_COMMAND, {"command": "merge", "value": PAGES})
    return bool(db.connection.execute(changes).scalar_one() - before >= 2)


def levels(db: Reader) -> int:
    """Reads the number of levels, which is the variable-length integer after the record's first four bytes."""
    first, second = db.connection.exec_driver_sql(f"SELECT substr(block, 5, 2) FROM {_STRUCTURE}").scalar_one()
    return int(first if first < 128 else (first - 128) * 128 + second)


def rebuild_past(db: Transaction, most_levels: int) -> None:
    """Rebuilds the index if it has more levels than this, even if SQLite can no longer open it."""
    if levels(db) > most_levels:
        # An empty structure, since SQLite reads it before any command.
        db.connection.exec_driver_sql("UPDATE message_index_data SET block = zeroblob(7) WHERE id = 10")
        search.rebuild(db)
