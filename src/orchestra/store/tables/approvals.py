"""Tables of what agents ask of humans."""

from datetime import datetime
from typing import Any

from sqlalchemy import ColumnElement, Index, UniqueConstraint, literal_column
from sqlmodel import Field

from orchestra.core.approvals.policy import Basis, Effect
from orchestra.core.types import CardKind, CardState, Lane
from orchestra.store.tables.columns import Table, big, json, partial_index, word


class Card(Table, table=True):
    """An approval or a question. One that a rule decided is recorded too."""

    __tablename__ = "cards"
    __table_args__ = (
        Index(None, "channel_id", "kind", "id"),
        Index(None, "channel_id", "seq"),
        partial_index("pending_cards", "ended_at", "channel_id", where="ended_at IS NULL"),
    )

    id: int = big(primary_key=True)
    channel_id: int = big(foreign_key="channels.id")
    # Of the event that announced it.
    seq: int = big()
    lane: Lane = word()
    kind: CardKind = word()
    agent: str = Field(foreign_key="agents.handle")
    turn_id: int = big(foreign_key="turns.id", index=True)
    # The call that waits for it. A replay that asks for the same thing takes the card over.
    attempt: int
    call_id: str
    effect: Effect = word(default="other")
    tool: str = ""
    # The action or the question.
    text: str
    # For a request to publish: the parts that `text` is made of, as the fields of a `Publication`.
    publication: dict[str, Any] | None = json(default=None)
    options: list[str] = json(default=[])
    state: CardState = word(default="pending")
    basis: Basis | None = word(default=None)
    decided_by: str | None = None
    # A human's answer or comment, or the `deny` pattern.
    answer: str = ""
    # Who took the answer or comment away.
    redacted_by: str | None = None
    # The agent has had the decision, so it cannot serve again.
    spent: bool = False
    created_at: datetime
    expires_at: datetime
    ended_at: datetime | None = None


class CardItem(Table, table=True):
    """The place in the conversation of what a card asks, or of a human's response to it. The text is the card's."""

    __tablename__ = "card_items"
    __table_args__ = (
        Index(None, "channel_id", "seq"),
        partial_index("card_items_in_time", "channel_id", "created_at", where="NOT by_rule"),
        partial_index("card_items_among_messages", "after_message", "created_at", where="NOT by_rule"),
    )

    # From `item_id`.
    id: int = big(primary_key=True, sa_column_kwargs={"autoincrement": False})
    card_id: int = big(foreign_key="cards.id", index=True)
    channel_id: int = big(foreign_key="channels.id")
    lane: Lane = word()
    # Of the event that opened the card, or that ended it.
    seq: int = big()
    created_at: datetime
    # The id of the newest message in any channel at that moment. It orders search results.
    after_message: int = big()
    # A rule decided the card, so no human was asked. Only exports list such an item.
    by_rule: bool
    # The words that search finds it by. They repeat the card's text: see `search.index_card`.
    terms: str = ""


# Spelled as in the partial indexes, or SQLite would not use them.
PUT_TO_A_HUMAN: ColumnElement[bool] = literal_column("NOT by_rule")


def item_id(card_id: int, *, is_response: bool) -> int:
    """The id of a card's item. It is negative, so that no message has the same one."""
    return -(2 * card_id + is_response)


class Grant(Table, table=True):
    """One command or tool that an agent may use in a channel without a card."""

    __tablename__ = "grants"
    # By digest, since PostgreSQL cannot index a long text.
    __table_args__ = (UniqueConstraint("channel_id", "agent", "digest"), {"sqlite_autoincrement": True})

    id: int = big(primary_key=True)
    channel_id: int = big(foreign_key="channels.id")
    agent: str = Field(foreign_key="agents.handle")
    lane: Lane = word()
    action: str
    digest: str
    granted_by: str
    created_at: datetime
