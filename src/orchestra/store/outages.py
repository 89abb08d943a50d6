"""Tells an outage, such as an unreachable database or a full disk, from a bug in Orchestra."""

import errno
import sqlite3

import sqlalchemy as sa

# The types of exception that may indicate an outage.
OUTAGE_ERRORS = (sa.exc.DBAPIError, sa.exc.TimeoutError, OSError)

_FULL = "the server's disk is full"
_AWAY = "the server cannot reach its database"
_BUSY = "the database is too busy"
_UNWRITABLE = "the database cannot be written to"
_FAILING = "the database cannot use its disk, which may be full"
_OF_SQLITE = {
    sqlite3.SQLITE_FULL: _FULL,
    sqlite3.SQLITE_IOERR: _FAILING,
    sqlite3.SQLITE_CANTOPEN: _FAILING,
    sqlite3.SQLITE_BUSY: _BUSY,
    sqlite3.SQLITE_READONLY: _UNWRITABLE,
}
# The keys are SQLSTATE codes, or their two-character classes.
_OF_POSTGRESQL = {
    "08": _AWAY,
    "25006": _UNWRITABLE,
    "53100": "the database's disk is full",
    "53": _BUSY,
    "55P03": _BUSY,
    "57014": _BUSY,
    "57": _AWAY,
    "58": _FAILING,
}


def outage_of(error: BaseException) -> str | None:
    """Describes the outage behind an error, in words that are safe to show anyone. None if waiting would not help."""
    match error:
        case OSError(errno=errno.ENOSPC | errno.EDQUOT):
            return _FULL
        case sa.exc.TimeoutError():
            return _BUSY
        case sa.exc.DBAPIError(orig=sqlite3.Error() as cause):
            return _OF_SQLITE.get(getattr(cause, "sqlite_errorcode", 0) & 0xFF)
        case sa.exc.DBAPIError() if state := getattr(error.orig, "sqlstate", None):
            return _OF_POSTGRESQL.get(state) or _OF_POSTGRESQL.get(state[:2])
        case sa.exc.OperationalError():
            # There is no SQLSTATE, because PostgreSQL never answered.
            return _AWAY
    return None
