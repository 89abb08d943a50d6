"""Tables of schedules and webhooks. None holds a message's text, or a foreign key to anything that can be erased."""

from datetime import datetime
from typing import Any, ClassVar, Literal

from sqlalchemy import Index, UniqueConstraint
from sqlmodel import Field

from orchestra.core.automation import DeliveryState, Topic, WebhookFormat
from orchestra.store.tables.columns import Table, big, json, word


class Automation(Table):
    """The columns that schedules, incoming webhooks and outgoing webhooks share."""

    noun: ClassVar[str]

    id: int = big(primary_key=True)
    channel_id: int = big(foreign_key="channels.id")
    name: str
    paused: bool
    # The handle of its last editor, or `system` for a crew file. It stops working ("lapses") if that person loses the
    # access that it needs: see `core/automation.py`.
    set_by: str
    # The fields that a crew file last set.
    applied: list[str] = json(default=[])


class Schedule(Automation, table=True):
    """A prompt that wakes an agent, either at the times in `cron` or, as a check-in, after `quiet_minutes` of quiet."""

    __tablename__ = "schedules"
    __table_args__ = (UniqueConstraint("channel_id", "name"),)
    noun: ClassVar[str] = "schedule"

    cron: str | None
    time_zone: str
    quiet_minutes: int | None
    agent: str | None
    prompt: str
    # Whether each run opens a thread.
    thread: bool = False
    # When the schedule is next due, and the time from which that was computed. For a check-in, the latter is when the
    # channel fell quiet.
    due_at: datetime | None = Field(None, index=True)
    planned_at: datetime | None = Field(None, index=True)
    # The channel's seq when the schedule was last evaluated, and whether a newer message triggers another evaluation.
    seen_seq: int = big(default=0)
    listens: bool = Field(False, index=True)
    # The last `due_at` that was acted on. It keeps a run from being repeated if the clock is set back.
    spent_at: datetime | None = None
    # The number of check-ins since a human last wrote.
    in_a_row: int = 0
    ran_at: datetime | None = None
    skipped: str | None = None
    # The chain and the turn of the last run that woke an agent.
    chain_id: int | None = big(default=None)
    turn_id: int | None = big(default=None)
    # The number of runs in a row that have failed. A run that went well resets it when the next one starts.
    failures: int = 0
    # Whether the last run is in a thread and has yet to be counted. A thread's commit cannot write this row.
    awaits_outcome: bool = Field(False, index=True)


class IncomingWebhook(Automation, table=True):
    __tablename__ = "incoming_webhooks"
    # An id is part of its posts' idempotency keys, so it must not be used again.
    __table_args__ = (UniqueConstraint("channel_id", "name"), {"sqlite_autoincrement": True})
    noun: ClassVar[str] = "incoming webhook"

    digest: str = Field(unique=True)
    wakes: str | None
    # Whether each post that wakes an agent opens a thread.
    thread: bool = False
    # What a post must have to reach an agent: see `core/webhooks/conditions.py`.
    when: dict[str, Any] = json(default={})
    prompt: str = ""
    # If it is set, a post must be signed with it.
    sealed_signing_secret: str | None = None
    last_post_at: datetime | None = None
    # The level of the rate limit's leaky bucket at `last_post_at`, in the seconds that it takes to drain.
    owed_s: float = 0
    turn_id: int | None = big(default=None)


class OutgoingWebhook(Automation, table=True):
    __tablename__ = "outgoing_webhooks"
    __table_args__ = (UniqueConstraint("channel_id", "name"), {"sqlite_autoincrement": True})
    noun: ClassVar[str] = "outgoing webhook"

    sealed_url: str
    host: str
    # Whether the URL is an internal address, which only an admin may set. Any other must stay public at each delivery.
    is_internal: bool
    sealed_secret: str
    events: list[Topic] = json()
    format: WebhookFormat = word()
    # The seq up to which deliveries have been created for the channel's events.
    cursor: int = big()


class Delivery(Table, table=True):
    """One event that an outgoing webhook has to report, and the outcome of its attempts.

    The request's body is not stored but built for each attempt, so text that was redacted or erased since is not sent.
    """

    __tablename__ = "deliveries"
    __table_args__ = (Index(None, "outgoing_id", "id"), {"sqlite_autoincrement": True})

    id: int = big(primary_key=True)
    outgoing_id: int = big(foreign_key="outgoing_webhooks.id")
    # The channel that the event is in, which may be a thread of the webhook's.
    channel_id: int = big(foreign_key="channels.id")
    webhook_id: str
    event: Topic | Literal["test"] = word()
    # The seq of the event that the delivery reports.
    seq: int = big()
    state: DeliveryState = word(default="pending")
    attempts: int = 0
    status: int | None = None
    result: str = ""
    created_at: datetime
    # When to try next, or null once the delivery has ended. During an attempt, it is when that attempt counts as lost.
    next_attempt_at: datetime | None = Field(index=True)


class ThreadActivity(Table, table=True):
    """Tells one outgoing webhook or check-in of a channel that a thread has new events. It deletes the row once read.

    So none of them has to look at idle threads. With no foreign key, a thread's commit waits for no lock on theirs.
    """

    __tablename__ = "thread_activity"

    id: int = big(primary_key=True)
    outgoing_id: int | None = big(default=None, index=True)
    schedule_id: int | None = big(default=None, index=True)
    # The thread, and the seqs that its new events are above and up to.
    channel_id: int = big()
    after: int = big()
    until: int = big()
    at: datetime
