"""Reads a channel as it stands now: who is in it, and what its agents are doing."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime
from typing import Literal, get_args

import sqlalchemy as sa

from orchestra.core.text.sizes import one_line
from orchestra.core.turns.states import State
from orchestra.core.types import Lane, lane_of, tool_lane_of
from orchestra.live.drafts import Drafts
from orchestra.queries.access import Visit
from orchestra.queries.approvals import Pending, pending_cards, shown_to
from orchestra.queries.channels.side_panel import Board, board_of
from orchestra.queries.channels.workspace_status import Whereabouts, whereabouts_of
from orchestra.queries.directory import members_of
from orchestra.queries.hosts import Unsandboxed, unsandboxed
from orchestra.queries.spending.budgets import budget_views
from orchestra.queries.turns.status import seats
from orchestra.queries.turns.tool_calls import Tally, running_calls, tallies
from orchestra.schemas.spending import BudgetView
from orchestra.schemas.views import SeatView
from orchestra.store.rows import Reader, table_of
from orchestra.store.tables.approvals import Card
from orchestra.store.tables.directory import Agent, Host, Human
from orchestra.store.tables.messages import Event, Message
from orchestra.store.tables.turns import Input, ToolUse, Turn

Doing = Literal[
    "stopping",
    "awaiting_approval",
    "awaiting_answer",
    "retrying",
    "working",
    "awaiting_host",
    "queued",
    "over_budget",
    "held",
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
class Request:
    """The newest message that a turn is to answer."""

    sender: str
    seq: int
    gist: str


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
    narration: list[str]
    steps: Steps | None
    since: datetime
    dispatch: int | None
    request: Request | None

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
    # The agents that no connected host runs.
    hostless: frozenset[str]
    budgets: list[BudgetView]

    def busiest(self, agent: str) -> Work | None:
        own = (work for work in self.work if work.agent == agent)
        return min(own, key=lambda work: _BUSIEST_FIRST.index(work.doing), default=None)

    def running_jobs(self, agent: str) -> int:
        return sum(job.agent == agent and job.state == "running" for job in self.board.jobs)

    @property
    def handles(self) -> frozenset[str]:
        return frozenset([*self.members, *(seat.agent for seat in self.seats)])


def scene_of(db: Reader, visit: Visit, drafts: Drafts, now: datetime, authors: Iterable[str]) -> Scene:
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
    asks, steps = _requests(db, visit, turns), _steps(db, visit, turns)
    work = [
        _work(it, latest.get(it.id), awaited.get(it.id), asks.get(it.id), steps.get(it.id), visit, drafts)
        for it in turns
    ]
    seated = [agents[seat.agent] for seat in roster]
    exposed, place = unsandboxed(db, seated), whereabouts_of(db, visit, seated)
    online = {host.name for host in db.find(Host, connected=True)}
    hostless = frozenset(agent.handle for agent in seated if agent.host not in online)
    pending, board, budgets = shown_to(db, visit, cards), board_of(db, visit), budget_views(db, visit, now)
    return Scene(visit, roster, members, work, names, pending, exposed, board, place, hostless, budgets)


def _requests(db: Reader, visit: Visit, turns: list[Turn]) -> dict[int | None, Request]:
    inputs = db.find(Input, turn_id=tuple(turn.id for turn in turns)) if turns else []
    newest = {each.turn_id: each.message_id for each in inputs if each.message_id}
    messages = db.find(Message, id=tuple(newest.values())) if newest else []
    readable = {
        it.id: Request(it.source or it.author, it.seq, one_line(it.text[:1000], 140))
        for it in messages
        if visit.reads(it.lane)
    }
    return {turn: readable[message] for turn, message in newest.items() if message in readable}


def _steps(db: Reader, visit: Visit, turns: list[Turn]) -> dict[int, Steps]:
    shown = [turn for turn in turns if turn.state is State.ACTIVE and visit.reads(tool_lane_of(turn.role))]
    counted, running = tallies(db, [turn.id for turn in shown]), running_calls(db, shown)
    return {turn.id: Steps(counted.get(turn.id, Tally()), running.get(turn.id), turn.plan) for turn in shown}


def _work(
    turn: Turn,
    latest: Event | None,
    card: Card | None,
    request: Request | None,
    steps: Steps | None,
    visit: Visit,
    drafts: Drafts,
) -> Work:
    lane = lane_of(turn.role)
    readable, cause = visit.reads(lane), ""
    doing: Doing = "working"
    if turn.state is State.HELD:
        doing = "over_budget" if turn.over_budget else "held"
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
    narration = turn.narration if readable else []
    since = card.created_at if card else turn.started_at or turn.created_at
    texts = (cause, narration, steps)
    return Work(turn.id, turn.attempt, turn.agent, lane, doing, readable, *texts, since, turn.dispatch_id, request)
