"""Tables of what agents ask of humans."""

from datetime import datetime
from typing import Literal

from sqlalchemy import Index, UniqueConstraint
from sqlmodel import Field

from orchestra.core.approvals import Basis, Effect
from orchestra.core.words import CardState, Lane
from orchestra.store.columns import Table, big, json, partial_index, word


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
    kind: Literal["approval", "question"] = word()
    agent: str = Field(foreign_key="agents.handle")
    turn_id: int = big(foreign_key="turns.id", index=True)
    # The call that waits for it. A replay that asks for the same thing takes the card over.
    attempt: int
    call_id: str
    effect: Effect = word(default="other")
    tool: str = ""
    # The action or the question.
    text: str
    options: list[str] = json(default=[])
    state: CardState = word(default="pending")
    basis: Basis | None = word(default=None)
    decided_by: str | None = None
    # A human's answer or comment, or the `deny` pattern.
    answer: str = ""
    # The agent has had the decision, so it cannot serve again.
    spent: bool = False
    created_at: datetime
    expires_at: datetime
    ended_at: datetime | None = None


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
