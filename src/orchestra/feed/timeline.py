"""Reads what a lane shows: messages, dispatches, cards, turns' tool calls, and replies that were cut short.

Each entry stands at the seq of the event that began it, and is read as it is now. So the same entries come back
whether a reader pages through history or follows events from a cursor.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import ClassVar, Literal

import sqlalchemy as sa

from orchestra.core.words import DispatchState, Lane, lane_of, tool_lane_of
from orchestra.feed.access import Visit
from orchestra.feed.calls import Tally, tallies
from orchestra.feed.cards import sees
from orchestra.feed.messages import newest_first
from orchestra.feed.paging import rows_after
from orchestra.feed.waits import askers
from orchestra.store.cards import Card
from orchestra.store.directory import Agent
from orchestra.store.rows import Reader, table_of
from orchestra.store.work import Dispatch, Event, Message, ToolUse, Turn

# One turn can leave hundreds, with no message among them.
CARDS_PER_PAGE = 100
_BEGINNINGS_PER_PAGE = 300

_EVENTS, _CARDS = table_of(Event), table_of(Card)
_HAS_FAILED = _EVENTS.c.fields["outcome"].as_string() == "failed"
_HAS_CALLS = sa.exists().where(table_of(ToolUse).c.turn_id == _EVENTS.c.fields["turn_id"].as_integer())
_BEGINNINGS = (
    sa.select(_EVENTS)
    .where(
        _EVENTS.c.channel_id == sa.bindparam("channel_id"),
        _EVENTS.c.seq > sa.bindparam("after"),
        _EVENTS.c.seq < sa.bindparam("before"),
        _EVENTS.c.kind.in_(["dispatch.opened", "agent.turn_interrupted"])
        | ((_EVENTS.c.kind == "agent.turn_complete") & (_HAS_FAILED | _HAS_CALLS)),
    )
    .order_by(_EVENTS.c.seq.desc())
    .limit(_BEGINNINGS_PER_PAGE + 1)
)


@dataclass(frozen=True)
class _Entry:
    id: str
    # None for the new look of an entry that stands further back.
    seq: int | None
    lane: Lane
    author: str
    at: datetime


@dataclass(frozen=True)
class Said(_Entry):
    kind: ClassVar = "said"
    message: Message


@dataclass(frozen=True)
class Dispatched(_Entry):
    """For everyone in the channel, so it holds no instruction. Its author is the agent that got it."""

    kind: ClassVar = "dispatched"
    state: DispatchState


@dataclass(frozen=True)
class CutShort(_Entry):
    kind: ClassVar = "cut_short"
    text: str
    how: Literal["stopped", "failed"]


@dataclass(frozen=True)
class Asked(_Entry):
    """While its card is pending it only keeps the place: the scene has the card, where it cannot be paged away."""

    kind: ClassVar = "asked"
    card: Card


@dataclass(frozen=True)
class Called(_Entry):
    """The tool calls of a turn that has ended."""

    kind: ClassVar = "called"
    turn: int
    tally: Tally


Entry = Said | Dispatched | CutShort | Asked | Called


@dataclass(frozen=True)
class History:
    entries: list[Entry]
    # Where the page before this one ends, if there is one.
    older: int | None


def history(db: Reader, visit: Visit, lane: Lane, before: int, limit: int) -> History:
    """The last `limit` messages before a seq, with what lies among them; fewer if that is very much."""
    visit.require_lane(lane)
    messages = newest_first(db, visit.channel.id, lane, after=0, before=before, limit=limit + 1)
    older = messages[limit - 1].seq if messages[limit:] else None
    cards = _newest_cards(db, visit, lane, older or 0, before)
    if cards[CARDS_PER_PAGE:]:
        older = cards[CARDS_PER_PAGE - 1].seq
    if lane == "backstage" and not (messages or cards or visit.channel.mode == "secretary"):
        return History([], None)
    events = db.select(Event, _BEGINNINGS, channel_id=visit.channel.id, after=older or 0, before=before)
    if events[_BEGINNINGS_PER_PAGE:]:
        older = events[_BEGINNINGS_PER_PAGE - 1].seq
    found = (*map(_said, messages), *_others(db, events), *_asked(db, visit, cards))
    entries = [entry for entry in found if entry.lane == lane and (entry.seq or 0) >= (older or 0)]
    return History(sorted(entries, key=lambda entry: entry.seq or 0), older)


def entries_after(db: Reader, visit: Visit, cursor: int, limit: int) -> tuple[list[Entry], int]:
    """What the next `limit` events began or changed in the lanes that the visitor reads, and the cursor after them."""
    events = rows_after(db, Event, "seq", cursor, limit, channel_id=visit.channel.id)[:limit]
    messages = db.find(Message, id=ids) if (ids := _ids(events, "message_id", ["message.posted"])) else []
    ids = _ids(events, "approval_id", ["approval.opened", "approval.ended"])
    ids += _ids(events, "question_id", ["question.opened", "question.ended"])
    asked = _asked(db, visit, db.find(Card, id=ids) if ids else [], since=cursor)
    entries = [entry for entry in (*map(_said, messages), *_others(db, events), *asked) if visit.reads(entry.lane)]
    return sorted(entries, key=lambda entry: entry.seq or 0), events[-1].seq if events else cursor


def _said(message: Message) -> Said:
    return Said(f"message-{message.id}", message.seq, message.lane, message.author, message.created_at, message)


def _newest_cards(db: Reader, visit: Visit, lane: Lane, after: int, before: int) -> list[Card]:
    in_lane = _CARDS.c.lane == lane
    if not visit.reads_backstage:
        in_lane |= _CARDS.c.agent.in_([agent.handle for agent in db.find(Agent) if sees(visit, "backstage", agent)])
    statement = sa.select(_CARDS).filter_by(channel_id=visit.channel.id)
    statement = statement.where(in_lane, _CARDS.c.seq > after, _CARDS.c.seq < before)
    return db.select(Card, statement.order_by(_CARDS.c.seq.desc()).limit(CARDS_PER_PAGE + 1))


def _asked(db: Reader, visit: Visit, cards: list[Card], since: int = 0) -> list[Entry]:
    """A named approver who has no backstage lane gets that agent's cards in front."""
    agents = askers(db, cards)
    return [
        Asked(
            f"asked-{card.id}",
            card.seq if card.seq > since else None,
            card.lane if visit.reads(card.lane) else "front",
            card.agent,
            card.ended_at or card.created_at,
            card,
        )
        for card in cards
        if sees(visit, card.lane, agents[card.agent])
    ]


def _others(db: Reader, events: Sequence[Event]) -> list[Entry]:
    dispatches, turns = _ids(events, "dispatch_id", ["dispatch.opened", "dispatch.ended"]), []
    opened = {event.fields["dispatch_id"]: event.seq for event in events if event.kind == "dispatch.opened"}
    cut: dict[int, int] = {}
    for event in events:
        outcome = event.fields["outcome"] if event.kind == "agent.turn_complete" else None
        if event.kind == "agent.turn_interrupted" or outcome == "failed":
            cut[event.fields["turn_id"]] = event.seq
        # A stopped turn's text is final only with its boundary.
        if event.kind == "agent.turn_interrupted" or outcome in ("failed", "aborted"):
            turns.append(event.fields["turn_id"])
    entries: list[Entry] = [
        Dispatched(f"dispatch-{row.id}", opened.get(row.id), "front", row.agent, row.created_at, row.state)
        for row in (db.find(Dispatch, id=dispatches) if dispatches else [])
    ]
    for turn in db.find(Turn, id=tuple(turns)) if turns else []:
        if turn.interrupted_at or turn.partial_text:
            entries.append(_cut_short(turn, cut.get(turn.id)))
    return entries + _called(db, events)


def _called(db: Reader, events: Sequence[Event]) -> list[Entry]:
    boundaries = {event.fields["turn_id"]: event for event in events if event.kind == "agent.turn_complete"}
    counted = tallies(db, boundaries)
    return [
        Called(f"called-{turn.id}", end.seq, tool_lane_of(turn.role), turn.agent, end.at, turn.id, counted[turn.id])
        for turn in (db.find(Turn, id=tuple(counted)) if counted else [])
        for end in [boundaries[turn.id]]
    ]


def _cut_short(turn: Turn, seq: int | None) -> CutShort:
    at = turn.interrupted_at or turn.ended_at or turn.created_at
    how: Literal["stopped", "failed"] = "stopped" if turn.interrupted_at else "failed"
    return CutShort(f"turn-{turn.id}", seq, lane_of(turn.role), turn.agent, at, turn.partial_text, how)


def _ids(events: Iterable[Event], field: str, kinds: list[str]) -> tuple[int, ...]:
    return tuple(event.fields[field] for event in events if event.kind in kinds)
