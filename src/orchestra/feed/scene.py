"""Reads a channel as it stands now: who is in it, and what its agents are doing."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal, get_args

import sqlalchemy as sa

from orchestra.core.turns import State
from orchestra.core.words import Lane, lane_of, tool_lane_of
from orchestra.feed.access import Visit
from orchestra.feed.board import Board, board_of
from orchestra.feed.calls import Tally, running_call, tallies
from orchestra.feed.directory import members_of
from orchestra.feed.drafts import Drafts
from orchestra.feed.hosting import Unsandboxed, unsandboxed
from orchestra.feed.turns import seats
from orchestra.feed.waits import Pending, pending_cards, shown_to
from orchestra.feed.whereabouts import Whereabouts, whereabouts_of
from orchestra.schemas.views import SeatView
from orchestra.store.cards import Card
from orchestra.store.directory import Agent, Human
from orchestra.store.rows import Reader, table_of
from orchestra.store.work import Event, ToolUse, Turn

Doing = Literal[
    "stopping", "awaiting_approval", "awaiting_answer", "retrying", "working", "awaiting_host", "queued", "held"
]
_BUSIEST_FIRST: tuple[Doing, ...] = get_args(Doing)

# A turn that is retrying says so again with each try, so its last word is never far back.
_RECENT_EVENTS = 500
_EVENTS = table_of(Event)
_PROGRESS = (
    sa.select(_EVENTS)
    .where(
        _EVENTS.c.channel_id == sa.bindparam("channel_id"),
        _EVENTS.c.seq > sa.bindparam("after"),
        _EVENTS.c.kind.in_(["agent.turn_started", "agent.retrying", "agent.tool_called"]),
    )
    .order_by(_EVENTS.c.seq)
)


@dataclass(frozen=True)
class Steps:
    """How a turn goes about its work. In Secretary mode this is backstage, the Secretary's too."""

    tally: Tally
    running: ToolUse | None
    plan: list[dict[str, str]]


@dataclass(frozen=True)
class Work:
    """An unfinished turn. Its texts are empty for a visitor who does not read its lane."""

    turn: int
    attempt: int
    agent: str
    lane: Lane
    doing: Doing
    readable: bool
    cause: str
    narration: str
    steps: Steps | None

    @property
    def is_shown(self) -> bool:
        """Whether its lane has a place for its reply in progress."""
        return self.readable and self.doing in ("working", "retrying", "awaiting_approval", "awaiting_answer")


@dataclass(frozen=True)
class Name:
    """How someone is introduced beside their handle."""

    label: str
    is_agent: bool = False
    scripted: bool = False
    # It is a coding agent with a vendor's sign-in.
    signs_in: bool = False


@dataclass(frozen=True)
class Scene:
    visit: Visit
    seats: list[SeatView]
    members: list[str]
    work: list[Work]
    names: dict[str, Name]
    pending: list[Pending]
    unsandboxed: list[Unsandboxed]
    board: Board
    place: Whereabouts

    def busiest(self, agent: str) -> Work | None:
        own = (work for work in self.work if work.agent == agent)
        return min(own, key=lambda work: _BUSIEST_FIRST.index(work.doing), default=None)

    @property
    def handles(self) -> frozenset[str]:
        return frozenset([*self.members, *(seat.agent for seat in self.seats)])


def scene_of(db: Reader, visit: Visit, drafts: Drafts, authors: Iterable[str]) -> Scene:
    """`authors` get a name too, though they may have left."""
    channel = visit.channel
    turns = db.find(Turn, ended_at=None, channel_id=channel.id)
    progress = db.select(Event, _PROGRESS, channel_id=channel.id, after=channel.seq - _RECENT_EVENTS) if turns else []
    latest = {event.fields["turn_id"]: event for event in progress}
    roster, members = seats(db, visit), [human.handle for human in members_of(db, channel.id)]
    everyone = (*{*authors, *members, *(seat.agent for seat in roster), *(turn.agent for turn in turns)},)
    names = {human.handle: Name(human.name) for human in db.find(Human, handle=everyone)}
    agents = {agent.handle: agent for agent in db.find(Agent, handle=everyone)}
    for agent in agents.values():
        names[agent.handle] = Name(
            agent.label, True, agent.runner["kind"] == "script", bool(agent.runner.get("preset"))
        )
    cards = pending_cards(db, channel.id)
    awaited = {card.turn_id: card for card in cards}
    work = [_work(db, turn, latest.get(turn.id), awaited.get(turn.id), visit, drafts) for turn in turns]
    seated = [agents[seat.agent] for seat in roster]
    exposed, place = unsandboxed(db, seated), whereabouts_of(db, visit, seated)
    return Scene(visit, roster, members, work, names, shown_to(db, visit, cards), exposed, board_of(db, visit), place)


def _work(db: Reader, turn: Turn, latest: Event | None, card: Card | None, visit: Visit, drafts: Drafts) -> Work:
    lane = lane_of(turn.role)
    readable, cause = visit.reads(lane), ""
    doing: Doing = "working"
    if turn.state is State.HELD:
        doing = "held"
    elif turn.state is State.QUEUED:
        doing = "awaiting_host" if turn.awaits_host else "queued"
    elif turn.state is State.INTERRUPTED:
        doing = "stopping"
    elif card:
        doing = "awaiting_approval" if card.kind == "approval" else "awaiting_answer"
    # No event says that a retry has worked. Its text shows it.
    elif latest and latest.kind == "agent.retrying" and not drafts.text(turn.id, turn.attempt):
        doing = "retrying"
        cause = (latest.fields | (latest.backstage_fields or {}))["cause"] if readable else ""
    narration = turn.narration[-1] if readable and turn.narration else ""
    steps = None
    if turn.state is State.ACTIVE and visit.reads(tool_lane_of(turn.role)):
        steps = Steps(tallies(db, [turn.id]).get(turn.id, Tally()), running_call(db, turn), turn.plan)
    return Work(turn.id, turn.attempt, turn.agent, lane, doing, readable, cause, narration, steps)
