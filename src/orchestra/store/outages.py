"""Tells a database that is away or a disk that is full from a fault of ours."""

import errno
import sqlite3

import sqlalchemy as sa

# The kinds of error that may be one.
SUSPECTS = (sa.exc.DBAPIError, sa.exc.TimeoutError, OSError)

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
# By SQLSTATE, or its class.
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
    """Its cause, in words that anyone may be shown. None for an error that waiting will not mend."""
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
            # It has no state because PostgreSQL never answered.
            return _AWAY
    return None
