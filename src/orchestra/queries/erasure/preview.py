"""Shows a caller where a text occurs, or what repeats a message, in the places that they may read."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from itertools import islice
from typing import Any

import sqlalchemy as sa

from orchestra.core.erasure.removal import Removal
from orchestra.core.erasure.repeated_phrases import RepeatFinder
from orchestra.core.errors import NotFound
from orchestra.core.people.permissions import may_manage
from orchestra.core.review import may_read_note
from orchestra.core.text.sizes import one_line
from orchestra.core.types import lane_of, tool_lane_of
from orchestra.queries.access import ChannelAccess, require_access, unchecked_access
from orchestra.queries.approvals import may_see_card
from orchestra.queries.channels.ancestors import is_thread
from orchestra.queries.channels.attachments import may_read_file
from orchestra.queries.erasure.erased_inputs import turns_without_a_reason
from orchestra.queries.erasure.erasure_targets import ERASURE_TARGETS, ErasureTarget, keys_after, may_hold, within
from orchestra.queries.erasure.holders import holders_of
from orchestra.queries.erasure.pending import with_its_tasks
from orchestra.queries.erasure.redaction import Original, credentials_of, require_may_erase
from orchestra.queries.erasure.row_edits import edits, overwritten_chunks
from orchestra.queries.threads.coverage import covered_ids
from orchestra.queries.threads.listing import has_threads
from orchestra.schemas.erasure import PlaceKind, PlacesView, PlaceView, RedactionPreview, RepeatView
from orchestra.store.rows import Reader
from orchestra.store.tables import (
    Agent,
    Attachment,
    Card,
    Channel,
    Checkout,
    Delivery,
    Dispatch,
    EventRow,
    Generation,
    Grant,
    HistoryEntry,
    HistorySummary,
    IncomingWebhook,
    Input,
    Job,
    Memory,
    Message,
    MessageVersion,
    ReviewNote,
    RosterEntry,
    Schedule,
    SkillProposal,
    Todo,
    ToolUse,
    Turn,
    Workspace,
    table_of,
)

MOST_PLACES = 100
MOST_REPEATS = 20
_PLACES_OF_A_REPEAT = 5
# How many rows of each kind, from the message on, are searched for repeats.
_ROWS_SINCE = 200
_THREADS_SINCE = 20
_PAGE = 100
_AROUND_CHARS = 40

# The kinds of place, in the order that they are listed: first what people and agents wrote, then Orchestra's records.
_KINDS: dict[type, PlaceKind] = {
    Message: "message", Attachment: "attachment", Card: "approval", ToolUse: "tool call", Turn: "turn", Job: "job",
    Todo: "punch list", Memory: "memory", ReviewNote: "review note", Channel: "settings", Schedule: "schedule",
    IncomingWebhook: "webhook",
    Dispatch: "dispatch", Grant: "grant", RosterEntry: "status", Checkout: "set-up", Workspace: "workspace",
    Delivery: "delivery", Input: "input", HistoryEntry: "history", HistorySummary: "summary", Generation: "preamble",
    SkillProposal: "proposed skill", MessageVersion: "earlier version", EventRow: "event",
}  # fmt: skip
_LISTED = [place for table in _KINDS for place in ERASURE_TARGETS if place.table is table]
_WRITTEN_BY_OTHERS = (Message, Card, ToolUse, Turn, Job, Todo, Memory, ReviewNote, SkillProposal)


def places_of(db: Reader, access: ChannelAccess, text: str) -> PlacesView:
    require_may_erase(db, access, text)
    removal = Removal([text], by_a_manager=access.manages)
    family = _family(db, access, lambda home: holders_of(db, home.id, removal))
    found = (view for at in family for place in _LISTED for view in _holding(db, at, place, removal))
    items = list(islice(found, MOST_PLACES + 1))
    return PlacesView(items=items[:MOST_PLACES], is_cut=len(items) > MOST_PLACES)


def redaction_preview(db: Reader, original: Original) -> RedactionPreview:
    credentials, phrases = credentials_of(db, original), RepeatFinder(original.text)
    repeats: defaultdict[str, list[PlaceView]] = defaultdict(list)
    for at in _family(db, original.access, lambda home: _threads_used_since(db, home, original)):
        for place, row in _written_since(db, at, original):
            for text in _texts_of(place, row):
                for phrase in phrases.repeated_in(text):
                    start = text.find(phrase)
                    repeats[phrase].append(_view(at, place, row, text, (start, start + len(phrase))))
    message = original.message
    turns = (
        [turn for id in original.channel_ids for turn in turns_without_a_reason(db, id, [message.id])]
        if message
        else []
    )
    return RedactionPreview(
        text=original.text,
        credentials=credentials,
        cancels=list(dict.fromkeys(turn.agent for turn in turns)),
        repeats=[
            RepeatView(text=phrase, places=places[:_PLACES_OF_A_REPEAT])
            for phrase, places in repeats.items()
            if phrase not in credentials
        ][:MOST_REPEATS],
    )


def _family(
    db: Reader, access: ChannelAccess, threads_in: Callable[[Channel], Iterable[Channel]]
) -> Iterator[ChannelAccess]:
    """Yields the caller's access to a channel and to each of its tasks, each followed by some of its threads."""
    for home in with_its_tasks(db, access.channel):
        with suppress(NotFound):
            yield require_access(db, access.caller, home, home.name)
            for thread in filter(is_thread, threads_in(home) if has_threads(db, home.id) else ()):
                yield unchecked_access(db, access.caller, thread)


def _threads_used_since(db: Reader, home: Channel, original: Original) -> list[Channel]:
    """Returns the threads that are searched for repeats: the original's own, then the first with later messages."""
    channel, message = table_of(Channel).c, table_of(Message).c
    later = sa.select(sa.func.min(message.created_at)).where(
        message.channel_id == channel.id, message.created_at >= original.written_at
    )
    is_own, first = channel.id.in_(original.channel_ids), later.scalar_subquery()
    threads = sa.select(table_of(Channel)).where(channel.id.in_(covered_ids([home.id])), is_own | first.is_not(None))
    return db.select(Channel, threads.order_by(is_own.desc(), first).limit(_THREADS_SINCE))


def _holding(db: Reader, at: ChannelAccess, place: ErasureTarget, removal: Removal) -> Iterator[PlaceView]:
    keys = keys_after(db, at.channel.id, place, [may_hold(place, removal)], None)
    for start in range(0, len(keys), _PAGE):
        page = keys[start : start + _PAGE]
        rows = [row for row, _ in edits(db, at.channel, place, page, removal)]
        if place.table is Attachment:
            with_text = tuple(key for key in page if overwritten_chunks(db, key, removal))
            rows += [file for file in db.find(Attachment, id=with_text) if file not in rows]
        for row in rows:
            if _may_read(db, at, place, row):
                spans = ((text, span) for text in _texts_of(place, row) for span in removal.exact.spans(text))
                yield _view(at, place, row, *next(spans, (getattr(row, "name", ""), (0, 0))))


def _written_since(db: Reader, at: ChannelAccess, original: Original) -> Iterator[tuple[ErasureTarget, Any]]:
    for place in (place for place in _LISTED if place.table in _WRITTEN_BY_OTHERS):
        table = table_of(place.table)
        # A turn may have begun before the message, and an item or a note may have been edited since.
        written = table.c["ended_at" if place.table is Turn else "created_at"]
        since = sa.true() if place.table in (Todo, Memory) else written.is_(None) | (written >= original.written_at)
        mine = table.c.owner == at.channel.owner if place.table is Memory else within(place, at.channel.id)
        order = table.c.id.desc() if place.table in (Todo, Memory) else table.c.id
        row: Any
        for row in db.select(place.table, sa.select(table).where(mine, since).order_by(order).limit(_ROWS_SINCE)):
            is_elsewhere = place.table is Memory and at.channel.id not in row.saved_in
            if row not in (original.message, original.card) and not is_elsewhere and _may_read(db, at, place, row):
                yield place, row


def _may_read(db: Reader, at: ChannelAccess, place: ErasureTarget, row: Any) -> bool:
    kind = _KINDS[place.table]
    match kind:
        case "message" | "job" | "punch list":
            return at.reads(row.lane)
        case "approval" | "grant":
            return may_see_card(at, row.lane, db.one(Agent, handle=row.agent))
        case "attachment":
            return may_read_file(db, at, row)
        case "tool call":
            return at.reads(tool_lane_of(db.one(Turn, id=row.turn_id).role))
        case "turn":
            # A turn's plan belongs to the same lane as its tool calls.
            return at.reads(tool_lane_of(row.role) if row.plan else lane_of(row.role))
        case "memory":
            return may_manage(at.caller, row.owner)
        case "review note":
            return may_read_note(at.caller, at.channel.owner, row.author)
        case "earlier version":
            return at.manages or row.author == at.caller.handle
        case "dispatch":
            return at.reads_backstage
        case _:
            return kind == "settings" or at.manages


def _texts_of(place: ErasureTarget, row: Any) -> Iterator[str]:
    # Attachments are listed as places of their own, and a transcript in a call's result holds only copies of messages.
    # A publication and a link repeat parts of their row's text.
    skipped = ("attachments", "client_id", "publication", "link", *(["result"] if getattr(row, "copies", None) else []))
    values = [getattr(row, name) for name in place.texts if name not in skipped]
    while values:
        match value := values.pop(0):
            case str():
                yield value
            case list() | dict():
                values += value.values() if isinstance(value, dict) else value


def _view(at: ChannelAccess, place: ErasureTarget, row: Any, text: str, span: tuple[int, int]) -> PlaceView:
    start, end = max(0, span[0] - _AROUND_CHARS), min(span[1], span[0] + 200) + _AROUND_CHARS
    return PlaceView(
        kind=row.kind if place.table is Card else _KINDS[place.table],
        channel=at.channel.name,
        id=getattr(row, "id", None),
        author=getattr(row, "author", None) or getattr(row, "agent", None),
        excerpt=one_line(f"{'…' * (start > 0)}{text[start:end]}{'…' * (end < len(text))}", 300),
    )
