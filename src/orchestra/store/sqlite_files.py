"""Copies a SQLite database as a file, and keeps the backup from before an upgrade for a week."""

import shutil
import sqlite3
import time
from contextlib import closing, suppress
from pathlib import Path

import sqlalchemy as sa

from orchestra.core.errors import Unavailable
from orchestra.disk import flush

DATABASE_FILE = "orchestra.db"
BACKUPS = "backups"
# Redactions do not reach a backup, so it must not be kept for long.
KEEP_DAYS = 7
_BEFORE_UPGRADE = "before-upgrade-"
# Every connection needs these settings, since any may run a checkpoint. Without the last two, macOS leaves commits in
# the drive's cache.
DURABLE = "PRAGMA synchronous=FULL; PRAGMA fullfsync=ON; PRAGMA checkpoint_fullfsync=ON"


def snapshot(source: Path, target: Path) -> None:
    """Writes a consistent copy of a SQLite database, without blocking its writers.

    The copy has no free pages and needs no write-ahead log.
    """
    target.touch(mode=0o600, exist_ok=False)
    with closing(sqlite3.connect(source, timeout=30, isolation_level=None)) as connection:
        connection.executescript(DURABLE)
        connection.execute("VACUUM INTO ?", [str(target)])


def empty_log(database: sa.URL) -> None:
    """Empties SQLite's write-ahead log, which holds earlier versions of the rows that an erasure has changed.

    Writers wait meanwhile, so it gives up quickly if a long read is in the way. Later writes then overwrite the log.
    """
    if database.get_backend_name() == "sqlite" and database.database:
        with closing(sqlite3.connect(database.database, timeout=0.5, isolation_level=None)) as connection:
            connection.executescript(f"{DURABLE}; PRAGMA wal_checkpoint(TRUNCATE)")


def copy_before_upgrade(data: Path, revision: str) -> None:
    """Backs up the SQLite database before its schema is upgraded.

    The caller must hold the database's write lock, so that the backup has every commit of the old release.
    """
    source, folder = data / DATABASE_FILE, data / BACKUPS / f"{_BEFORE_UPGRADE}{revision}"
    draft, size = folder / "draft", source.stat().st_size
    try:
        folder.parent.mkdir(mode=0o700, exist_ok=True)
        folder.mkdir(mode=0o700, exist_ok=True)
        draft.unlink(missing_ok=True)
        if (free := shutil.disk_usage(folder).free) < size:
            raise OSError(f"it needs {size / 1e6:,.0f} MB, and {free / 1e6:,.0f} MB are free")
        snapshot(source, draft)
        flush(draft)
        draft.replace(folder / DATABASE_FILE)
        flush(folder, folder.parent)
    except (OSError, sqlite3.Error) as error:
        raise Unavailable(
            f"the database was not upgraded, because it could not first be copied to {folder}: {error}. "
            "Put that right, or make a backup elsewhere and set ORCHESTRA_BACKUP_BEFORE_UPGRADE=0"
        ) from None
    finally:
        with suppress(OSError):
            draft.unlink()


def sweep_copies(data: Path) -> None:
    for folder in (data / BACKUPS).glob(f"{_BEFORE_UPGRADE}*"):
        if time.time() - folder.stat().st_mtime > KEEP_DAYS * 24 * 3600:
            shutil.rmtree(folder)
