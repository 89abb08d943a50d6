"""Runs a statement that SQLAlchemy has compiled once, straight on the driver's cursor.

SQLAlchemy's own work around each execution costs ten times what SQLite does, and a hand-off runs dozens of small
statements. The SQL, and the conversion of every value, are still SQLAlchemy's.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, cast

import sqlalchemy as sa
from sqlalchemy.sql.compiler import SQLCompiler

_Convert = Callable[[Any], Any]


class Prepared:
    """The statement's parameters must all be named and single: it can have no expanding IN."""

    def __init__(
        self, statement: sa.ClauseElement, dialect: sa.Dialect, columns: Sequence[sa.Column[Any]] = ()
    ) -> None:
        compiled = cast(SQLCompiler, statement.compile(dialect=dialect))
        self._sql, self._dialect, self._columns = compiled.string, dialect, columns
        self._parameters = [
            (name, compiled.binds[name].type.dialect_impl(dialect).bind_processor(dialect))
            for name in compiled.positiontup or compiled.bind_names.values()
        ]
        self._readers: list[tuple[int, _Convert]] | None = None

    def run(self, connection: sa.Connection, values: Mapping[str, object]) -> tuple[list[Sequence[Any]], int]:
        """In a transaction that has begun. Returns its rows, and how many it changed."""
        bound = [convert(values[name]) if convert else values[name] for name, convert in self._parameters]
        given = bound if self._dialect.positional else dict(zip(dict(self._parameters), bound, strict=True))
        cursor, driver_error = connection.connection.cursor(), self._dialect.loaded_dbapi.Error
        try:
            cursor.execute(self._sql, given)
            rows = self._converted(cursor.fetchall(), cursor.description) if self._columns else []
            return rows, cursor.rowcount
        except driver_error as error:
            raise sa.exc.DBAPIError.instance(self._sql, None, error, driver_error, hide_parameters=True) from error
        finally:
            cursor.close()

    def _converted(self, rows: Sequence[Sequence[Any]], description: Any) -> list[Sequence[Any]]:
        if self._readers is None:
            readers = (
                column.type.dialect_impl(self._dialect).result_processor(self._dialect, described[1])
                for column, described in zip(self._columns, description, strict=True)
            )
            self._readers = [(place, convert) for place, convert in enumerate(readers) if convert]
        converted: list[Sequence[Any]] = []
        for row in map(list, rows):
            for place, convert in self._readers:
                if row[place] is not None:
                    row[place] = convert(row[place])
            converted.append(row)
        return converted
