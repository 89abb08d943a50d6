"""The transaction that actions get. It answers repeated reads from memory, and holds writes back to merge them.

An action cannot tell the difference, so each of its steps may read what it needs without asking who else has.
"""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import sqlalchemy as sa

from orchestra.store import tables
from orchestra.store.joined import read_joined, write_joined
from orchestra.store.known_rows import KnownRows
from orchestra.store.prepared import Call, of_text
from orchestra.store.rows import CompiledQuery, Read, T, Transaction, layout_of
from orchestra.store.tables import Card, Chain, Channel, EventRow, Generation, HistoryEntry, Input, Message, Table, Turn

# The tables that turns use. Only these are written late: the lock of a channel or a chain guards their rows, so it does
# not matter when those are locked.
_HELD = frozenset([Chain, Channel, EventRow, Generation, HistoryEntry, Input, Message, tables.RosterEntry, Turn])
_REMEMBERED: tuple[Any, ...] = (
    *(_HELD - {EventRow}),
    *(tables.Agent, tables.Attachment, Card, tables.Erasure, tables.Host, tables.ModelWindow, tables.MonthlyBudget),
)
# Their rows may be large, and later transactions do not want them.
_BRIEFLY = (HistoryEntry, Message)
# Rows and sets. Past this many all are forgotten, and the next transactions read what they need again.
_MOST_KNOWN = 2_000
_MOST_HELD_ROWS = 8


def no_known_rows() -> KnownRows:
    return KnownRows(_REMEMBERED)


@contextmanager
def buffered(connection: sa.Connection, known: KnownRows) -> Iterator[Transaction]:
    """Yields a transaction, and sends its held writes when the block ends. It neither begins nor commits.

    `known` may be left from an earlier block, but only if that was committed and nobody else has written since.
    """
    try:
        yield (transaction := _Buffered(connection, known))
        transaction.flush()
    except BaseException:
        known.clear()
        raise
    for model in _BRIEFLY:
        known.tables[model].clear()
    if len(known) > _MOST_KNOWN:
        known.clear()


class _Buffered(Transaction):
    """Holds at most one write for each table, so those of a table keep their order."""

    def __init__(self, connection: sa.Connection, known: KnownRows) -> None:
        super().__init__(connection)
        self._known, self._tables, self._is_on = known, known.tables, True
        # By table, in the order of holding: a row's key with its new values, or the statements of any other write.
        self._held: dict[object, tuple[tuple[object, ...], dict[str, object]] | list[Call]] = {}

    @property
    def connection(self) -> sa.Connection:
        """Whoever has the connection may read or write anything at any time, so from then on nothing is buffered."""
        if self._is_on:
            self._forget()
            self._tables, self._is_on = {}, False
        return self._connection

    def flush(self) -> None:
        calls: list[Call] = []
        for model, write in self._held.items():
            calls += write if isinstance(write, list) else [self._update_call(model, *write)]  # type: ignore[arg-type]
        self._held.clear()
        if len(calls) > 1 and not self.is_sqlite:
            write_joined(self._connection, calls)
        else:
            for statement, values in calls:
                statement.run(self._cursor, values)

    @contextmanager
    def savepoint(self) -> Iterator[None]:
        self.flush()
        with super().savepoint():
            try:
                yield
                self.flush()
            except BaseException:
                self._held.clear()
                self._known.clear()
                raise

    def expect(self, reads: Sequence[Read]) -> None:
        if self.is_sqlite or not self._is_on:
            return
        self.flush()
        results = read_joined(self._connection, [self._read_call(*read) for read in reads])
        for (what, values), found in zip(reads, results, strict=True):
            if isinstance(what, CompiledQuery):
                self._learn_result(what, values, layout_of(what.model).rows(found))
            else:
                self._tables[what].learn(values, layout_of(what).rows(found))

    def select(self, model: type[T], statement: sa.Select[Any], /, **values: object) -> list[T]:
        self.flush()
        return super().select(model, statement, **values)

    def column(self, statement: sa.Select[Any], /, **values: object) -> list[Any]:
        self.flush()
        return super().column(statement, **values)

    def lock_only(self, model: type[T], /, **filters: object) -> T | None:
        if self.is_sqlite or (table := self._tables.get(model)) is None:
            return self.lock(model, **filters)
        self._flush_table(model)
        table.clear()
        self._known.written(model, None)
        table.learn(filters, rows := super()._stored(model, filters, True))
        return self._inheriting(model, rows)[0] if rows else None

    def lock_all(self, model: type[Table], /, **filters: object) -> None:
        if not self.is_sqlite:
            self._forget()
            super().lock_all(model, **filters)

    def insert(self, model: type[T], /, **values: object) -> T:
        self._flush_table(model)
        row: Any = super().insert(model, **values)
        self._known.written(model, None)
        if (table := self._tables.get(model)) is not None:
            table.inserted(row)
            if model is Turn:
                # Their foreign keys allow no row for a turn that did not exist.
                for referring in (Card, Input):
                    self._tables[referring].learn({"turn_id": row.id}, ())
        inserted: T = row
        return inserted

    def insert_many(self, model: type[Table], rows: Sequence[Mapping[str, object]]) -> None:
        self._flush_table(model)
        self._known.written(model, None)
        if (table := self._tables.get(model)) is not None:
            table.clear()
        # Only rows that nothing refers to are held, and only one whose id the database chooses, since ids are ordered.
        if self._is_on and len(rows) <= {EventRow: _MOST_HELD_ROWS, HistoryEntry: 1}.get(model, 0):
            self._held[model] = [self._insert_call(model, row) for row in rows]
        else:
            super().insert_many(model, rows)

    def write_unmodelled(self, sql: str, /, **values: object) -> None:
        self._flush_table(None)
        self._held[None] = [(of_text(self._dialect, sql, tuple(values)), values.values())]
        if not self._is_on:
            self.flush()

    def delete(self, model: type[Table], /, **filters: object) -> int:
        self._forget()
        return super().delete(model, **filters)

    def _stored(self, model: type[Table], filters: Mapping[str, object], lock: bool) -> list[Any]:
        if lock and not self.is_sqlite:
            # Others may have changed anything that the lock guards.
            self._forget()
        if (table := self._tables.get(model)) is not None and (rows := table.find(filters)) is not None:
            return rows
        self._flush_table(model)
        rows = super()._stored(model, filters, lock)
        if table is not None:
            table.learn(filters, rows)
        return rows

    def _fetched(self, query: CompiledQuery[Any], values: Mapping[str, object]) -> list[Any]:
        if query.is_remembered and (rows := self._known.results[query].get(tuple(values.items()))) is not None:
            return list(rows)
        self.flush()
        rows = super()._fetched(query, values)
        if query.is_remembered and self._is_on:
            self._learn_result(query, values, rows)
        return rows

    def _learn_result(self, query: CompiledQuery[Any], values: Mapping[str, object], rows: list[Any]) -> None:
        if query.is_remembered:
            self._known.results[query][tuple(values.items())] = list(rows)
        if (table := self._tables.get(query.model)) is not None:
            table.learn_rows(rows)

    def _update(self, model: type[Table], key: tuple[object, ...], values: dict[str, object]) -> None:
        self._known.written(model, values)
        if (table := self._tables.get(model)) is not None:
            table.updated(key if len(key) > 1 else key[0], values)
        if not (self._is_on and model in _HELD and layout_of(model).key_names.isdisjoint(values)):
            self.flush()
            super()._update(model, key, values)
        elif isinstance(held := self._held.get(model), tuple) and held[0] == key:
            held[1].update(values)
        else:
            self._flush_table(model)
            self._held[model] = (key, values)

    def _flush_table(self, model: object) -> None:
        if model in self._held:
            self.flush()

    def _forget(self) -> None:
        self.flush()
        self._known.clear()
