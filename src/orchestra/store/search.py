"""Maintains the full-text index of messages: FTS5 on SQLite, and a GIN index of `tsvector` on PostgreSQL.

Neither engine can stop early on a common word: GIN has no order, and both gather every term that starts with a prefix
before they return a row. So messages are divided into *partitions* by their ids, and every term starts with its
partition's character. A search queries one partition after another, and stops when its page is full.

Each message also has a term for its *scope*, which is its channel and lane. With it, the engine skips what a member of
a few channels may not read. A message in a thread has its parent's scope too, so that one term covers all of a
channel's threads. `search_query.py` queries the index.

Questions and approvals are far fewer, since each waits for a human. Their terms are a plain column of `card_items`,
which a search scans, and which backups copy like any other.
"""

from collections.abc import Iterable, Sequence
from typing import Any

import sqlalchemy as sa

from orchestra.core.search.terms import runs
from orchestra.core.types import Lane
from orchestra.store.rows import Reader, Transaction
from orchestra.store.tables import Card, CardItem, Channel, Message, table_of
from orchestra.store.tables.approvals import item_id

PARTITION = 32_768
# These characters are safe as markers, because no term that comes from text contains them.
_BREAK, SCOPE = "\u2016", "\u2020"
# PostgreSQL refuses a `tsvector` of 1 MiB.
_DISTINCT_BYTES = 900_000
_SURELY_FIT = 1_000
_BATCH = 200

_MESSAGES, _CHANNELS = table_of(Message), table_of(Channel)
_CONTENT = sa.select(*(_MESSAGES.c[name] for name in ("id", "channel_id", "lane", "text", "attachments")))
_HOME = sa.select(sa.case((_CHANNELS.c.root_message_id.is_(None), _CHANNELS.c.id), else_=_CHANNELS.c.parent_id))
INDEXED = _CONTENT.add_columns(_HOME.where(_CHANNELS.c.id == _MESSAGES.c.channel_id).scalar_subquery().label("home_id"))
_NEWEST = sa.select(sa.func.max(_MESSAGES.c.id))
_ADD = {
    "sqlite": sa.text("INSERT INTO message_index (rowid, terms) VALUES (:id, :terms)"),
    "postgresql": sa.text("INSERT INTO message_index (id, scope, terms) VALUES (:id, :scope, :terms)"),
}


def is_modelled(name: str | None, kind: str, _parents: object) -> bool:
    """Tells Alembic to ignore the index's tables, which it would otherwise drop because no class describes them."""
    return not (kind == "table" and name and name.startswith("message_index"))


def scope_of(channel_id: int, lane: Lane) -> int:
    return channel_id * 2 + (lane == "backstage")


def index(db: Transaction, message: Message, home_id: int | None = None) -> None:
    """Adds a message. `home_id` is the id of its channel or, in a thread, of the parent. Giving it saves a query."""
    home_id = home_id or db.connection.execute(_HOME.where(_CHANNELS.c.id == message.channel_id)).scalar_one()
    db.write_unmodelled(_ADD["sqlite" if db.is_sqlite else "postgresql"].text, **entry_of(message, home_id))


def add_card_item(db: Transaction, card: Card, seq: int, *, is_response: bool, by_rule: bool = False) -> None:
    """Records a card's request, or a human's response to it, as an item that transcripts list and search can find."""
    db.insert(
        CardItem,
        id=item_id(card.id, is_response=is_response),
        card_id=card.id,
        channel_id=card.channel_id,
        lane=card.lane,
        seq=seq,
        created_at=(card.ended_at if is_response else None) or card.created_at,
        after_message=0 if by_rule else db.connection.scalar(_NEWEST) or 0,
        by_rule=by_rule,
        terms="" if by_rule else item_terms(card, is_response=is_response),
    )


def index_card(db: Transaction, card: Card) -> None:
    """Replaces a card's search terms with those of its current text.

    Call it with the updated row, after its `tool`, `text`, `options` or `answer` changed.
    """
    for item in db.find(CardItem, card_id=card.id, by_rule=False):
        db.update(item, terms=item_terms(card, is_response=item.id == item_id(card.id, is_response=True)))


def item_terms(card: Card | sa.Row[Any], *, is_response: bool) -> str:
    """Returns the search terms of a card's request or response as one string, with a space on both sides of each."""
    texts = [card.answer] if is_response else [card.tool, card.text, *card.options]
    return f" {_BREAK}".join(f" {run} " for run in _distinct_runs(texts))


def index_all(db: Transaction) -> None:
    """Adds every message to the index, which must be empty."""
    after = 0
    # A migration calls this on a schema from before threads.
    has_threads = any(each["name"] == "root_message_id" for each in sa.inspect(db.connection).get_columns("channels"))
    indexed = INDEXED if has_threads else _CONTENT.add_columns(_MESSAGES.c.channel_id.label("home_id"))
    in_order = indexed.order_by(_MESSAGES.c.id).limit(_BATCH)
    while rows := db.connection.execute(in_order.where(_MESSAGES.c.id > after)).all():
        db.connection.execute(_ADD[db.connection.dialect.name], [entry_of(row, row.home_id) for row in rows])
        after = rows[-1].id


def size(db: Reader) -> int:
    """Counts the messages in the index."""
    table = "message_index_docsize" if db.connection.dialect.name == "sqlite" else "message_index"
    return db.connection.execute(sa.select(sa.func.count()).select_from(sa.table(table))).scalar_one()


def rebuild_if_incomplete(db: Transaction) -> None:
    """Rebuilds the index unless it has as many entries as there are messages. A restored database may lack it."""
    if size(db) != db.connection.scalar(sa.select(sa.func.count()).select_from(_MESSAGES)):
        rebuild(db)


def rebuild(db: Transaction) -> None:
    forget_all(db)
    if db.connection.dialect.name == "sqlite":
        index_all(db)
        return
    # Building a GIN index over all rows at once is many times faster than adding them to an existing one.
    execute = db.connection.exec_driver_sql
    definition = execute("SELECT pg_get_indexdef('message_terms'::regclass)").scalar_one()
    execute("DROP INDEX message_terms")
    index_all(db)
    execute(definition)


def forget(db: Transaction, message_ids: Sequence[int]) -> None:
    """Removes messages from the index, and skips those that are not in it.

    Call it before their text or attachments change or their rows are deleted, because FTS5 needs the old terms.
    Those stay in SQLite's file until `search_compaction.py` has rewritten the index.
    """
    is_sqlite, execute = db.connection.dialect.name == "sqlite", db.connection.execute
    entries = sa.table("message_index", sa.column("rowid" if is_sqlite else "id"))
    [key] = entries.c
    for start in range(0, len(message_ids), _BATCH):
        among = key.in_(message_ids[start : start + _BATCH])
        if not is_sqlite:
            execute(sa.delete(entries).where(among))
        elif rows := execute(INDEXED.where(_MESSAGES.c.id.in_(sa.select(key).where(among)))).all():
            removal = "INSERT INTO message_index (message_index, rowid, terms) VALUES ('delete', :id, :terms)"
            execute(sa.text(removal), [entry_of(row, row.home_id) for row in rows])


def forget_all(db: Transaction) -> None:
    is_sqlite = db.connection.dialect.name == "sqlite"
    db.connection.exec_driver_sql(
        "INSERT INTO message_index (message_index) VALUES ('delete-all')" if is_sqlite else "DELETE FROM message_index"
    )


def partition_of(message_id: int) -> str:
    return chr(0x100 + message_id // PARTITION)


def entry_of(message: Message | sa.Row[Any], home_id: int) -> dict[str, object]:
    scope, partition = scope_of(home_id, message.lane), partition_of(message.id)
    scopes = " ".join(f"{SCOPE}{each}" for each in dict.fromkeys([scope, scope_of(message.channel_id, message.lane)]))
    texts = [*(attachment["name"] for attachment in message.attachments or ()), message.text]
    # The scopes come first and a break last, so that every term of the text has a space on both sides.
    terms = f" {_BREAK} ".join([scopes, *_distinct_runs(texts), ""]).split()
    fitted = terms if len(terms) < _SURELY_FIT else _fitted(terms)
    return {"id": message.id, "scope": scope, "terms": partition + f" {partition}".join(fitted)}


def _distinct_runs(texts: Iterable[str]) -> Iterable[str]:
    return dict.fromkeys(" ".join([term for term, _, _ in run]) for text in texts for run in runs(text) if run)


def _fitted(terms: list[str]) -> Iterable[str]:
    """Truncates a message's terms to fit in a `tsvector`. Only text that was crafted to overflow one is affected."""
    room, seen = _DISTINCT_BYTES, set()
    for term in terms:
        if term not in seen:
            seen.add(term)
            if (room := room - len(term.encode()) - 3) < 0:
                yield _BREAK
                return
        yield term
