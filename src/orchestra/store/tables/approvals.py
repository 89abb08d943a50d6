"""Tables of the approvals and questions that agents put to humans, and of standing grants."""

from datetime import datetime
from typing import Any

from sqlalchemy import ColumnElement, Index, UniqueConstraint, literal_column
from sqlmodel import Field

from orchestra.core.approvals.policy import Basis, Effect
from orchestra.core.types import CardKind, CardState, Lane
from orchestra.store.tables.columns import Table, big, json, partial_index, word


class Card(Table, table=True):
    """An agent's request for approval, or its question. A request that a rule decided is recorded too."""

    __tablename__ = "cards"
    __table_args__ = (
        Index(None, "channel_id", "kind", "id"),
        Index(None, "channel_id", "seq"),
        partial_index("pending_cards", "ended_at", "channel_id", where="ended_at IS NULL"),
    )

    id: int = big(primary_key=True)
    channel_id: int = big(foreign_key="channels.id")
    # The seq of the event that announced the card.
    seq: int = big()
    lane: Lane = word()
    kind: CardKind = word()
    agent: str = Field(foreign_key="agents.handle")
    turn_id: int = big(foreign_key="turns.id", index=True)
    # These two identify the tool call that waits for the card. A replay that asks for the same thing takes it over.
    attempt: int
    call_id: str
    effect: Effect = word(default="other")
    tool: str = ""
    # The action to approve, or the question.
    text: str
    # For a request to publish: the parts that `text` is made of, as the fields of a `Publication`.
    publication: dict[str, Any] | None = json(default=None)
    options: list[str] = json(default=[])
    state: CardState = word(default="pending")
    basis: Basis | None = word(default=None)
    decided_by: str | None = None
    # A human's answer or comment, or the `deny` pattern that refused the action.
    answer: str = ""
    # The handle of whoever redacted the answer or comment.
    redacted_by: str | None = None
    # Whether the agent has been given the decision, which can be used only once.
    spent: bool = False
    created_at: datetime
    expires_at: datetime
    ended_at: datetime | None = None


class CardItem(Table, table=True):
    """The position in the conversation of a card's request, or of a human's response. The text is in the card."""

    __tablename__ = "card_items"
    __table_args__ = (
        Index(None, "channel_id", "seq"),
        partial_index("card_items_in_time", "channel_id", "created_at", where="NOT by_rule"),
        partial_index("card_items_among_messages", "after_message", "created_at", where="NOT by_rule"),
    )

    # The id is computed by `item_id`.
    id: int = big(primary_key=True, sa_column_kwargs={"autoincrement": False})
    card_id: int = big(foreign_key="cards.id", index=True)
    channel_id: int = big(foreign_key="channels.id")
    lane: Lane = word()
    # The seq of the event that opened the card or, for a response, of the one that ended it.
    seq: int = big()
    created_at: datetime
    # The id of the newest message in any channel when the item was created. It orders search results.
    after_message: int = big()
    # Whether a rule decided the card, so that no human was asked. Only exports list such an item.
    by_rule: bool
    # The item's search terms. They repeat the card's text, and `search.index_card` keeps them up to date.
    terms: str = ""


# This condition must be spelled exactly as in the partial indexes, or SQLite would not use them.
PUT_TO_A_HUMAN: ColumnElement[bool] = literal_column("NOT by_rule")


def item_id(card_id: int, *, is_response: bool) -> int:
    """Returns the id of a card's request or response item. It is negative, so that no message has the same id."""
    return -(2 * card_id + is_response)


class Grant(Table, table=True):
    """One command or tool that an agent may use in a channel without a card."""

    __tablename__ = "grants"
    # The constraint uses the action's digest, because PostgreSQL cannot index a long text.
    __table_args__ = (UniqueConstraint("channel_id", "agent", "digest"), {"sqlite_autoincrement": True})

    id: int = big(primary_key=True)
    channel_id: int = big(foreign_key="channels.id")
    agent: str = Field(foreign_key="agents.handle")
    lane: Lane = word()
    action: str
    digest: str
    granted_by: str
    created_at: datetime
