"""Reads and writes rows with Core statements, which cost a fifth of what the ORM does.

A row is a named tuple with the fields of its table's class, and is typed as that class. It is a value: `update`
returns a new one, and any other copy is then out of date.
"""

from collections import namedtuple
from collections.abc import Iterator, Mapping, Sequence
from functools import cache, lru_cache
from typing import Any, Literal, TypeVar, cast

import sqlalchemy as sa

from orchestra.store.columns import Table
from orchestra.store.prepared import Prepared

T = TypeVar("T", bound=Table)

# For each filtered column: its name, and whether it is to be null, one value, or any of so many.
_Shape = tuple[tuple[str, Literal["null", "one"] | int], ...]
_STATEMENTS = 1000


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
        rows = self._find(model, filters, lock=False)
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

    def _find(self, model: type[T], filters: Mapping[str, object], *, lock: bool) -> list[T]:
        shape, values = _shaped(filters)
        rows, _ = _select(self.connection.dialect, model, shape, lock).run(self.connection, values)
        return cast(list[T], list(map(_row_type(model)._make, rows)))


class Transaction(Reader):
    def lock(self, model: type[T], /, **filters: object) -> T | None:
        """Reads a row and holds it until the commit. On SQLite the transaction already holds everything."""
        return next(iter(self._find(model, filters, lock=True)), None)

    def insert(self, model: type[T], /, **values: object) -> T:
        values = _defaults(model) | values
        [key], _ = _insert(self.connection.dialect, model, tuple(values)).run(self.connection, values)
        return cast(T, _row_type(model)(**values | dict(zip(_key(model), key, strict=True))))

    def insert_many(self, model: type[Table], rows: Sequence[Mapping[str, object]]) -> None:
        if rows:
            self.connection.execute(_insert_many(model), rows)

    def update(self, row: T, /, **values: object) -> T:
        model = cast(Any, row).__model__
        key = {f"where_{name}": getattr(row, name) for name in _key(model)}
        _update(self.connection.dialect, model, tuple(values)).run(self.connection, values | key)
        return cast(T, cast(Any, row)._replace(**values))

    def delete(self, model: type[Table], /, **filters: object) -> int:
        shape, values = _shaped(filters)
        return _delete(self.connection.dialect, model, shape).run(self.connection, values)[1]


def _shaped(filters: Mapping[str, object]) -> tuple[_Shape, dict[str, object]]:
    """A tuple is filled up to a power of two, so that few statements serve all lengths."""
    shape: list[tuple[str, Literal["null", "one"] | int]] = []
    values: dict[str, object] = {}
    for name, value in filters.items():
        if value is None:
            shape.append((name, "null"))
        elif isinstance(value, tuple):
            shape.append((name, length := 1 << (len(value) - 1).bit_length() if value else 0))
            values |= {f"where_{name}_{place}": value[min(place, len(value) - 1)] for place in range(length)}
        else:
            shape.append((name, "one"))
            values[f"where_{name}"] = value
    return tuple(shape), values


def _where(model: type[Table], shape: _Shape) -> Iterator[sa.ColumnElement[bool]]:
    for name, kind in shape:
        column = table_of(model).c[name]
        if kind == "null":
            yield column.is_(None)
        elif kind == "one":
            yield column == sa.bindparam(f"where_{name}")
        else:
            places = [sa.bindparam(f"where_{name}_{place}", type_=column.type) for place in range(kind)]
            yield column.in_(places) if places else sa.false()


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


@lru_cache(_STATEMENTS)
def _select(dialect: sa.Dialect, model: type[Table], shape: _Shape, lock: bool) -> Prepared:
    statement = sa.select(table := table_of(model)).where(*_where(model, shape))
    # NO KEY UPDATE lets other transactions insert rows that refer to this one.
    return Prepared(statement.with_for_update(key_share=True) if lock else statement, dialect, list(table.c))


@lru_cache(_STATEMENTS)
def _insert(dialect: sa.Dialect, model: type[Table], names: tuple[str, ...]) -> Prepared:
    key = list(table_of(model).primary_key)
    return Prepared(sa.insert(table_of(model)).values(_parameters(names)).returning(*key), dialect, key)


@cache
def _insert_many(model: type[Table]) -> sa.Insert:
    return sa.insert(table_of(model))


@lru_cache(_STATEMENTS)
def _update(dialect: sa.Dialect, model: type[Table], names: tuple[str, ...]) -> Prepared:
    by_key = _where(model, tuple((name, "one") for name in _key(model)))
    return Prepared(sa.update(table_of(model)).where(*by_key).values(_parameters(names)), dialect)


@lru_cache(_STATEMENTS)
def _delete(dialect: sa.Dialect, model: type[Table], shape: _Shape) -> Prepared:
    return Prepared(sa.delete(table_of(model)).where(*_where(model, shape)), dialect)


def _parameters(names: tuple[str, ...]) -> dict[str, sa.BindParameter[Any]]:
    return {name: sa.bindparam(name) for name in names}
