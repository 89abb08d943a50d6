"""Every place in the database that holds a channel's text, and what an erasure does there.

Rows that others refer to, or whose ids people hold, are blanked and not deleted: SQLite would give the ids out again,
and would search every table that refers to them.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import partial
from typing import Any

import sqlalchemy as sa

from orchestra.core.copies import Copies
from orchestra.store.attention import Alert
from orchestra.store.cards import Card, Grant
from orchestra.store.columns import Table
from orchestra.store.directory import Channel, Seat
from orchestra.store.erasures import Erasure
from orchestra.store.jobs import Job
from orchestra.store.notes import Memory, Todo
from orchestra.store.projects import Checkout
from orchestra.store.reviews import Review, ReviewNote
from orchestra.store.rows import Reader, table_of
from orchestra.store.summaries import HistorySummary
from orchestra.store.work import Dispatch, Event, Generation, HistoryEntry, Input, Message, ToolUse, Turn
from orchestra.text import frames

_KEYS = 20_000
_SPARED = 200
_TURNS, _MESSAGES, _USES = table_of(Turn), table_of(Message), table_of(ToolUse)
# In a JSON column, the other keys hold handles, ids and fixed words, which a message may happen to equal.
_TEXT_KEYS = frozenset({"text", "arguments", "cause", "detail", "description", "command", "status", "tool"})
_FIXED_STATUS = ("channel.closed", "task.closed")


@dataclass(frozen=True)
class Place:
    table: type[Table]
    # Each column that holds text, with what it holds once it is blank. None if the row goes instead.
    blank: Mapping[str, object] | None
    # Where a redacted message's copies are looked for.
    searched: Sequence[str] = ()
    # The column that says when it was last written, or `turn_id` for when that turn ended. Null means not yet.
    written: str | None = None
    # Whether retention takes it.
    expires: bool = False
    # Names a row within its channel.
    key: str = "id"

    def rows(self, channel_id: int, keys: Iterable[object]) -> dict[str, object]:
        """The filters that find these rows by their primary key."""
        within = {"channel_id": channel_id} if len(table_of(self.table).primary_key) > 1 else {}
        return {**within, self.key: tuple(keys)}


def _blanked(table: type[Table], written: str, /, **blank: object) -> Place:
    return Place(table, blank, tuple(blank), written, expires=True)


PLACES = (
    Place(Message, {"text": "", "attachments": None, "client_id": None, "source": None}, ["text"], "created_at", True),
    Place(Alert, None, (), "created_at", expires=True),
    Place(HistoryEntry, None, ["content"], "turn_id", expires=True),
    # It expires with the oldest turn that it draws on.
    Place(HistorySummary, None, (), "since", expires=True),
    Place(ToolUse, None, ["name", "arguments", "result"], "turn_id", expires=True),
    _blanked(Input, "turn_id", text="", about=""),
    _blanked(Dispatch, "ended_at", instruction="", given_id=None),
    _blanked(Turn, "ended_at", narration=[], plan=[], partial_text="", error=None, prompt_id=None),
    _blanked(Card, "ended_at", tool="", text="", options=[], answer="", call_id=""),
    _blanked(Job, "ended_at", description="", command=None, url=None, until=None, result=""),
    Place(Event, None, ["fields", "backstage_fields"], "at", expires=True, key="seq"),
    Place(ReviewNote, None, ["text"], "created_at", expires=True),
    Place(Review, None, key="turn_id"),
    Place(Todo, None, ["text"], "created_at"),
    Place(Grant, None, ["action"], "created_at"),
    Place(Seat, None, ["status"], key="agent"),
    Place(Checkout, None, key="project"),
    Place(Generation, {"preamble": "", "session_key": ""}, ["preamble"], "started_at"),
)
# Notes outlast their channel, but not a redaction of what they repeat.
_MEMORIES = Place(Memory, None, ["text"], "created_at")
# A model's own words cannot be searched for a copy, so every summary from after the message is blanked.
_SUMMARIES = Place(HistorySummary, {"text": ""}, ["text"], "created_at")


@dataclass(frozen=True)
class Redacted:
    """What a message held."""

    copies: Copies
    files: Sequence[int]


def places_for(erasure: Erasure) -> list[Place]:
    if erasure.kind == "message":
        return [place for place in (*PLACES, _MEMORIES, _SUMMARIES) if place.searched]
    return [place for place in PLACES if place.expires or erasure.kind == "channel"]


def texts_around(db: Reader, erasure: Erasure, texts: Sequence[str]) -> list[str]:
    """Of the newest messages that hold one of these texts, and keep it.

    If their copies lost it, an agent would lose what nobody redacted, and redacting them later would find no copy.
    """
    copies, column = Copies(texts), _MESSAGES.c
    starts = [column.text.contains(text.strip()[:100], autoescape=True) for text in texts if text.strip()]
    alike = sa.select(_MESSAGES).filter_by(channel_id=erasure.channel_id).where(sa.or_(sa.false(), *starts))
    return [
        each.text
        for each in db.select(Message, alike.order_by(column.id.desc()).limit(_SPARED))
        if copies.masked(told := frames.message(each.text)) != told
        and (
            each.author_kind == "human"
            or each.created_at < erasure.at
            or copies.masked(each.text, alone=False) == each.text
        )
    ]


def keys_after(db: Reader, erasure: Erasure, place: Place, after: object) -> list[Any]:
    """Of the next rows that the erasure concerns. It reads no text."""
    columns, channel = table_of(place.table).c, db.one(Channel, id=erasure.channel_id)
    statement = sa.select(key := columns[place.key]).where(_within(place, channel), *_of_age(place, erasure, channel))
    if after is not None:
        statement = statement.where(key > after)
    return list(db.connection.scalars(statement.order_by(key).limit(_KEYS)))


def changes_to(
    db: Reader, erasure: Erasure, place: Place, keys: Sequence[object], redacted: Redacted | None
) -> Iterator[tuple[Any, dict[str, Any] | None]]:
    """Each of these rows that has to change, with its new values, or None if it is to go."""
    for row in db.find(place.table, **place.rows(erasure.channel_id, keys)):
        if (values := _masked(place, row, redacted) if redacted else _erased(place, row, erasure)) is None:
            yield row, None
        elif changed := {name: value for name, value in values.items() if value != getattr(row, name)}:
            yield row, changed


def _within(place: Place, channel: Channel) -> sa.ColumnElement[bool]:
    columns = table_of(place.table).c
    if place.table is Memory:
        # The channel may have had another owner then. A note is saved in the commit that ends its call.
        saved = sa.select(_TURNS.c.agent, _USES.c.ended_at).join_from(_TURNS, _USES)
        saved = saved.where(_TURNS.c.channel_id == channel.id, _USES.c.name == "memory_save")
        return (columns.owner == channel.owner) | sa.tuple_(columns.agent, columns.created_at).in_(saved)
    if "channel_id" in columns:
        return columns.channel_id == channel.id
    return columns.turn_id.in_(sa.select(_TURNS.c.id).filter_by(channel_id=channel.id))


def _of_age(place: Place, erasure: Erasure, channel: Channel) -> list[sa.ColumnElement[bool]]:
    if erasure.kind == "channel" or place.written is None:
        return []
    written: sa.ColumnElement[datetime] = table_of(place.table).c[place.written]
    if place.written == "turn_id":
        written = sa.select(_TURNS.c.ended_at).where(_TURNS.c.id == written).scalar_subquery()
    if erasure.kind == "message":
        return [sa.or_(written.is_(None), written >= erasure.at)]
    return [written < erasure.at, *([written >= channel.erased_until] if channel.erased_until else [])]


def _erased(place: Place, row: Any, erasure: Erasure) -> Mapping[str, Any] | None:
    if place.table is Event and erasure.kind == "old":
        # Readers count on an unbroken line of events.
        return _rewritten(place, row, lambda _: "")
    if place.table is Message and place.blank:
        return {**place.blank, "redacted_by": row.redacted_by or "system"}
    return place.blank


def _masked(place: Place, row: Any, redacted: Redacted) -> dict[str, Any]:
    if place.table is Message:
        # What a human wrote is theirs, and a short reply is seldom a copy.
        return {} if row.author_kind == "human" else {"text": redacted.copies.masked(row.text, alone=False)}
    if place.table is HistoryEntry:
        return {"content": _masked_history(row.content, redacted)}
    if place.table is HistorySummary:
        return {"text": ""}
    return _rewritten(place, row, redacted.copies.masked)


def _masked_history(content: dict[str, Any], redacted: Redacted) -> dict[str, Any]:
    """Calls and results keep their ids, so they stay paired."""
    masked: dict[str, Any] = _walked(content, redacted.copies.masked, _TEXT_KEYS)
    if files := masked.get("attachments"):
        masked["attachments"] = [file for file in files if file["id"] not in redacted.files]
    # What the provider wants back is signed, so it cannot be edited. Earlier turns do without it.
    native = content.get("native")
    if masked != content or _walked(native, partial(redacted.copies.masked, alone=False), None) != native:
        masked.pop("native", None)
    return masked


def _rewritten(place: Place, row: Any, rewrite: Callable[[str], str]) -> dict[str, Any]:
    keys = _TEXT_KEYS - {"status"} if place.table is Event and row.kind in _FIXED_STATUS else _TEXT_KEYS
    return {name: _walked(getattr(row, name), rewrite, keys) for name in place.searched}


def _walked(value: Any, rewrite: Callable[[str], str], keys: frozenset[str] | None, *, is_text: bool = True) -> Any:
    """Rewrites the strings under these keys, or with None under all."""
    if isinstance(value, dict):
        return {key: _walked(each, rewrite, keys, is_text=keys is None or key in keys) for key, each in value.items()}
    if isinstance(value, list):
        return [_walked(each, rewrite, keys, is_text=is_text) for each in value]
    return rewrite(value) if is_text and isinstance(value, str) else value
