"""Tables of schedules and webhooks. None holds a message's text, or a foreign key to anything that can be erased."""

from datetime import datetime
from typing import ClassVar, Literal

from sqlalchemy import Index, UniqueConstraint
from sqlmodel import Field

from orchestra.core.automation import DeliveryState, Topic, WebhookFormat
from orchestra.store.tables.columns import Table, big, json, word


class Automation(Table):
    """What the three kinds share."""

    noun: ClassVar[str]

    id: int = big(primary_key=True)
    channel_id: int = big(foreign_key="channels.id")
    name: str
    paused: bool
    # Who last changed it, which decides whether it lapses (`core/automation.py`). `system` is a crew file.
    set_by: str


class Schedule(Automation, table=True):
    """With `cron`, or a check-in with `quiet_minutes`."""

    __tablename__ = "schedules"
    __table_args__ = (UniqueConstraint("channel_id", "name"),)
    noun: ClassVar[str] = "schedule"

    cron: str | None
    time_zone: str
    quiet_minutes: int | None
    agent: str | None
    prompt: str
    # The fields that a crew file last set.
    applied: list[str] = json(default=[])
    # When to look at it next, and the time that this was reckoned from: for a check-in, the start of the quiet.
    due_at: datetime | None = Field(None, index=True)
    planned_at: datetime | None = Field(None, index=True)
    # The channel's newest message when it was last looked at, and whether a newer one calls for another look.
    seen_seq: int = big(default=0)
    listens: bool = Field(False, index=True)
    # The last `due_at` that was acted on. A clock that goes back does not bring it round again.
    spent_at: datetime | None = None
    # Check-ins since a human last wrote.
    in_a_row: int = 0
    ran_at: datetime | None = None
    skipped: str | None = None
    # Of the last run that woke an agent.
    chain_id: int | None = big(default=None)
    turn_id: int | None = big(default=None)


class IncomingWebhook(Automation, table=True):
    __tablename__ = "incoming_webhooks"
    # An id is part of its posts' idempotency keys, so it must not be used again.
    __table_args__ = (UniqueConstraint("channel_id", "name"), {"sqlite_autoincrement": True})
    noun: ClassVar[str] = "incoming webhook"

    digest: str = Field(unique=True)
    wakes: str | None
    last_post_at: datetime | None = None
    # The rate limit's bucket, as of that post.
    owed_s: float = 0
    turn_id: int | None = big(default=None)


class OutgoingWebhook(Automation, table=True):
    __tablename__ = "outgoing_webhooks"
    __table_args__ = (UniqueConstraint("channel_id", "name"), {"sqlite_autoincrement": True})
    noun: ClassVar[str] = "outgoing webhook"

    sealed_url: str
    host: str
    # An admin gave an address that nobody else may. One that was public then must stay public.
    is_internal: bool
    sealed_secret: str
    events: list[Topic] = json()
    format: WebhookFormat = word()
    # The channel's events up to here have their deliveries.
    cursor: int = big()


class Delivery(Table, table=True):
    """Its body is written for each attempt, so text that has been redacted or erased since is not sent."""

    __tablename__ = "deliveries"
    __table_args__ = (Index(None, "outgoing_id", "id"), {"sqlite_autoincrement": True})

    id: int = big(primary_key=True)
    outgoing_id: int = big(foreign_key="outgoing_webhooks.id")
    channel_id: int = big(foreign_key="channels.id")
    webhook_id: str
    event: Topic | Literal["test"] = word()
    # Of the event that it reports.
    seq: int = big()
    state: DeliveryState = word(default="pending")
    attempts: int = 0
    status: int | None = None
    result: str = ""
    created_at: datetime
    # Null once it has ended. During an attempt: when that may be taken for lost.
    next_attempt_at: datetime | None = Field(index=True)
