"""Tables of a channel's messages and events."""

from datetime import datetime
from typing import Any

from sqlalchemy import Index, UniqueConstraint
from typing_extensions import TypedDict

from orchestra.core.network.search import WebSource
from orchestra.core.types import AuthorKind, Lane, NoteKind
from orchestra.store.tables.columns import Table, big, json, partial_index, word


class EventRow(Table, table=True):
    __tablename__ = "events"
    __table_args__ = ({"sqlite_with_rowid": False},)

    channel_id: int = big(primary_key=True, foreign_key="channels.id")
    seq: int = big(primary_key=True)
    kind: str
    at: datetime
    # A backstage event is hidden whole. A front event may have further fields that only backstage readers get.
    lane: Lane = word()
    fields: dict[str, Any] = json()
    backstage_fields: dict[str, Any] | None = json()


class Routing(TypedDict, total=False):
    """Where a message went, as lists of handles. Empty lists are left out."""

    # The humans that it mentions.
    notified: list[str]
    # The crew agents that a dispatch's instruction is for.
    recipients: list[str]
    # What a human's message did when it was posted. `PostedView` describes these.
    woke: list[str]
    steered: list[str]
    answered: list[str]
    unknown_mentions: list[str]
    not_allowed: list[str]
    # The agents that later received the message in the middle of a turn, and those that were stopped before they
    # received it.
    heard_midway: list[str]
    cancelled: list[str]
    # The id of the question that the message answers. This is the one list that does not hold handles.
    question: list[str]


class Message(Table, table=True):
    __tablename__ = "messages"
    __table_args__ = (
        UniqueConstraint("channel_id", "lane", "seq"),
        partial_index("sent_once", "channel_id", "author", "client_id", where="client_id IS NOT NULL", unique=True),
    )

    id: int = big(primary_key=True)
    channel_id: int = big(foreign_key="channels.id")
    # The seq of the message's `message.posted` event.
    seq: int = big()
    lane: Lane = word()
    author: str
    author_kind: AuthorKind = word()
    text: str
    client_id: str | None = None
    turn_id: int | None = big(default=None, foreign_key="turns.id")
    routing: Routing = json()
    created_at: datetime
    # The id of the message that it quotes, in the same channel.
    reply_to: int | None = big(default=None)
    # The attached files, each with `id`, `name`, `media_type` and `size`.
    attachments: list[dict[str, Any]] | None = json(default=None)
    # For a reply: the pages that its turn's web searches cited.
    sources: list[WebSource] | None = json(default=None)
    # For automated text, whose author is `system`: the webhook or schedule that it came from.
    source: str | None = None
    # Whether it is a webhook's post that did not match the webhook's `when`. No prompt tells an agent of it.
    is_unmatched: bool = False
    # The handle of whoever redacted the message.
    redacted_by: str | None = None
    # For some of Orchestra's own notes: what the note announces, and the pull request URL that its text ends with.
    note: NoteKind | None = word(default=None)
    link: str | None = None
    # The thread that hangs from it, and the chain that a human's message opened.
    thread_id: int | None = big(default=None)
    chain_id: int | None = big(default=None)
    # How often its author has edited it, and when they last did.
    edits: int = 0
    edited_at: datetime | None = None


class MessageVersion(Table, table=True):
    """A text that a message had until an edit replaced it."""

    __tablename__ = "message_versions"
    __table_args__ = (
        UniqueConstraint("message_id", "number"),
        Index(None, "channel_id", "replaced_seq"),
        {"sqlite_autoincrement": True},
    )

    id: int = big(primary_key=True)
    channel_id: int = big(foreign_key="channels.id")
    message_id: int = big(foreign_key="messages.id")
    # How many edits came before this text.
    number: int
    author: str
    text: str
    # The message's `created_at`, so that retention removes a message and its versions together.
    posted_at: datetime
    written_at: datetime
    # The seq of the `message.edited` event that replaced it.
    replaced_seq: int = big()
    # The agents that had the message by then as an answer or in the middle of a turn, which a history may not record.
    read_by: list[str] = json()
