"""Sends PostgreSQL several prepared statements as one.

A small statement costs the driver and the server far more than its work. psycopg's pipeline mode saves only the wait,
and leaves that cost. ARCHITECTURE.md has the measurement.
"""

import re
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import sqlalchemy as sa

from orchestra.store.prepared import Call, Prepared, driver_error

_PLACEHOLDER = re.compile(r"%%|%\((\w+)\)s")


def write_joined(connection: sa.Connection, calls: Sequence[Call]) -> None:
    """Runs writes in no certain order. None sees another's effect, and foreign keys are checked after them all."""
    _run(connection, calls, is_read=False)


def read_joined(connection: sa.Connection, calls: Sequence[Call]) -> list[list[Any]]:
    """Returns the rows of each query, all from one snapshot. They travel as JSON, so no column may hold bytes."""
    results = _run(connection, calls, is_read=True).fetchone()
    return [statement.from_json(rows or ()) for (statement, _), rows in zip(calls, results, strict=True)]


def _run(connection: sa.Connection, calls: Sequence[Call], *, is_read: bool) -> Any:
    sql = _joined(tuple(statement for statement, _ in calls), is_read)
    values = [value for statement, given in calls for value in statement.converted(given)]
    driver = connection.dialect.loaded_dbapi
    try:
        # An ordinary cursor would search a text as long as this for its placeholders every time.
        return driver.RawCursor(connection.connection.driver_connection).execute(sql, values)
    except driver.Error as error:
        raise driver_error(connection.dialect, sql, error) from error


@lru_cache(1000)
def _joined(statements: tuple[Prepared, ...], is_read: bool) -> str:
    parts, before = [], 0
    for statement in statements:
        parts.append(_numbered(statement, before))
        before += len(statement.parameters)
    if is_read:
        return "SELECT " + ", ".join(f"(SELECT json_agg(found) FROM ({part}) AS found)" for part in parts)
    *most, last = parts
    return "WITH " + ", ".join(f"write_{place} AS ({part})" for place, part in enumerate(most)) + f" {last}"


def _numbered(statement: Prepared, before: int) -> str:
    """Returns a statement's text with PostgreSQL's own placeholders, which count on from those `before` it."""
    numbers = {name: before + place for place, name in enumerate(statement.parameters, 1)}
    return _PLACEHOLDER.sub(lambda found: f"${numbers[found[1]]}" if found[1] else "%", statement.sql)
