"""Searches one partition of the message index, or the terms of card items. `search.py` describes both."""

from collections.abc import Collection

import sqlalchemy as sa

from orchestra.core.search.query_parser import Phrase, Query
from orchestra.store.rows import Reader
from orchestra.store.search import INDEXED, SCOPE, entry_of, partition_of
from orchestra.store.tables import CardItem, table_of

# Looking up each scope as a term, or each completion of a prefix, costs more than it saves beyond these numbers.
_SCOPE_TERMS = {"sqlite": 64, "postgresql": 1_000}
_COMPLETIONS = 12
# Up to this many messages and characters, matching in Python is faster than having FTS5 expand a common prefix.
_FEW_MESSAGES, _FEW_CHARS = 16, 20_000
_LAST = "\U0010ffff" * 2
_SCOPE_OF_ROW = """(
    SELECT iif(c.root_message_id IS NULL, c.id, c.parent_id) * 2 + (m.lane = 'backstage')
    FROM messages m JOIN channels c ON c.id = m.channel_id WHERE m.id = message_index.rowid
)"""
# Selects the distinct terms from ?1 to ?2. It seeks from each to the next, since a scan would read every occurrence.
_STARTING = """
    WITH RECURSIVE found (term) AS (
        SELECT (SELECT term FROM message_terms WHERE term >= ?1 LIMIT 1)
        UNION ALL
        SELECT (SELECT term FROM message_terms WHERE term >= found.term || ' ' LIMIT 1) FROM found WHERE term < ?2
        LIMIT ?3
    )
    SELECT term FROM found WHERE term < ?2
"""


def prepare(db: Reader) -> None:
    """Sets up the connection for `find`, which must not be called without it.

    SQLite gets a table of the index's terms. PostgreSQL is made to use the index: it cannot estimate how common a term
    is, and any other plan is far slower.
    """
    db.connection.exec_driver_sql(
        "CREATE VIRTUAL TABLE IF NOT EXISTS temp.message_terms USING fts5vocab(main, message_index, instance)"
        if db.connection.dialect.name == "sqlite"
        else "SELECT set_config('enable_seqscan', 'off', true), set_config('jit', 'off', true)"
    )


def find(db: Reader, query: Query, scopes: Collection[int] | None, ids: range, limit: int) -> list[int]:
    """Returns the ids of the first `limit` matching messages among `ids`, in that range's order.

    `ids` must lie within one partition, and may run backwards. If `scopes` is None, every scope is searched.
    """
    partition = partition_of(ids[0])
    if scopes is not None and len(scopes) <= _SCOPE_TERMS[db.connection.dialect.name]:
        query, scopes = (*query, tuple(Phrase((f"{SCOPE}{scope}",), is_open=False) for scope in scopes)), None
    query = tuple(
        tuple(Phrase(tuple(partition + term for term in phrase.terms), phrase.is_open) for phrase in group)
        for group in query
    )
    if db.connection.dialect.name == "sqlite":
        return _find_in_sqlite(db, query, scopes, ids, limit)
    return _ask(db, query, scopes, ids, limit)


def matches_item(query: Query) -> sa.ColumnElement[bool]:
    """Returns a condition that selects the card items that match a query."""
    terms = table_of(CardItem).c.terms
    return sa.and_(*(sa.or_(*(terms.contains(_spelled(each), autoescape=True) for each in group)) for group in query))


def _find_in_sqlite(db: Reader, query: Query, scopes: Collection[int] | None, ids: range, limit: int) -> list[int]:
    """Searches FTS5, and avoids prefix queries where it can.

    FTS5 skips through the matches of a whole term, but reads all those of a prefix before it returns the first. So a
    prefix is expanded into the terms that start with it. If there are too many, the rest of the query runs first, and a
    few candidates are checked in Python.
    """
    groups = []
    for group in query:
        if not (phrases := tuple(each for phrase in group for each in _completions(db, phrase))):
            return []
        groups.append(phrases)
    whole = tuple(group for group in groups if not any(phrase.is_open for phrase in group))
    if 0 < len(whole) < len(groups):
        candidates = _ask(db, whole, scopes, ids, _FEW_MESSAGES + 1)
        if len(candidates) <= _FEW_MESSAGES and (matching := _matching(db, query, candidates)) is not None:
            return [each for each in candidates if each in matching][:limit]
    return _ask(db, tuple(groups), scopes, ids, limit)


def _completions(db: Reader, phrase: Phrase) -> list[Phrase]:
    if not phrase.is_open:
        return [phrase]
    *most, start = phrase.terms
    terms = db.connection.exec_driver_sql(_STARTING, (start, start + _LAST, _COMPLETIONS + 1)).scalars().all()
    return [phrase] if len(terms) > _COMPLETIONS else [Phrase((*most, term), is_open=False) for term in terms]


def _matching(db: Reader, query: Query, ids: list[int]) -> set[int] | None:
    """Checks in Python which of these messages match the query. Returns None if they are too long to be worth it."""
    rows = db.connection.execute(INDEXED.where(INDEXED.selected_columns.id.in_(ids))).all() if ids else []
    if sum(len(row.text) for row in rows) > _FEW_CHARS:
        return None
    terms = {row.id: f" {entry_of(row, row.home_id)['terms']}" for row in rows}
    return {each for each in terms if all(any(_spelled(one) in terms[each] for one in group) for group in query)}


def _spelled(phrase: Phrase) -> str:
    """Returns a phrase as the substring to look for in a string of space-separated terms."""
    return f" {' '.join(phrase.terms)}{'' if phrase.is_open else ' '}"


def _ask(db: Reader, query: Query, scopes: Collection[int] | None, ids: range, limit: int) -> list[int]:
    ask = _ask_sqlite if db.connection.dialect.name == "sqlite" else _ask_postgresql
    statement, values = ask(query, None if scopes is None else ", ".join(map(str, scopes)))
    statement += f" BETWEEN :low AND :high ORDER BY 1 {'DESC' if ids.step < 0 else 'ASC'} LIMIT :limit"
    low, high = sorted((ids[0], ids[-1]))
    return list(db.connection.scalars(sa.text(statement), values | {"low": low, "high": high, "limit": limit}))


def _ask_sqlite(query: Query, scopes: str | None) -> tuple[str, dict[str, object]]:
    match = " AND ".join(
        "(" + " OR ".join(f'"{" ".join(phrase.terms)}"{"*" * phrase.is_open}' for phrase in group) + ")"
        for group in query
    )
    within = f"{_SCOPE_OF_ROW} IN ({scopes}) AND" if scopes else ""
    return f"SELECT rowid FROM message_index WHERE message_index MATCH :match AND {within} rowid", {"match": match}


def _ask_postgresql(query: Query, scopes: str | None) -> tuple[str, dict[str, object]]:
    """Builds the first part of the search statement for PostgreSQL, with its parameters.

    A `tsvector` loses the positions in a long text. So the index finds the terms, and `LIKE` checks their order.
    """
    match = " & ".join(
        "(" + " | ".join(" & ".join(f"'{term}'" for term in each.terms) + ":*" * each.is_open for each in group) + ")"
        for group in query
    )
    values: dict[str, object] = {"match": match}
    conditions = ["array_to_tsvector(string_to_array(terms, ' ')) @@ CAST(:match AS tsquery)"]
    for number, group in enumerate(query):
        if any(phrase.terms[1:] for phrase in group):
            values[f"rows{number}"] = [f"%{_spelled(each)}%" for each in group]
            conditions.append(f"terms LIKE ANY (:rows{number})")
    if scopes:
        conditions.append(f"scope IN ({scopes})")
    # With `+ 0` the planner cannot walk the primary key instead.
    return f"SELECT id + 0 FROM message_index WHERE {' AND '.join(conditions)} AND id + 0", values
