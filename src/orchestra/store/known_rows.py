"""Remembers what a writer has read and written, so that it need not ask the database again.

It holds rows by their keys, and *complete sets*: the keys of all the rows in which some columns have some values.
A set answers its own filters and any narrower ones. Each write moves its row between the sets, so they stay complete.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cache
from itertools import product
from math import prod
from typing import Any

import sqlalchemy as sa
from sqlalchemy.sql import visitors

from orchestra.store.rows import CompiledQuery, layout_of
from orchestra.store.tables import Table, table_of

# A larger result, or a filter with more alternatives, is seldom asked for twice.
_MOST_ROWS, _MOST_ALTERNATIVES = 200, 16

_Values = tuple[object, ...]


class KnownTable:
    """What is known of one table. Its rows are as stored, without inherited columns."""

    def __init__(self, model: type[Table]) -> None:
        self._layout = layout_of(model)
        self.rows: dict[object, Any] = {}
        # By the names of the columns, and then by their values.
        self._sets: dict[tuple[str, ...], dict[_Values, set[Any]]] = {}

    def __len__(self) -> int:
        return len(self.rows) + sum(map(len, self._sets.values()))

    def find(self, filters: Mapping[str, object]) -> list[Any] | None:
        """Returns the rows that match, in the order of their keys, or None if only the database can tell."""
        layout, rows, keys = self._layout, self.rows, None
        if layout.key_names <= filters.keys() and (row := rows.get(layout.key_in(filters))) is not None:
            return [row] if len(filters) == len(layout.key) else self._matching([row], filters)
        if sets := self._sets.get(tuple(filters)):
            keys = sets.get(tuple(filters.values()))
        if keys is None and (keys := self._candidates(filters)) is None:
            return None
        return self._matching([rows[key] for key in sorted(keys)], filters) if keys else []

    def learn(self, filters: Mapping[str, object], found: Sequence[Any]) -> None:
        """Takes in all the rows that the database has for these filters."""
        if len(found) > _MOST_ROWS:
            return
        self.learn_rows(found)
        if found and self._layout.key_names <= filters.keys():
            return
        names = tuple(filters)
        # The database converts a value of another type before it compares, and Python does not.
        if (wanted := _alternatives(filters, names)) and len(self._matching(found, filters)) == len(found):
            sets, values_of = self._sets.setdefault(names, {}), self._layout.getter(names)
            sets.update({values: set() for values in wanted})
            for row in found:
                sets[values_of(row)].add(self._layout.key_of(row))

    def learn_rows(self, found: Iterable[Any]) -> None:
        for row in found:
            self.rows[self._layout.key_of(row)] = row

    def inserted(self, row: Any) -> None:
        self._move(None, row)

    def updated(self, key: object, values: Mapping[str, object]) -> None:
        if (old := self.rows.get(key)) is None or not self._layout.key_names.isdisjoint(values):
            self.clear()
        else:
            self._move(old, self._layout.changed(old, values))

    def clear(self) -> None:
        self.rows.clear()
        self._sets.clear()

    def _move(self, old: Any, new: Any) -> None:
        self.rows[key := self._layout.key_of(new)] = new
        for names, sets in self._sets.items():
            values_of = self._layout.getter(names)
            if old is not None and (keys := sets.get(values_of(old))):
                keys.discard(key)
            if (keys := sets.get(values_of(new))) is not None:
                keys.add(key)

    def _candidates(self, filters: Mapping[str, object]) -> set[Any] | None:
        """Returns the keys of known rows among which are all that match."""
        if isinstance(ids := filters.get("id"), tuple) and self._layout.key == ["id"] and self.rows.keys() >= {*ids}:
            return {*ids}
        for names, sets in self._sets.items():
            if not filters.keys() >= {*names}:
                continue
            if (keys := sets.get(tuple(map(filters.__getitem__, names)))) is not None:
                return keys
            if (wanted := _alternatives(filters, names)) and sets.keys() >= {*wanted}:
                return {key for values in wanted for key in sets[values]}
        return None

    def _matching(self, rows: Sequence[Any], filters: Mapping[str, object]) -> list[Any]:
        places, matching = self._layout.places, []
        for row in rows:
            for name, wanted in filters.items():
                value = row[places[name]]
                if value != wanted and not (isinstance(wanted, tuple) and value is not None and value in wanted):
                    break
            else:
                matching.append(row)
        return matching


class KnownRows:
    """What is known of several tables, with the results of the queries that ask to be remembered."""

    def __init__(self, models: Iterable[type[Table]]) -> None:
        self.tables = {model: KnownTable(model) for model in models}
        self.results: defaultdict[CompiledQuery[Any], dict[_Values, list[Any]]] = defaultdict(dict)

    def __len__(self) -> int:
        return sum(map(len, self.tables.values())) + sum(map(len, self.results.values()))

    def written(self, model: type[Table], names: Iterable[str] | None) -> None:
        """Drops the results that depend on these columns of a table or, with None, on which rows it has."""
        for query, results in self.results.items():
            if (used := _columns_used(query)(model)) and (names is None or not used.isdisjoint(names)):
                results.clear()

    def clear(self) -> None:
        for table in self.tables.values():
            table.clear()
        self.results.clear()


def _alternatives(filters: Mapping[str, object], names: Iterable[str]) -> list[_Values]:
    """Lists each combination of values that the filters allow in these columns, or nothing if there are too many."""
    choices = [{*value} - {None} if isinstance(value := filters[name], tuple) else (value,) for name in names]
    return list(product(*choices)) if prod(map(len, choices)) <= _MOST_ALTERNATIVES else []


@cache
def _columns_used(query: CompiledQuery[Any]) -> Callable[[type[Table]], frozenset[str]]:
    """Returns a function that gives the names of a table's columns that a query reads anywhere."""
    selected = query.statement.selected_columns
    # The conditions of joins are not among a statement's children until its FROM clause has been worked out.
    parts = [query.statement, *selected, *query.statement.get_final_froms()]
    columns = [each for part in parts for each in visitors.iterate(part) if isinstance(each, sa.Column)]
    bases = {base for column in columns for base in column.base_columns if isinstance(base, sa.Column)}
    return cache(lambda model: frozenset(base.name for base in bases if base.table is table_of(model)))
