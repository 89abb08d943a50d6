"""Reads and writes rows with Core statements, which cost a fifth of what the ORM does.

A row is a named tuple with the fields of its table's class, and is typed as that class. It is a value: `update`
returns a new one, and any other copy is then out of date.
"""

from collections import namedtuple
from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any, TypeVar, cast

import sqlalchemy as sa

from orchestra.store.columns import Table

T = TypeVar("T", bound=Table)

# For each filtered column: its name, and whether the value is null, a collection or a scalar.
_Shape = tuple[tuple[str, type | None], ...]


def table_of(model: type[Table]) -> sa.Table:
    return model.metadata.tables[str(model.__tablename__)]


class Reader:
    """One snapshot of the database. In filters, None matches null and a tuple matches any of its values."""

    def __init__(self, connection: sa.Connection) -> None:
        self.connection = connection
        # Each admin who was shown a channel that they are not in, with the channel's id.
        self.overseen: set[tuple[str, int]] = set()

    def find(self, model: type[T], /, **filters: object) -> list[T]:
        """In the order of the primary key."""
        rows = self.select(model, _select(model, _shape(filters), lock=False), **_bound(filters))
        # Sorted here: ORDER BY tempts SQLite to scan by key where a partial index would find the few rows at once.
        return sorted(rows, key=lambda row: [getattr(row, name) for name in _key(model)]) if rows[1:] else rows

    def first(self, model: type[T], /, **filters: object) -> T | None:
        return next(iter(self.find(model, **filters)), None)

    def one(self, model: type[T], /, **filters: object) -> T:
        [row] = self.find(model, **filters)
        return row

    def select(self, model: type[T], statement: sa.Select[Any], /, **values: object) -> list[T]:
        """For a statement that selects all of the table's columns."""
        return cast(list[T], list(map(_row_type(model)._make, self.connection.execute(statement, values).all())))


class Transaction(Reader):
    def lock(self, model: type[T], /, **filters: object) -> T | None:
        """Reads a row and holds it until the commit. On SQLite the transaction already holds everything."""
        return next(iter(self.select(model, _select(model, _shape(filters), lock=True), **_bound(filters))), None)

    def insert(self, model: type[T], /, **values: object) -> T:
        values = _defaults(model) | values
        inserted = self.connection.execute(_insert(model), values).inserted_primary_key
        return cast(T, _row_type(model)(**values | dict(zip(_key(model), inserted or (), strict=True))))

    def insert_many(self, model: type[Table], rows: Sequence[Mapping[str, object]]) -> None:
        if rows:
            self.connection.execute(_insert(model), rows)

    def update(self, row: T, /, **values: object) -> T:
        model = cast(Any, row).__model__
        key = {name: getattr(row, name) for name in _key(model)}
        self.connection.execute(_update(model), values | _bound(key))
        return cast(T, cast(Any, row)._replace(**values))

    def delete(self, model: type[Table], /, **filters: object) -> int:
        return self.connection.execute(
            sa.delete(table_of(model)).where(*_where(model, _shape(filters))), _bound(filters)
        ).rowcount


def _shape(filters: Mapping[str, object]) -> _Shape:
    return tuple(
        (name, None if value is None else tuple if isinstance(value, tuple) else object)
        for name, value in filters.items()
    )


def _bound(filters: Mapping[str, object]) -> dict[str, object]:
    return {f"where_{name}": value for name, value in filters.items() if value is not None}


def _where(model: type[Table], shape: _Shape) -> list[sa.ColumnElement[bool]]:
    columns = table_of(model).c
    return [
        columns[name].is_(None)
        if kind is None
        else columns[name].in_(sa.bindparam(f"where_{name}", expanding=True))
        if kind is tuple
        else columns[name] == sa.bindparam(f"where_{name}")
        for name, kind in shape
    ]


@cache
def _row_type(model: type[Table]) -> Any:
    fields = namedtuple(model.__name__, table_of(model).c.keys())  # type: ignore[misc]
    return type(model.__name__, (fields,), {"__slots__": (), "__model__": model})


@cache
def _key(model: type[Table]) -> list[str]:
    return [column.name for column in table_of(model).primary_key]


@cache
def _defaults(model: type[Table]) -> dict[str, object]:
    return {name: field.default for name, field in model.model_fields.items() if not field.is_required()}


@cache
def _select(model: type[Table], shape: _Shape, *, lock: bool) -> sa.Select[Any]:
    statement = sa.select(table_of(model)).where(*_where(model, shape))
    # NO KEY UPDATE lets other transactions insert rows that refer to this one.
    return statement.with_for_update(key_share=True) if lock else statement


@cache
def _insert(model: type[Table]) -> sa.Insert:
    return sa.insert(table_of(model))


@cache
def _update(model: type[Table]) -> sa.Update:
    return sa.update(table_of(model)).where(*_where(model, tuple((name, object) for name in _key(model))))
