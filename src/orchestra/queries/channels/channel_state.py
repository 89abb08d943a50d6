"""Reads a channel as it stands now: who is in it, and what its agents are doing."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import datetime
from typing import Literal, get_args

import sqlalchemy as sa

from orchestra.core.text.sizes import one_line
from orchestra.core.turns.states import State
from orchestra.core.types import Lane, lane_of, tool_lane_of
from orchestra.live.drafts import Drafts
from orchestra.queries.access import ChannelAccess
from orchestra.queries.approvals import PendingCard, pending_cards, shown_to
from orchestra.queries.channels.ancestors import home_of, is_thread
from orchestra.queries.channels.direct import DirectReaders, direct_readers_of
from orchestra.queries.channels.side_panel import SidePanel, side_panel_of
from orchestra.queries.channels.workspace_status import WorkspaceStatus, workspace_status_of
from orchestra.queries.directory import members_of
from orchestra.queries.hosts import Unsandboxed, unsandboxed
from orchestra.queries.spending.budgets import budget_views
from orchestra.queries.turns.status import roster_entries
from orchestra.queries.turns.tool_calls import CallCounts, count_tool_calls, running_calls
from orchestra.schemas.approvals import ApprovalView
from orchestra.schemas.spending import BudgetView
from orchestra.schemas.views import RosterEntryView
from orchestra.store.rows import Reader, select_by
from orchestra.store.tables import Agent, Card, Channel, EventRow, Host, Human, Input, Message, ToolUse, Turn, table_of

Doing = Literal[
    "stopping",
    "awaiting_approval",
    "awaiting_answer",
    "retrying",
    "working",
    "awaiting_place",
    "awaiting_host",
    "queued",
    "over_budget",
    "held",
]
_BUSIEST_FIRST: tuple[Doing, ...] = get_args(Doing)

# How many events are searched for retries. A retrying turn writes one at each try, so its last is never far back.
_RECENT_EVENTS = 500
_EVENTS = table_of(EventRow)
_PROGRESS = (
    select_by(EventRow, "channel_id")
    .where(_EVENTS.c.seq > sa.bindparam("after"))
    .where(_EVENTS.c.kind.in_(["agent.turn_started", "agent.retrying", "agent.tool_called"]))
    .order_by(_EVENTS.c.seq)
)


@dataclass(frozen=True)
class TurnProgress:
    """A running turn's tool calls and plan. In Secretary mode these are backstage, even the Secretary's."""

    tally: CallCounts
    running: ToolUse | None
    plan: list[dict[str, str]]


@dataclass(frozen=True)
class TurnRequest:
    """The newest message that a turn is to answer."""

    sender: str
    # None for a thread's root message, whose seq is the channel's.
    seq: int | None
    gist: str


@dataclass(frozen=True)
class UnfinishedTurn:
    """An unfinished turn as the channel's page shows it. Its texts are empty if the caller may not read its lane."""

    turn: int
    attempt: int
    agent: str
    lane: Lane
    doing: Doing
    readable: bool
    cause: str
    narration: list[str]
    steps: TurnProgress | None
    since: datetime
    dispatch: int | None
    request: TurnRequest | None

    @property
    def is_shown(self) -> bool:
        """Whether the page shows the turn's reply in progress in its lane."""
        shown = ("working", "retrying", "awaiting_approval", "awaiting_answer", "awaiting_place")
        return self.readable and self.doing in shown


@dataclass(frozen=True)
class DisplayName:
    """The label and badges that the page shows beside a handle."""

    label: str
    is_agent: bool = False
    scripted: bool = False
    # Whether this is a coding agent with a vendor's sign-in.
    signs_in: bool = False


@dataclass(frozen=True)
class ChannelState:
    access: ChannelAccess
    roster_entries: list[RosterEntryView]
    members: list[str]
    work: list[UnfinishedTurn]
    names: dict[str, DisplayName]
    pending: list[PendingCard]
    unsandboxed: list[Unsandboxed]
    side_panel: SidePanel
    place: WorkspaceStatus
    # The agents that no connected host runs.
    hostless: frozenset[str]
    budgets: list[BudgetView]
    direct: DirectReaders | None
    # The channel that holds the settings: a thread's parent, or else this channel.
    home: Channel

    @property
    def is_thread(self) -> bool:
        return is_thread(self.access.channel)

    @property
    def home_label(self) -> str:
        return f"@{self.direct.agent}" if self.direct else f"#{self.home.name}"

    @property
    def projects_to_approve(self) -> set[str]:
        """The projects whose publishing waits for this reader's decision."""
        mine = (each.card for each in self.pending if each.card.is_for_you)
        return {card.publication.project for card in mine if isinstance(card, ApprovalView) and card.publication}

    def work_of(self, agent: str) -> list[UnfinishedTurn]:
        """Returns an agent's unfinished turns, the busiest first."""
        own = (work for work in self.work if work.agent == agent)
        return sorted(own, key=lambda work: _BUSIEST_FIRST.index(work.doing))

    def running_jobs(self, agent: str) -> int:
        return sum(job.agent == agent and job.state == "running" for job in self.side_panel.jobs)

    @property
    def handles(self) -> frozenset[str]:
        return frozenset([*self.members, *(entry.agent for entry in self.roster_entries)])


def channel_state_of(
    db: Reader, access: ChannelAccess, drafts: Drafts, now: datetime, authors: Iterable[str]
) -> ChannelState:
    """Reads the current state of a channel, as the caller may see it.

    The result's `names` also covers the handles in `authors`, who may have left the channel.
    """
    channel = access.channel
    turns = db.find(Turn, ended_at=None, channel_id=channel.id)
    roster, members = roster_entries(db, access), [human.handle for human in members_of(db, channel.id)]
    everyone = (*{*authors, *members, *(entry.agent for entry in roster), *(turn.agent for turn in turns)},)
    names = {human.handle: DisplayName(human.name) for human in db.find(Human, handle=everyone)}
    agents = {agent.handle: agent for agent in db.find(Agent, handle=everyone)}
    for agent in agents.values():
        is_scripted, signs_in = agent.runner["kind"] == "script", bool(agent.runner.get("preset"))
        names[agent.handle] = DisplayName(agent.label, is_agent=True, scripted=is_scripted, signs_in=signs_in)
    cards = pending_cards(db, channel.id)
    work = list(_work(db, access, drafts, turns, cards)) if turns else []
    on_roster = [agents[entry.agent] for entry in roster]
    exposed, place = unsandboxed(db, on_roster), workspace_status_of(db, access, on_roster)
    online = {host.name for host in db.find(Host, connected=True)}
    hostless = frozenset(agent.handle for agent in on_roster if agent.host not in online)
    pending, side_panel, budgets = shown_to(db, access, cards), side_panel_of(db, access), budget_views(db, access, now)
    return ChannelState(
        access,
        roster,
        members,
        work,
        names,
        pending,
        exposed,
        side_panel,
        place,
        hostless,
        budgets,
        direct_readers_of(db, channel),
        home_of(db, channel),
    )


def _requests(db: Reader, access: ChannelAccess, turns: list[Turn]) -> dict[int | None, TurnRequest]:
    inputs = db.find(Input, turn_id=tuple(turn.id for turn in turns))
    newest = {each.turn_id: each.message_id for each in inputs if each.message_id}
    messages = db.find(Message, id=tuple(newest.values())) if newest else []
    readable = {
        it.id: TurnRequest(
            it.source or it.author,
            it.seq if it.channel_id == access.channel.id else None,
            one_line(it.text[:1000], 140),
        )
        for it in messages
        if access.reads(it.lane)
    }
    return {turn: readable[message] for turn, message in newest.items() if message in readable}


def _steps(db: Reader, access: ChannelAccess, turns: list[Turn]) -> dict[int, TurnProgress]:
    shown = [turn for turn in turns if turn.state is State.ACTIVE and access.reads(tool_lane_of(turn.role))]
    counted, running = count_tool_calls(db, [turn.id for turn in shown]), running_calls(db, shown)
    return {
        turn.id: TurnProgress(counted.get(turn.id, CallCounts()), running.get(turn.id), turn.plan) for turn in shown
    }


def _work(
    db: Reader, access: ChannelAccess, drafts: Drafts, turns: list[Turn], cards: list[Card]
) -> Iterator[UnfinishedTurn]:
    progress = db.select(EventRow, _PROGRESS, channel_id=access.channel.id, after=access.channel.seq - _RECENT_EVENTS)
    latest, awaited = {event.fields["turn_id"]: event for event in progress}, {card.turn_id: card for card in cards}
    requests, steps = _requests(db, access, turns), _steps(db, access, turns)
    for turn in turns:
        lane, card, event = lane_of(turn.role), awaited.get(turn.id), latest.get(turn.id)
        readable, cause = access.reads(lane), ""
        doing: Doing = "working"
        if turn.state is State.HELD:
            doing = "over_budget" if turn.over_budget else "held"
        elif turn.state is State.QUEUED:
            doing = "awaiting_host" if turn.awaits_host else "queued"
        elif turn.state is State.INTERRUPTED:
            doing = "stopping"
        elif turn.awaits_host:
            doing = "awaiting_place"
        elif card:
            doing = "awaiting_approval" if card.kind == "approval" else "awaiting_answer"
        # No event says that a retry has succeeded. The only sign is that the turn's draft has text.
        elif event and event.kind == "agent.retrying" and not drafts.text(turn.id, turn.attempt):
            doing = "retrying"
            cause = (event.fields | (event.backstage_fields or {}))["cause"] if readable else ""
        since = card.created_at if card else turn.started_at or turn.created_at
        texts, request = (cause, turn.narration if readable else [], steps.get(turn.id)), requests.get(turn.id)
        yield UnfinishedTurn(
            turn.id, turn.attempt, turn.agent, lane, doing, readable, *texts, since, turn.dispatch_id, request
        )
