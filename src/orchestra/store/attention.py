"""Tables of what needs a human."""

from datetime import datetime

from sqlalchemy import Index
from sqlmodel import Field

from orchestra.core.words import AlertKind
from orchestra.store.columns import Table, big, word


class Alert(Table, table=True):
    """An item of someone's inbox. It holds no text: that is read, with its access check, from what it points to."""

    __tablename__ = "alerts"
    __table_args__ = (Index(None, "human", "id"), {"sqlite_autoincrement": True})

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
