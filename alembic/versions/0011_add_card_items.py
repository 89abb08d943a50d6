"""Add card items, which place questions, approvals and their responses among messages."""

from collections.abc import Iterator
from datetime import datetime
from typing import Any

import sqlalchemy as sa
from alembic import op

from orchestra.store.search import item_terms
from orchestra.store.tables.approvals import item_id

revision = "0011"
down_revision = "0010"

BIG = sa.BigInteger().with_variant(sa.Integer(), "sqlite")
TIME = sa.DateTime(timezone=True)
BATCH = 500

MESSAGES = sa.table("messages", sa.column("id"), sa.column("created_at", TIME))
EVENTS = sa.table("events", *map(sa.column, ("channel_id", "seq", "kind")), sa.column("fields", sa.JSON))
CARDS = sa.table(
    "cards",
    *map(sa.column, ("id", "channel_id", "seq", "lane", "tool", "text", "basis", "answer")),
    sa.column("options", sa.JSON),
    sa.column("created_at", TIME),
    sa.column("ended_at", TIME),
)


def upgrade() -> None:
    items = op.create_table(
        "card_items",
        sa.Column("id", BIG, nullable=False, autoincrement=False),
        sa.Column("card_id", BIG, nullable=False),
        sa.Column("channel_id", BIG, nullable=False),
        sa.Column("lane", sa.Text(), nullable=False),
        sa.Column("seq", BIG, nullable=False),
        sa.Column("created_at", TIME, nullable=False),
        sa.Column("after_message", BIG, nullable=False),
        sa.Column("by_rule", sa.Boolean(), nullable=False),
        sa.Column("terms", sa.String(), nullable=False),
        sa.ForeignKeyConstraint(["card_id"], ["cards.id"], name="fk_card_items_card_id"),
        sa.ForeignKeyConstraint(["channel_id"], ["channels.id"], name="fk_card_items_channel_id"),
        sa.PrimaryKeyConstraint("id", name="pk_card_items"),
    )
    connection, after = op.get_bind(), 0
    endings = _endings(connection)
    in_order = sa.select(CARDS).order_by(CARDS.c.id).limit(BATCH)
    while cards := connection.execute(in_order.where(CARDS.c.id > after)).all():
        connection.execute(items.insert(), [item for card in cards for item in _items(connection, card, endings)])
        after = cards[-1].id

    op.create_index("ix_card_items_card_id", "card_items", ["card_id"])
    op.create_index("ix_card_items_channel_id_seq", "card_items", ["channel_id", "seq"])
    for name, table, columns, where in (
        ("card_items_in_time", "card_items", ["channel_id", "created_at"], "NOT by_rule"),
        ("card_items_among_messages", "card_items", ["after_message", "created_at"], "NOT by_rule"),
        ("inputs_of_a_message", "inputs", ["message_id"], "message_id IS NOT NULL"),
    ):
        op.create_index(name, table, columns, sqlite_where=sa.text(where), postgresql_where=sa.text(where))


def _endings(connection: sa.Connection) -> dict[int, int]:
    """The seq of the event at which a human ended each card, by the card's id."""
    ended = sa.select(EVENTS).where(EVENTS.c.kind.in_(["approval.ended", "question.ended"]))
    by_humans = connection.execute(ended.where(EVENTS.c.fields["by"].as_string().is_not(None)))
    return {event.fields.get("approval_id") or event.fields["question_id"]: event.seq for event in by_humans}


def _items(connection: sa.Connection, card: sa.Row[Any], endings: dict[int, int]) -> Iterator[dict[str, object]]:
    by_rule = card.basis not in (None, "human") and card.id not in endings
    places = [(False, card.seq, card.created_at)]
    if card.id in endings:
        places.append((True, endings[card.id], card.ended_at))
    for is_response, seq, at in places:
        yield {
            "id": item_id(card.id, is_response=is_response),
            "card_id": card.id,
            "channel_id": card.channel_id,
            "lane": card.lane,
            "seq": seq,
            "created_at": at,
            "after_message": 0 if by_rule else _last_message_at(connection, at),
            "by_rule": by_rule,
            "terms": "" if by_rule else item_terms(card, is_response=is_response),
        }


def _last_message_at(connection: sa.Connection, at: datetime) -> int:
    """The id of the last message up to a time. It bisects the ids, since no index orders all messages by time."""
    low, high = 0, connection.scalar(sa.select(sa.func.max(MESSAGES.c.id))) or 0
    while low < high:
        middle = (low + high + 1) // 2
        first = sa.select(MESSAGES.c.created_at).where(MESSAGES.c.id >= middle).order_by(MESSAGES.c.id).limit(1)
        low, high = (middle, high) if connection.execute(first).scalar_one() <= at else (low, middle - 1)
    return low
