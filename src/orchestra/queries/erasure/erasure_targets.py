"""Lists every place in the database that holds a channel's text, and selects the rows that an erasure must check.

Rows that others refer to, or whose ids people hold, are blanked and not deleted: SQLite would give the ids out again,
and would search every table that refers to them.
"""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any

import sqlalchemy as sa

from orchestra.core.erasure.removal import Removal
from orchestra.store.rows import Reader
from orchestra.store.tables import (
    Alert,
    Attachment,
    Card,
    Channel,
    Checkout,
    Delivery,
    Dispatch,
    Erasure,
    EventRow,
    Generation,
    Grant,
    HistoryEntry,
    HistorySummary,
    HostVisit,
    IncomingWebhook,
    Input,
    Job,
    LabelledIssue,
    Memory,
    Message,
    MessageVersion,
    PullRequestWatch,
    Review,
    ReviewNote,
    RosterEntry,
    Schedule,
    SkillProposal,
    Table,
    Todo,
    ToolUse,
    Turn,
    Workspace,
    table_of,
)

_KEYS = 20_000
# The column that names the turn which produced a row.
_TURN_COLUMNS: dict[type, str] = {HistoryEntry: "turn_id", ToolUse: "turn_id", Dispatch: "sent_in_turn", Turn: "id"}
# With more fragments of text than this, reading every row is quicker than having the database look for each.
_FRAGMENTS = 50
_TURNS, _INPUTS = table_of(Turn), table_of(Input)
INPUT_HAS_TEXT = (_INPUTS.c.text != "") | (_INPUTS.c.about != "")


@dataclass(frozen=True)
class ErasureTarget:
    table: type[Table]
    # The columns that hold text.
    texts: Sequence[str] = ()
    # The values to set on retention or the channel's deletion. None if the row is deleted instead.
    blank: Mapping[str, object] | None = None
    # The column that gives a row's age for retention, or `turn_id` to use that turn's end. None if it never expires.
    dated_by: str | None = None
    # The column that identifies a row within its channel.
    key: str = "id"

    def rows(self, channel_id: int, keys: Iterable[object]) -> dict[str, object]:
        """Returns the filters that find a channel's rows with these keys, by their primary key."""
        within = {"channel_id": channel_id} if len(table_of(self.table).primary_key) > 1 else {}
        return {**within, self.key: tuple(keys)}


def _blanked(table: type[Table], dated_by: str | None, /, **blank: object) -> ErasureTarget:
    return ErasureTarget(table, tuple(blank), blank, dated_by)


# A channel's deletion works through these in batches.
BULK = (
    ErasureTarget(
        Message,
        ["text", "link", "attachments", "sources", "client_id"],
        {"text": "", **dict.fromkeys(["note", "link", "attachments", "sources", "client_id", "source"])},
        "created_at",
    ),
    # These come after messages, or an edit could move a text here from a message that is still to be erased.
    ErasureTarget(MessageVersion, ["text"], dated_by="posted_at"),
    ErasureTarget(Alert, dated_by="created_at"),
    ErasureTarget(HistoryEntry, ["content"], dated_by="turn_id"),
    # A summary expires with the oldest turn that it draws on.
    ErasureTarget(HistorySummary, ["text"], dated_by="since"),
    ErasureTarget(ToolUse, ["name", "arguments", "result"], dated_by="turn_id"),
    _blanked(Input, "created_at", text="", about=""),
    _blanked(Dispatch, "ended_at", instruction="", given_id=None),
    ErasureTarget(
        Turn,
        ["narration", "plan", "sources", "partial_text", "error"],
        {"narration": [], "plan": [], "sources": None, "partial_text": "", "error": None, "prompt_id": None},
        "ended_at",
    ),
    ErasureTarget(
        Card,
        ["tool", "text", "publication", "options", "answer"],
        {"tool": "", "text": "", "publication": None, "options": [], "answer": "", "call_id": ""},
        "ended_at",
    ),
    _blanked(Job, "ended_at", description="", command=None, url=None, until=None, result=""),
    ErasureTarget(EventRow, ["fields", "backstage_fields"], dated_by="at", key="seq"),
    ErasureTarget(ReviewNote, ["text"], dated_by="created_at"),
    ErasureTarget(Review, key="turn_id"),
    ErasureTarget(HostVisit, ["host", "refusal"], dated_by="created_at"),
    ErasureTarget(SkillProposal, ["name", "description", "body", "files", "reason"], dated_by="created_at"),
    ErasureTarget(Todo, ["text"]),
    ErasureTarget(Grant, ["action"]),
    ErasureTarget(RosterEntry, ["status"], key="agent"),
    ErasureTarget(Checkout, ["output"], key="project"),
    ErasureTarget(PullRequestWatch, key="project"),
    ErasureTarget(LabelledIssue, key="number"),
    ErasureTarget(Generation, ["preamble"], {"preamble": "", "session_key": ""}),
)
# A channel's deletion clears these in its first commit, except for memories, which outlast their channel.
OTHERS = (
    ErasureTarget(Channel, ["goal", "context"]),
    ErasureTarget(Attachment, ["name", "path"]),
    ErasureTarget(Schedule, ["prompt"]),
    ErasureTarget(IncomingWebhook, ["prompt", "when"]),
    ErasureTarget(Delivery, ["result"]),
    ErasureTarget(Workspace, ["left"], key="channel_id"),
    ErasureTarget(Memory, ["text"]),
)
ERASURE_TARGETS = (*BULK, *OTHERS)
# The places that jobs write to. Jobs keep running during an erasure, so they may report the text again until their host
# has been told of it.
FROM_JOBS = tuple(place for place in ERASURE_TARGETS if place.table in (Job, Input))


def erasure_targets_for(erasure: Erasure) -> list[ErasureTarget]:
    if erasure.kind == "text":
        return [place for place in ERASURE_TARGETS if place.texts]
    return [place for place in BULK if place.dated_by or erasure.kind == "channel"]


def keys_after(
    db: Reader, channel_id: int, place: ErasureTarget, conditions: Sequence[sa.ColumnElement[bool]], after: object
) -> list[Any]:
    """Returns the next batch of keys, above `after`, of the channel's rows that meet the conditions."""
    key = table_of(place.table).c[place.key]
    statement = sa.select(key).where(within(place, channel_id), *conditions)
    if after is not None:
        statement = statement.where(key > after)
    return list(db.connection.scalars(statement.order_by(key).limit(_KEYS)))


def within(place: ErasureTarget, channel_id: int) -> sa.ColumnElement[bool]:
    columns = table_of(place.table).c
    if place.table is Memory:
        # Memories have no channel column, so `row_edits.py` picks out those that belong to the channel.
        return sa.true()
    if place.table is Channel:
        # A thread's row shows its parent's goal and context, which must not be written to it.
        return (columns.id == channel_id) & columns.root_message_id.is_(None)
    if "channel_id" in columns:
        return columns.channel_id == channel_id
    return columns.turn_id.in_(sa.select(_TURNS.c.id).filter_by(channel_id=channel_id))


def expired(place: ErasureTarget, before: datetime, erased_until: datetime | None) -> list[sa.ColumnElement[bool]]:
    written: sa.ColumnElement[datetime] = table_of(place.table).c[place.dated_by or ""]
    if place.dated_by == "turn_id":
        written = sa.select(_TURNS.c.ended_at).where(_TURNS.c.id == written).scalar_subquery()
    if place.table is Input:
        # Inputs get no lower bound, because an old database may hold undelivered ones from before `erased_until`.
        return [written < before, INPUT_HAS_TEXT]
    return [written < before, *([written >= erased_until] if erased_until else [])]


def may_hold(place: ErasureTarget, removal: Removal) -> sa.ColumnElement[bool]:
    """Returns a condition that selects every row that the removal would change, and few others."""
    columns = table_of(place.table).c
    if place.table is Attachment:
        return sa.true() if removal.texts else sa.false()
    exact, repeats = removal.exact.fragments, removal.repeats.fragments
    if exact is None or repeats is None or len(exact | repeats) > _FRAGMENTS:
        return sa.true()
    tests = [_contains(columns[name], fragment) for name in place.texts for fragment in sorted(exact | repeats)]
    if "copies" in columns:
        tests.append(copies_any(columns.copies, removal.sources))
    if removal.source and place.table is Input:
        tests.append(columns.card_id.is_not(None))
    if removal.files and place.table is HistoryEntry:
        tests.append(_contains(columns.content, '"attachments"'))
    if removal.files and place.table is Message:
        tests.append(columns.attachments.is_not(None))
    if removal.turn_id and (turn := _TURN_COLUMNS.get(place.table)):
        tests.append(columns[turn] == removal.turn_id)
    return sa.or_(sa.false(), *tests)


def copies_any(copies: sa.ColumnElement[Any], sources: Collection[str]) -> sa.ColumnElement[bool]:
    """Returns a condition that selects every row whose `copies` name one of these sources."""
    if len(sources) > _FRAGMENTS:
        return copies.is_not(None)
    return sa.or_(sa.false(), *(_contains(copies, f'"{source}"') for source in sorted(sources)))


def _contains(column: sa.ColumnElement[Any], text: str) -> sa.ColumnElement[bool]:
    return sa.cast(column, sa.Text).contains(text, autoescape=True)
