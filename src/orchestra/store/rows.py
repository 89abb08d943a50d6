"""Reads and writes rows with SQLAlchemy Core statements, without the ORM.

A row is a named tuple with the fields of its table's class, and is typed as that class. It is immutable: `update`
returns a new row, and any other copy is then out of date. `scripts/mypy_rows.py` makes mypy check the column names and
values that are passed as keywords.
"""

from collections import namedtuple
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache, lru_cache
from operator import itemgetter
from typing import Any, Generic, TypeVar

import sqlalchemy as sa

from orchestra.store.prepared import Call, Prepared, command
from orchestra.store.tables import Table, table_of

T = TypeVar("T", bound=Table)

# What a statement's WHERE depends on. Each entry is a column's name if the column must equal one value. Otherwise it is
# the name with the number of values for an IN, or with None for IS NULL.
_Shape = tuple[str | tuple[str, int | None], ...]
_STATEMENTS = 1000
_new_row: Any = tuple.__new__


@dataclass(frozen=True, eq=False)
class CompiledQuery(Generic[T]):
    """A statement that is compiled once. It selects all of the table's columns, and has no expanding IN."""

    model: type[T]
    statement: sa.Select[Any]
    # Whether a writer keeps its result until a column that it reads is written. It must not lock rows.
    is_remembered: bool = False


# A table with filters for it, or a query with its values.
Read = tuple[type[Table] | CompiledQuery[Any], Mapping[str, object]]


def select_by(model: type[Table], *columns: str) -> sa.Select[Any]:
    """Selects the rows in which each of these columns equals the statement's parameter of the same name."""
    return sa.select(table_of(model)).filter_by(**_parameters(columns))


class Reader:
    """Reads from one snapshot of the database. In filters, None matches null and a tuple matches any of its values."""

    def __init__(self, connection: sa.Connection) -> None:
        self._connection, self.is_sqlite = connection, connection.dialect.name == "sqlite"
        # Each admin who was shown a channel that they are not in, with the channel's id.
        self.admin_reads: set[tuple[str, int]] = set()
        self._dialect, self._cursor = connection.dialect, connection.connection.cursor()

    @property
    def connection(self) -> sa.Connection:
        return self._connection

    def find(self, model: type[T], /, **filters: object) -> list[T]:
        """Returns the rows that match the filters, in the order of the primary key."""
        return self._find(model, filters, False)

    def first(self, model: type[T], /, **filters: object) -> T | None:
        return rows[0] if (rows := self._find(model, filters, False)) else None

    def one(self, model: type[T], /, **filters: object) -> T:
        [row] = self._find(model, filters, False)
        return row

    def select(self, model: type[T], statement: sa.Select[Any], /, **values: object) -> list[T]:
        """Runs a statement that selects all of the table's columns, and returns its rows."""
        return self._inheriting(model, layout_of(model).rows(self._connection.execute(statement, values).all()))

    def column(self, statement: sa.Select[Any], /, **values: object) -> list[Any]:
        """Runs a statement that selects one column. Unlike a use of `connection`, it leaves a writer's buffer on."""
        return list(self._connection.scalars(statement, values))

    def fetch(self, query: CompiledQuery[T], /, **values: object) -> list[T]:
        return self._inheriting(query.model, self._fetched(query, values))

    def _find(self, model: type[T], filters: Mapping[str, object], lock: bool) -> list[T]:
        rows = self._stored(model, filters, lock)
        return self._inheriting(model, rows) if rows and layout_of(model).inheritance else rows

    def _stored(self, model: type[Table], filters: Mapping[str, object], lock: bool) -> list[Any]:
        """Returns the rows that match the filters, without inherited columns."""
        shape, values = _shaped(filters)
        if not (found := _select(self._dialect, model, shape, lock).run(self._cursor, values)):
            return found
        layout = layout_of(model)
        # Sorted here: ORDER BY tempts SQLite to scan by key where a partial index would find the few rows at once.
        found.sort(key=layout.key_of)
        return layout.rows(found)

    def _fetched(self, query: CompiledQuery[Any], values: Mapping[str, object]) -> list[Any]:
        found = _prepare(self._dialect, query, tuple(values)).run(self._cursor, values.values())
        return layout_of(query.model).rows(found)

    def _read_call(self, what: type[Table] | CompiledQuery[Any], given: Mapping[str, object]) -> Call:
        if isinstance(what, CompiledQuery):
            return _prepare(self._dialect, what, tuple(given)), given.values()
        shape, values = _shaped(given)
        return _select(self._dialect, what, shape, False), values

    def _inheriting(self, model: type[Table], rows: list[Any]) -> list[Any]:
        """Fills in the columns that any of these rows inherits."""
        rule = layout_of(model).inheritance
        if rule is None or not (ids := {getattr(row, rule.parent) for row in rows if getattr(row, rule.when)}):
            return rows
        parents: list[Any] = self._find(model, {"id": tuple(ids)}, False)
        taken = {parent.id: {name: getattr(parent, name) for name in rule.columns} for parent in parents}
        return [row._replace(**taken[getattr(row, rule.parent)]) if getattr(row, rule.when) else row for row in rows]


class Transaction(Reader):
    """Sends each statement at once. Actions get the subclass in `buffered.py`, which sends fewer."""

    def expect(self, reads: Sequence[Read]) -> None:
        """Names reads that will follow before the next lock, so that PostgreSQL may be asked for them all at once."""

    @contextmanager
    def savepoint(self) -> Iterator[None]:
        """Rolls back the writes of a block that raises, and leaves the transaction open. Savepoints may be nested."""
        # SQLAlchemy would give each a new name, and SQLite would then compile each statement anew.
        command(self._connection, "SAVEPOINT change")
        try:
            yield
        except Exception as error:
            if not isinstance(error, sa.exc.OperationalError):
                command(self._connection, "ROLLBACK TO change")
                command(self._connection, "RELEASE change")
            raise
        command(self._connection, "RELEASE change")

    def lock(self, model: type[T], /, **filters: object) -> T | None:
        """Reads a row and locks it until the commit. On SQLite the transaction already holds the whole database."""
        return rows[0] if (rows := self._find(model, filters, True)) else None

    def lock_only(self, model: type[T], /, **filters: object) -> T | None:
        """Like `lock`, for a row whose lock guards no other table. What was read of those is not read again."""
        return self.lock(model, **filters)

    def lock_all(self, model: type[Table], /, **filters: object) -> None:
        """Locks rows until the commit, without returning them."""
        if not self.is_sqlite:
            shape, values = _shaped(filters)
            _select(self._dialect, model, shape, True).run(self._cursor, values)

    def again(self, row: T, /) -> T:
        """Rereads a row that was read before a lock was taken. On SQLite nobody can have changed it meanwhile."""
        old: Any = row
        if self.is_sqlite:
            return row
        fresh: T = self.one(old.__model__, **{name: getattr(row, name) for name in layout_of(old.__model__).key})
        return fresh

    def insert(self, model: type[T], /, **values: object) -> T:
        layout = layout_of(model)
        values = layout.defaults | values
        statement = _insert(self._dialect, model, tuple(values), is_numbered := layout.key[0] not in values)
        returned = statement.run(self._cursor, values.values())
        if is_numbered:
            values[layout.key[0]] = returned[0][0] if returned else self._cursor.lastrowid
        row: T = _new_row(layout.row_type, map(values.__getitem__, layout.places))
        return row

    def insert_many(self, model: type[Table], rows: Sequence[Mapping[str, object]]) -> None:
        """Inserts several rows, which must all have the same fields."""
        if rows:
            defaults = layout_of(model).defaults
            names = tuple({**defaults, **rows[0]})
            values = (map({**defaults, **row}.__getitem__, names) for row in rows)
            _insert(self._dialect, model, names, False).run(self._cursor, *values)

    def write_unmodelled(self, sql: str, /, **values: object) -> None:
        """Executes a fixed SQL text that writes to a table that no class describes, and reads no other."""
        command(self._connection, sql, **values)

    def update(self, row: T, /, **values: object) -> T:
        old: Any = row
        layout = layout_of(old.__model__)
        updated: T = layout.changed(old, values)
        self._update(old.__model__, layout.key_values_of(old), values)
        return updated

    def delete(self, model: type[Table], /, **filters: object) -> int:
        shape, values = _shaped(filters)
        _delete(self._dialect, model, shape).run(self._cursor, values)
        return self._cursor.rowcount

    def _update(self, model: type[Table], key: tuple[object, ...], values: dict[str, object]) -> None:
        statement, given = self._update_call(model, key, values)
        statement.run(self._cursor, given)

    def _update_call(self, model: type[Table], key: tuple[object, ...], values: Mapping[str, object]) -> Call:
        return _update(self._dialect, model, tuple(values)), (*values.values(), *key)

    def _insert_call(self, model: type[Table], row: Mapping[str, object]) -> Call:
        values = {**layout_of(model).defaults, **row}
        return _insert(self._dialect, model, tuple(values), False), values.values()


class _Layout:
    def __init__(self, model: type[Table]) -> None:
        table = table_of(model)
        fields = namedtuple(model.__name__, table.c.keys())  # type: ignore[misc]
        self.row_type = type(model.__name__, (fields,), {"__slots__": (), "__model__": model})
        self.places = {column.name: place for place, column in enumerate(table.c)}
        self.key = [column.name for column in table.primary_key]
        self.key_names = frozenset(self.key)
        self.getter = cache(self._getter)
        self.inheritance = model.__inheritance__
        # A key of one column is that column's value. `key_values_of` always gives a tuple.
        self.key_of, self.key_in = itemgetter(*map(self.places.__getitem__, self.key)), itemgetter(*self.key)
        self.key_values_of = self.getter(tuple(self.key))
        self.defaults = {name: field.default for name, field in model.model_fields.items() if not field.is_required()}

    def rows(self, found: Sequence[Sequence[Any]]) -> list[Any]:
        return [_new_row(self.row_type, values) for values in found]

    def changed(self, row: Any, values: Mapping[str, object]) -> Any:
        new = list(row)
        for name, value in values.items():
            new[self.places[name]] = value
        return _new_row(self.row_type, new)

    def _getter(self, names: tuple[str, ...]) -> Callable[[Any], tuple[object, ...]]:
        places = [self.places[name] for name in names]
        if len(places) > 1:
            return itemgetter(*places)
        return itemgetter(slice(places[0], places[0] + 1) if places else slice(0))


layout_of: Callable[[type[Table]], _Layout] = cache(_Layout)


def _shaped(filters: Mapping[str, object]) -> tuple[_Shape, list[object]]:
    """Splits filters into a shape and values. Tuples are padded to a power of two, so few shapes occur."""
    shape: list[str | tuple[str, int | None]] = []
    values: list[object] = []
    for name, value in filters.items():
        if value is None:
            shape.append((name, None))
        elif isinstance(value, tuple):
            shape.append((name, length := 1 << (len(value) - 1).bit_length() if value else 0))
            values += value + value[-1:] * (length - len(value))
        else:
            shape.append(name)
            values.append(value)
    return tuple(shape), values


def _where(model: type[Table], shape: _Shape) -> tuple[list[sa.ColumnElement[bool]], list[str]]:
    """Returns the conditions for a shape, and the names of their parameters."""
    names: list[str] = []

    def parameter(column: sa.ColumnElement[Any]) -> sa.BindParameter[Any]:
        names.append(f"where_{len(names)}")
        return sa.bindparam(names[-1], type_=column.type)

    def conditions(columns: Any) -> Iterator[sa.ColumnElement[bool]]:
        for each in shape:
            match each:
                case str(name):
                    yield columns[name] == parameter(columns[name])
                case (name, None):
                    yield columns[name].is_(None)
                case (name, int(length)):
                    yield columns[name].in_([parameter(columns[name]) for _ in range(length)]) if length else sa.false()

    return list(conditions(table_of(model).c)), names


@lru_cache(_STATEMENTS)
def _prepare(dialect: sa.Dialect, query: CompiledQuery[Any], names: tuple[str, ...]) -> Prepared:
    return Prepared(query.statement, dialect, names, list(table_of(query.model).c))


@lru_cache(_STATEMENTS)
def _select(dialect: sa.Dialect, model: type[Table], shape: _Shape, lock: bool) -> Prepared:
    conditions, names = _where(model, shape)
    statement = sa.select(table := table_of(model)).where(*conditions)
    # NO KEY UPDATE lets other transactions insert rows that refer to this one.
    return Prepared(statement.with_for_update(key_share=True) if lock else statement, dialect, names, list(table.c))


@lru_cache(_STATEMENTS)
def _insert(dialect: sa.Dialect, model: type[Table], names: tuple[str, ...], is_numbered: bool) -> Prepared:
    """Compiles an INSERT. On SQLite it avoids RETURNING, which costs a temporary table, and uses `lastrowid`."""
    statement = sa.insert(table := table_of(model)).values(_parameters(names)).inline()
    key = list(table.primary_key) if is_numbered and dialect.name != "sqlite" else []
    return Prepared(statement.returning(*key) if key else statement, dialect, names, key)


@lru_cache(_STATEMENTS)
def _update(dialect: sa.Dialect, model: type[Table], names: tuple[str, ...]) -> Prepared:
    by_key, key = _where(model, tuple(layout_of(model).key))
    return Prepared(sa.update(table_of(model)).where(*by_key).values(_parameters(names)), dialect, [*names, *key])


@lru_cache(_STATEMENTS)
def _delete(dialect: sa.Dialect, model: type[Table], shape: _Shape) -> Prepared:
    conditions, names = _where(model, shape)
    return Prepared(sa.delete(table_of(model)).where(*conditions), dialect, names)


def _parameters(names: tuple[str, ...]) -> dict[str, sa.BindParameter[Any]]:
    return {name: sa.bindparam(name) for name in names}
