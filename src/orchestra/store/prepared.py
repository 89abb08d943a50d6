"""Runs statements that SQLAlchemy has compiled once, directly on the driver's cursor.

A hand-off runs dozens of small statements while it holds the write lock, and SQLAlchemy's work around each would be
most of its cost. The SQL and the conversion of every value are still SQLAlchemy's. This reads attributes of its
compiler that may change, so `pyproject.toml` allows one minor version. ARCHITECTURE.md has the measurement.
"""

from collections.abc import Callable, Iterable, Sequence
from datetime import datetime
from functools import cached_property, lru_cache
from typing import Any, cast

import sqlalchemy as sa
from sqlalchemy.sql.compiler import SQLCompiler

_Convert = Callable[[Any], Any]


class Prepared:
    """A compiled statement, which may have no expanding IN. `names` are its parameters, in the order of the values."""

    def __init__(
        self,
        statement: sa.ClauseElement,
        dialect: sa.Dialect,
        names: Sequence[str],
        columns: Sequence[sa.Column[Any]] = (),
    ) -> None:
        compiled = cast(SQLCompiler, statement.compile(dialect=dialect))
        wanted = list(compiled.positiontup or dict.fromkeys(compiled.bind_names.values()))
        # Some of `names` may be left out of the SQL, beside a condition that is always false.
        constants = [name for name in wanted if name not in names]
        given = [*names, *constants]
        self.sql, self.parameters, self._dialect, self._columns = compiled.string, wanted, dialect, columns
        self._constants = [compiled.binds[name].effective_value for name in constants]
        self._order = None if wanted == given else [given.index(name) for name in wanted]
        self._writers = _converters(
            _writer(compiled.binds[name].type, dialect) if name in wanted else None for name in given
        )
        self._readers: list[tuple[int, _Convert]] | None = None

    def run(self, cursor: Any, *rows: Iterable[object]) -> list[Any]:
        """Executes the statement in an open transaction. If it returns nothing, it may get several rows of values."""
        try:
            if len(rows) == 1:
                cursor.execute(self.sql, self._bound(rows[0]))
            else:
                cursor.executemany(self.sql, list(map(self._bound, rows)))
            found = cursor.fetchall() if self._columns else []
        except self._dialect.loaded_dbapi.Error as error:
            raise driver_error(self._dialect, self.sql, error) from error
        if found and self._readers is None:
            described = zip(self._columns, cursor.description, strict=True)
            self._readers = _converters(_reader(column.type, self._dialect, about[1]) for column, about in described)
        return _read(found, self._readers) if self._readers else found

    def converted(self, values: Iterable[object]) -> list[object]:
        """Returns the driver's value for each of `parameters`."""
        bound = [*values, *self._constants]
        for place, convert in self._writers:
            bound[place] = convert(bound[place])
        return bound if self._order is None else [bound[place] for place in self._order]

    def from_json(self, objects: Iterable[dict[str, Any]]) -> list[Any]:
        """Converts rows that PostgreSQL has sent as JSON objects."""
        return _read([each.values() for each in objects], self._json_readers)

    @cached_property
    def _json_readers(self) -> list[tuple[int, _Convert]]:
        return _converters(_json_reader(column.type, self._dialect) for column in self._columns)

    def _bound(self, values: Iterable[object]) -> object:
        bound = self.converted(values)
        return bound if self._dialect.positional else dict(zip(self.parameters, bound, strict=True))


# A statement with the values for one run.
Call = tuple[Prepared, Iterable[object]]


def driver_error(dialect: sa.Dialect, sql: str, error: Exception) -> Exception:
    """Wraps an error of the driver as SQLAlchemy would."""
    return sa.exc.DBAPIError.instance(sql, None, error, dialect.loaded_dbapi.Error, hide_parameters=True)


def command(connection: sa.Connection, sql: str, **values: object) -> None:
    """Executes a fixed SQL text that runs often and returns nothing."""
    of_text(connection.dialect, sql, tuple(values)).run(connection.connection.cursor(), values.values())


@lru_cache
def of_text(dialect: sa.Dialect, sql: str, names: tuple[str, ...]) -> Prepared:
    return Prepared(sa.text(sql), dialect, names)


def _read(found: Iterable[Iterable[Any]], readers: list[tuple[int, _Convert]]) -> list[Any]:
    rows = list(map(list, found))
    for row in rows:
        for place, convert in readers:
            if row[place] is not None:
                row[place] = convert(row[place])
    return rows


def _converters(converters: Iterable[_Convert | None]) -> list[tuple[int, _Convert]]:
    return [(place, convert) for place, convert in enumerate(converters) if convert]


def _writer(kind: sa.types.TypeEngine[Any], dialect: sa.Dialect) -> _Convert | None:
    return _cached(kind.dialect_impl(dialect).bind_processor(dialect), kind)


def _reader(kind: sa.types.TypeEngine[Any], dialect: sa.Dialect, type_code: object) -> _Convert | None:
    return _cached(kind.dialect_impl(dialect).result_processor(dialect, type_code), kind)


def _json_reader(kind: sa.types.TypeEngine[Any], dialect: sa.Dialect) -> _Convert | None:
    plain = kind.impl_instance if isinstance(kind, sa.TypeDecorator) else kind
    if isinstance(plain, sa.Float):
        return float
    convert = _reader(kind, dialect, None)
    if isinstance(plain, sa.DateTime):
        return lambda text: (convert or (lambda time: time))(datetime.fromisoformat(text))
    return convert


def _cached(convert: _Convert | None, kind: sa.types.TypeEngine[Any]) -> _Convert | None:
    """Caches a converter of times, enums or booleans, whose values are immutable and often repeat."""
    plain = kind.impl_instance if isinstance(kind, sa.TypeDecorator) else kind
    if convert is None or not isinstance(plain, sa.DateTime | sa.Enum | sa.Boolean):
        return convert
    return lru_cache(16)(convert)
