"""Tables of what needs a human."""

from datetime import datetime

from sqlalchemy import Index
from sqlmodel import Field

from orchestra.core.types import AlertKind
from orchestra.store.tables.columns import Table, big, word


class Alert(Table, table=True):
    """An item of someone's inbox, for as long as `queries.inbox.alerts` finds that it needs them.

    It holds no text: that is read, with its access check, from what it points to.
    """

    __tablename__ = "alerts"
    __table_args__ = (
        Index(None, "human", "id"),
        Index(None, "human", "kind", "id"),
        Index(None, "human", "kind", "channel_id", "seq"),
        {"sqlite_autoincrement": True},
    )

    id: int = big(primary_key=True)
    human: str = Field(foreign_key="humans.handle")
    channel_id: int = big(foreign_key="channels.id")
    kind: AlertKind = word()
    # Of the message or card that it is about.
    seq: int = big()
    message_id: int | None = big(default=None, foreign_key="messages.id")
    card_id: int | None = big(default=None, foreign_key="cards.id")
    turn_id: int | None = big(default=None, foreign_key="turns.id")
    created_at: datetime


class PushKey(Table, table=True):
    """At most one row: the key by which push services know this installation (RFC 8292)."""

    __tablename__ = "push_key"

    id: int = Field(primary_key=True)
    public: str
    sealed: str


class Subscription(Table, table=True):
    """Where a browser takes pushes. It belongs to a session, and goes with it."""

    __tablename__ = "subscriptions"
    __table_args__ = ({"sqlite_autoincrement": True},)

    id: int = big(primary_key=True)
    session: str = Field(foreign_key="tokens.digest", ondelete="CASCADE", unique=True)
    human: str = Field(index=True)
    endpoint: str
    p256dh: str
    auth: str
    # This installation's address, which tells a push service who is sending.
    contact: str
    created_at: datetime


class Push(Table, table=True):
    """An alert that a subscription has yet to be sent.

    With no foreign keys, so that someone who signs out at that moment cannot fail the commit of an agent's reply.
    """

    __tablename__ = "pushes"

    subscription_id: int = big(primary_key=True)
    alert_id: int = big(primary_key=True)
    due_at: datetime = Field(index=True)
    failures: int = 0
