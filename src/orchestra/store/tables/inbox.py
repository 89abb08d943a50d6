"""Tables of people's inboxes and their push notifications."""

from datetime import datetime

from sqlalchemy import Index
from sqlmodel import Field

from orchestra.core.types import AlertKind
from orchestra.store.tables.columns import Table, big, word


class Alert(Table, table=True):
    """An item in someone's inbox. It is shown for as long as `queries.inbox.alerts` finds that it needs attention.

    It holds no text. The text is read, with an access check, from the message or card that the alert points to.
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
    # The seq of the message or card that the alert is about.
    seq: int = big()
    message_id: int | None = big(default=None, foreign_key="messages.id")
    card_id: int | None = big(default=None, foreign_key="cards.id")
    turn_id: int | None = big(default=None, foreign_key="turns.id")
    created_at: datetime


class PushKey(Table, table=True):
    """The key pair by which push services identify this installation (RFC 8292). There is at most one row."""

    __tablename__ = "push_key"

    id: int = Field(primary_key=True)
    public: str
    sealed: str


class Subscription(Table, table=True):
    """A browser's Web Push subscription. It belongs to a session, and is deleted with it."""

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
    """An alert that has yet to be sent to one subscription.

    The table has no foreign keys, so that someone signing out at that moment cannot fail the commit of an agent's
    reply.
    """

    __tablename__ = "pushes"

    subscription_id: int = big(primary_key=True)
    alert_id: int = big(primary_key=True)
    due_at: datetime = Field(index=True)
    failures: int = 0
