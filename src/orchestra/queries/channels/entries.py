"""Builds a lane's entries: messages, dispatches, cards, presses of Continue, and turns that left no whole reply.

Each entry is placed at the seq of the event that began it, and shows its subject's current state.
"""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import ClassVar, Literal

import sqlalchemy as sa

from orchestra.core.text.sizes import one_line
from orchestra.core.turns.states import State
from orchestra.core.types import DispatchState, Lane, lane_of, tool_lane_of
from orchestra.queries.access import ChannelAccess
from orchestra.queries.approvals import agents_of_cards, may_see_card
from orchestra.queries.channels.messages import quoted_by
from orchestra.queries.channels.thread_parts import summaries_by_id
from orchestra.queries.threads.summaries import ThreadSummary
from orchestra.queries.turns.tool_calls import TurnActivity, turn_activities
from orchestra.store.rows import Reader
from orchestra.store.tables import Card, Dispatch, EventRow, Input, Message, Turn, table_of

# The most events between a reply and its turn's boundary. They all belong to one commit, which writes a few for each
# agent that it wakes.
_LONGEST_ENDING = 300
_MESSAGES = table_of(Message)
_WRITTEN_IN = sa.select(_MESSAGES.c.turn_id, _MESSAGES.c.routing).where(
    _MESSAGES.c.channel_id == sa.bindparam("channel_id"),
    _MESSAGES.c.lane.in_(["front", "backstage"]),
    _MESSAGES.c.seq.between(sa.bindparam("first"), sa.bindparam("last")),
    _MESSAGES.c.turn_id.in_(sa.bindparam("turns", expanding=True)),
    _MESSAGES.c.author_kind == "agent",
)


@dataclass(frozen=True)
class _Entry:
    id: str
    # None if this is an update that only replaces an earlier entry with the same id.
    seq: int | None
    lane: Lane
    author: str
    at: datetime


@dataclass(frozen=True)
class MessageEntry(_Entry):
    kind: ClassVar = "said"
    message: Message
    quoted: Message | None
    # The turn whose reply the message is, or whose failure it announces.
    activity: TurnActivity | None
    # The thread that hangs from the message.
    thread: ThreadSummary | None = None


@dataclass(frozen=True)
class DispatchEntry(_Entry):
    """A dispatch, which everyone in the channel sees. Its `author` is the agent that received it."""

    kind: ClassVar = "dispatched"
    dispatch: int
    state: DispatchState
    ended_at: datetime | None
    # The beginning of the instruction. Empty unless the caller may read backstage.
    gist: str


@dataclass(frozen=True)
class CutShortEntry(_Entry):
    kind: ClassVar = "cut_short"
    text: str
    how: Literal["stopped", "failed"]
    activity: TurnActivity


@dataclass(frozen=True)
class CardEntry(_Entry):
    """An approval or a question.

    While the card is pending, this is only a placeholder. `ChannelState` has the card itself, so that paging cannot
    hide it.
    """

    kind: ClassVar = "asked"
    card: Card


@dataclass(frozen=True)
class ToolCallsEntry(_Entry):
    """A turn that called tools, but left no other entry from which to open its details."""

    kind: ClassVar = "called"
    activity: TurnActivity


@dataclass(frozen=True)
class NoReplyEntry(_Entry):
    """A turn that ended normally without a reply, although it wrote some narration or a human had addressed it."""

    kind: ClassVar = "silent"
    activity: TurnActivity
    # Whether a human's message woke the turn, and no other entry shows what became of that message.
    left_unanswered: bool


@dataclass(frozen=True)
class ContinueEntry(_Entry):
    """A press of Continue by `author`, which released the held turns of `agents`."""

    kind: ClassVar = "continued"
    agents: list[str]


Entry = MessageEntry | DispatchEntry | CutShortEntry | CardEntry | ToolCallsEntry | NoReplyEntry | ContinueEntry


def message_entries(db: Reader, access: ChannelAccess, messages: Sequence[Message], since: int = 0) -> list[Entry]:
    """Builds the entries of messages. Those with a seq up to `since` become updates of earlier entries."""
    turns = turn_activities(db, access, {message.turn_id for message in messages if message.turn_id})
    quoted = quoted_by(db, messages)
    threads = summaries_by_id(db, access, [message.thread_id for message in messages if message.thread_id])
    return [
        MessageEntry(
            f"message-{message.id}",
            message.seq if message.seq > since else None,
            message.lane,
            message.author,
            message.created_at,
            message,
            quoted.get(message.reply_to),
            it if (it := turns.get(message.turn_id or 0)) and _ends_its_turn(message) else None,
            threads.get(message.thread_id or 0),
        )
        for message in messages
    ]


def card_entries(db: Reader, access: ChannelAccess, cards: list[Card], since: int = 0) -> list[Entry]:
    """Builds the entries of the cards that the caller may see.

    A named approver who may not read backstage gets that agent's backstage cards in the front lane.
    """
    agents = agents_of_cards(db, cards)
    return [
        CardEntry(
            f"asked-{card.id}",
            card.seq if card.seq > since else None,
            card.lane if access.reads(card.lane) else "front",
            card.agent,
            card.created_at,
            card,
        )
        for card in cards
        if may_see_card(access, card.lane, agents[card.agent])
    ]


def event_entries(db: Reader, access: ChannelAccess, events: Sequence[EventRow]) -> list[Entry]:
    """Builds the entries of the dispatches, turns and presses of Continue that these events began or changed."""

    def seqs_by(field: str, kind: str) -> dict[int, int]:
        return {event.fields[field]: event.seq for event in events if event.kind == kind}

    opened = seqs_by("dispatch_id", "dispatch.opened")
    stops, ends = seqs_by("turn_id", "agent.turn_interrupted"), seqs_by("turn_id", "agent.turn_complete")
    erased = set(erased_in(events, "turn_ids"))
    turns = turn_activities(db, access, stops.keys() | ends.keys() | erased)
    # A dispatch's card tells what its turn is doing, and may stay open after that has ended.
    dispatches = {*opened, *ids_in(events, "dispatch_id", "dispatch.ended")}
    dispatches |= {it.turn.dispatch_id for it in turns.values() if it.turn.dispatch_id}
    dispatches |= {*erased_in(events, "dispatch_ids")}
    rows = db.find(Dispatch, id=tuple(dispatches)) if dispatches else []
    entries: list[Entry] = [_dispatched(row, opened.get(row.id), with_gist=access.reads_backstage) for row in rows]
    replied = _replied(db, access, {turn: seq for turn, seq in ends.items() if _may_lack_a_reply(turns[turn])})
    silent = [turns[turn] for turn in ends if _may_lack_a_reply(turns[turn]) and turn not in replied]
    # With no seq, an entry only replaces one that a page has already.
    silent += [turns[turn] for turn in erased - ends.keys() if _may_lack_a_reply(turns[turn])]
    entries += [*_silent(db, silent, ends), *_continued(db, events)]
    for it in turns.values():
        turn, at = it.turn, it.turn.interrupted_at or it.turn.ended_at or it.turn.created_at
        id, place, end = f"turn-{turn.id}", (lane_of(turn.role), turn.agent, at), ends.get(turn.id)
        # A stopped turn's text is final only with its boundary.
        if turn.interrupted_at:
            entries.append(CutShortEntry(id, stops.get(turn.id), *place, turn.partial_text, "stopped", it))
        elif turn.state is State.FAILED:
            if turn.partial_text:
                entries.append(CutShortEntry(id, end, *place, turn.partial_text, "failed", it))
        elif it.tally.made and turn.id not in replied:
            entries.append(ToolCallsEntry(f"called-{turn.id}", end, tool_lane_of(turn.role), turn.agent, at, it))
    return entries


def ids_in(events: Iterable[EventRow], field: str, *kinds: str) -> tuple[int, ...]:
    return tuple(event.fields[field] for event in events if event.kind in kinds)


def erased_in(events: Iterable[EventRow], field: str) -> tuple[int, ...]:
    """Returns the ids that the `text.erased` events among these list under `field`, such as `turn_ids`."""
    return tuple(each for event in events if event.kind == "text.erased" for each in event.fields.get(field, ()))


def _may_lack_a_reply(it: TurnActivity) -> bool:
    """Whether it is worth looking for the reply of a turn that has ended."""
    turn = it.turn
    has_worked = bool(it.tally.made or it.narration) or turn.role == "secretary"
    return turn.state is State.PASSED or (turn.state is State.COMPLETED and has_worked)


def _silent(db: Reader, turns: list[TurnActivity], boundaries: dict[int, int]) -> list[NoReplyEntry]:
    """Builds entries for the turns without a reply that wrote narration or left a human's message unanswered.

    A Secretary that sent a dispatch does not count as leaving one unanswered, because the dispatch shows that it acted.
    Nor does a peer that ended with no text at all, because a note says so.
    """
    ids = tuple(it.turn.id for it in turns if it.turn.state is State.PASSED or it.turn.role == "secretary")
    spoken_to = {each.turn_id for each in db.find(Input, turn_id=ids, kind="human", stopped=False)} if ids else set()
    unanswered = spoken_to - {each.sent_in_turn for each in db.find(Dispatch, sent_in_turn=ids)} if spoken_to else set()
    return [
        NoReplyEntry(
            f"silent-{turn.id}",
            boundaries.get(turn.id),
            lane_of(turn.role),
            turn.agent,
            turn.ended_at or turn.created_at,
            it,
            turn.id in unanswered,
        )
        for it in turns
        if (turn := it.turn).id in unanswered or it.narration
    ]


def _continued(db: Reader, events: Sequence[EventRow]) -> list[ContinueEntry]:
    return [
        ContinueEntry(
            f"continued-{event.seq}",
            event.seq,
            "front",
            event.fields["by"],
            event.at,
            list(dict.fromkeys(turn.agent for turn in db.find(Turn, id=tuple(event.fields["released"])))),
        )
        for event in events
        if event.kind in ("chain.continued", "unattended.continued") and event.fields["released"]
    ]


def _ends_its_turn(message: Message) -> bool:
    """Whether a message is its turn's reply or failure note, and not a dispatch's instruction or some other note."""
    if message.author_kind == "system":
        return message.note == "failure"
    return "recipients" not in message.routing


def _dispatched(row: Dispatch, seq: int | None, *, with_gist: bool) -> DispatchEntry:
    gist = one_line(row.instruction) if with_gist else ""
    place = (f"dispatch-{row.id}", seq)
    return DispatchEntry(*place, "front", row.agent, row.created_at, row.id, row.state, row.ended_at, gist)


def _replied(db: Reader, access: ChannelAccess, boundaries: dict[int, int]) -> Collection[int]:
    if not boundaries:
        return ()
    span = {"first": min(boundaries.values()) - _LONGEST_ENDING, "last": max(boundaries.values())}
    rows = db.connection.execute(_WRITTEN_IN, {"channel_id": access.channel.id, "turns": list(boundaries), **span})
    return {turn for turn, routing in rows if "recipients" not in routing}
