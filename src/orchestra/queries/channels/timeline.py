"""Reads a lane's entries: the first page, older history, or what follows a cursor."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

import sqlalchemy as sa

from orchestra.core.types import Lane, lane_of
from orchestra.queries.access import ChannelAccess
from orchestra.queries.approvals import may_see_card, pending_cards, shown_to
from orchestra.queries.channels.entries import (
    Entry,
    MessageEntry,
    card_entries,
    erased_in,
    event_entries,
    ids_in,
    message_entries,
)
from orchestra.queries.paging import rows_after
from orchestra.store.rows import Reader, select_by
from orchestra.store.tables import Agent, Card, EventRow, Input, Message, Table, ToolUse, Turn, table_of

# Cards, and events that begin an entry, have their own limits, because one turn can leave hundreds with no message.
CARDS_PER_PAGE = 100
_BEGINNINGS_PER_PAGE = 300

_EVENTS, _CARDS, _MESSAGES = table_of(EventRow), table_of(Card), table_of(Message)
_HAS_NO_REPLY = _EVENTS.c.fields["outcome"].as_string().in_(["failed", "passed"])
_HAS_CALLS = sa.exists().where(table_of(ToolUse).c.turn_id == _EVENTS.c.fields["turn_id"].as_integer())
_SHOWN: dict[type[Table], sa.ColumnElement[bool]] = {
    Message: _MESSAGES.c.lane == sa.bindparam("lane"),
    Card: (_CARDS.c.lane == sa.bindparam("lane")) | _CARDS.c.agent.in_(sa.bindparam("agents", expanding=True)),
    EventRow: _EVENTS.c.kind.in_(
        ["dispatch.opened", "agent.turn_interrupted", "chain.continued", "unattended.continued"]
    )
    | ((_EVENTS.c.kind == "agent.turn_complete") & (_HAS_NO_REPLY | _HAS_CALLS)),
}
_NOTES = select_by(Message, "channel_id", "lane", "turn_id").filter_by(author_kind="system")
_LAST_NOTE = _NOTES.order_by(_MESSAGES.c.seq.desc()).limit(1)

MESSAGES_PER_PAGE = 50
# When a page opens at a seq, it shows at least this many of the messages before that.
_CONTEXT = 10
# The most events that are searched for one page of a lane. Backstage may have been quiet for most of the channel's
# life, while the front is quiet only while agents work.
REACH: dict[Lane, int] = {"front": 20_000, "backstage": 1_000}


@dataclass(frozen=True)
class LanePage:
    """A lane's entries from the seq `older` up to, but excluding, `newer`. Either is None where the lane ends."""

    entries: list[Entry]
    older: int | None
    newer: int | None = None

    @property
    def messages(self) -> int:
        return sum(isinstance(entry, MessageEntry) for entry in self.entries)


def history(
    db: Reader, access: ChannelAccess, lane: Lane, before: int, limit: int, reach: int | None = None
) -> LanePage:
    """Reads the last `limit` messages before a seq, with the other entries among them.

    It returns fewer messages if there are very many other entries, and looks at no more than `reach` events.
    """
    entries, start, _ = _stretch(db, access, lane, max(0, before - (reach or before)), before, limit, backward=True)
    return LanePage(entries, start or None, before if before <= access.channel.seq else None)


def history_from(
    db: Reader, access: ChannelAccess, lane: Lane, start: int, limit: int, reach: int | None = None
) -> LanePage:
    """Reads the first `limit` messages from a seq on, with the other entries among them and the limits of `history`."""
    last = access.channel.seq
    end = min(last + 1, start + (reach or last + 1))
    entries, _, end = _stretch(db, access, lane, start, end, limit, backward=False)
    return LanePage(entries, start or None, end if end <= last else None)


def first_message(db: Reader, access: ChannelAccess, lane: Lane, start: int) -> int | None:
    """Returns the seq of the lane's first message at or after `start`, or None if there is none."""
    access.require_lane(lane)
    values = {"channel_id": access.channel.id, "lane": lane, "start": start, "end": access.channel.seq + 1, "limit": 1}
    return next((message.seq for message in db.select(Message, _between(Message, backward=False), **values)), None)


def entries_after(db: Reader, access: ChannelAccess, cursor: int, limit: int) -> tuple[list[Entry], int]:
    """Returns the entries that the next `limit` events began or changed, and the cursor after those events.

    Only entries in lanes that the caller may read are included.
    """
    events = rows_after(db, EventRow, "seq", cursor, limit, channel_id=access.channel.id)[:limit]
    ids = ids_in(events, "message_id", "message.posted", "message.redacted") + erased_in(events, "message_ids")
    ids += tuple(filter(None, ids_in(events, "message_id", "agent.informed"))) + _cancelled(db, access, events)
    ids += ids_in(events, "message_id", "thread.opened")
    messages = db.find(Message, id=ids) if ids else []
    if ids := ids_in(events, "message_id", "message.edited"):
        # A thread has this event for its root message too, which is no entry of its own.
        messages += [each for each in db.find(Message, id=ids, channel_id=access.channel.id) if each not in messages]
    if ids := erased_in(events, "turn_ids"):
        messages += [each for each in db.find(Message, turn_id=ids) if each not in messages]
    for turn in db.find(Turn, id=ids) if (ids := ids_in(events, "turn_id", "agent.turn_retried")) else []:
        notes = db.select(Message, _LAST_NOTE, channel_id=turn.channel_id, lane=lane_of(turn.role), turn_id=turn.id)
        messages += [note for note in notes if note not in messages]
    ids = ids_in(events, "approval_id", "approval.opened", "approval.ended")
    ids += ids_in(events, "question_id", "question.opened", "question.ended")
    ids += ids_in(events, "card_id", "answer.redacted") + erased_in(events, "card_ids")
    cards = db.find(Card, id=ids) if ids else []
    entries = [entry for entry in _entries(db, access, messages, events, cards, cursor) if access.reads(entry.lane)]
    return entries, events[-1].seq if events else cursor


def _entries(
    db: Reader, access: ChannelAccess, messages: list[Message], events: list[EventRow], cards: list[Card], since: int
) -> list[Entry]:
    found = message_entries(db, access, messages, since) + event_entries(db, access, events)
    return sorted(found + card_entries(db, access, cards, since), key=lambda entry: entry.seq or 0)


def _cancelled(db: Reader, access: ChannelAccess, events: Sequence[EventRow]) -> tuple[int, ...]:
    """Returns the ids of the messages that a stop among these events may have kept from reaching their agent."""
    stops = [each for each in events if each.kind == "agent.turn_interrupted" or each.fields.get("aborted")]
    if not stops:
        return ()
    inputs = db.find(Input, turn_id=ids_in(stops, "turn_id", "agent.turn_complete"), kind="human")
    inputs += db.find(Input, turn_id=None, channel_id=access.channel.id, kind="human", stopped=True)
    return tuple(each.message_id for each in inputs if each.message_id)


def _stretch(
    db: Reader, access: ChannelAccess, lane: Lane, start: int, end: int, limit: int, *, backward: bool
) -> tuple[list[Entry], int, int]:
    """Reads a lane's entries from the seq `start` up to `end`, and returns them with the range actually covered.

    If the range holds too much for one page, its far bound is moved in: `start` when reading backward, or else `end`.
    """
    access.require_lane(lane)
    everyone = [] if access.reads_backstage else db.find(Agent)
    agents = [agent.handle for agent in everyone if may_see_card(access, "backstage", agent)]
    found: list[list[Any]] = []
    for model, most in ((Message, limit), (Card, CARDS_PER_PAGE), (EventRow, _BEGINNINGS_PER_PAGE)):
        values = {"channel_id": access.channel.id, "lane": lane, "agents": agents, "start": start, "end": end}
        rows: list[Any] = db.select(model, _between(model, backward=backward), limit=most + 1, **values)
        found.append(rows)
        if rows[most:]:
            start, end = (rows[most - 1].seq, end) if backward else (start, rows[most].seq)
    messages, cards, events = ([row for row in rows if start <= row.seq < end] for rows in found)
    entries = _entries(db, access, messages, events, cards, 0)
    return [entry for entry in entries if entry.lane == lane and entry.seq], start, end


@cache
def _between(model: type[Table], *, backward: bool) -> sa.Select[Any]:
    table = table_of(model)
    return (
        sa.select(table)
        .where(table.c.channel_id == sa.bindparam("channel_id"), _SHOWN[model])
        .where(table.c.seq >= sa.bindparam("start"), table.c.seq < sa.bindparam("end"))
        .order_by(table.c.seq.desc() if backward else table.c.seq)
        .limit(sa.bindparam("limit"))
    )


@dataclass(frozen=True)
class FirstPage:
    lanes: dict[Lane, LanePage]
    # The seq of the first unread message in the front lane.
    unread: int | None


def open_at(db: Reader, access: ChannelAccess, at: int | None) -> FirstPage:
    """Reads the first page of each lane that the caller may read, around the seq `at`.

    Both lanes open around `at`, so a report shows beside the conversation that led to it, and the response does not
    reveal which lane holds a seq. Without `at`, the front lane opens at the first unread message.
    """
    # Someone who has never read the channel starts at its end, and not at its first message.
    read = access.membership.read_seq if access.membership else 0
    unread = first_message(db, access, "front", read + 1) if 0 < read < access.channel.front_seq else None
    place = at or unread
    # A pending card is shown at the end of the front lane, so a link to one opens there.
    if at and any(each.card.seq == at for each in shown_to(db, access, pending_cards(db, access.channel.id))):
        place = at = None
    lanes: dict[Lane, LanePage] = {"front": _around(db, access, "front", place)}
    if access.reads_backstage:
        backstage = _around(db, access, "backstage", at) if at or _has_backstage(db, access) else None
        if backstage and (backstage.entries or _has_backstage(db, access)):
            lanes["backstage"] = backstage
    return FirstPage(lanes, unread)


def _has_backstage(db: Reader, access: ChannelAccess) -> bool:
    return access.channel.mode == "secretary" or first_message(db, access, "backstage", 0) is not None


def _around(db: Reader, access: ChannelAccess, lane: Lane, seq: int | None) -> LanePage:
    if seq is None or seq > access.channel.seq:
        return history(db, access, lane, access.channel.seq + 1, MESSAGES_PER_PAGE, REACH[lane])
    after = history_from(db, access, lane, seq, MESSAGES_PER_PAGE - _CONTEXT, REACH[lane])
    before = history(db, access, lane, seq, MESSAGES_PER_PAGE - after.messages, REACH[lane])
    return LanePage(before.entries + after.entries, before.older, after.newer)
