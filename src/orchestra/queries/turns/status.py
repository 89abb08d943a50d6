"""Reads turns, dispatches, and what each agent is doing."""

from typing import Literal, get_args

from orchestra.core.turns.states import State
from orchestra.core.types import lane_of, role_of, tool_lane_of
from orchestra.live.drafts import Drafts
from orchestra.protocol.tool_calls import PlanStep
from orchestra.protocol.turns import Usage
from orchestra.queries.access import ChannelAccess
from orchestra.queries.approvals import pending_cards
from orchestra.queries.directory import roster_of, secretary_of
from orchestra.queries.paging import page_of, rows_after
from orchestra.queries.turns.tool_calls import turn_in
from orchestra.schemas.views import CallView, DispatchView, Page, RosterEntryView, TurnView
from orchestra.store.rows import Reader
from orchestra.store.tables import Dispatch, RosterEntry, ToolUse, Turn

_Busy = Literal["interrupted", "active", "queued", "held"]
_BUSIEST_FIRST: tuple[_Busy, ...] = get_args(_Busy)


def turn_view(turn: Turn, access: ChannelAccess, drafts: Drafts) -> TurnView:
    readable = access.reads(lane_of(turn.role))
    partial_text = drafts.text(turn.id, turn.attempt) if turn.state is State.ACTIVE else turn.partial_text
    return TurnView(
        id=turn.id,
        agent=turn.agent,
        role=turn.role,
        state=turn.state,
        attempt=turn.attempt,
        generation=turn.generation,
        chain=turn.chain_id,
        dispatch_id=turn.dispatch_id,
        awaits_host=turn.awaits_host,
        over_budget=turn.over_budget,
        unattended=turn.unattended,
        fallback=turn.fallback,
        unavailable=turn.unavailable,
        retried_as=turn.retried_as,
        partial_text=partial_text if readable else None,
        narration=turn.narration if readable else None,
        plan=[PlanStep.model_validate(step) for step in turn.plan] if access.reads(tool_lane_of(turn.role)) else None,
        error=turn.error if readable else None,
        usage=Usage.model_validate(turn.usage),
        created_at=turn.created_at,
        started_at=turn.started_at,
        ended_at=turn.ended_at,
    )


def turns_after(db: Reader, access: ChannelAccess, drafts: Drafts, after: int, limit: int) -> Page[TurnView]:
    rows = rows_after(db, Turn, "id", after, limit, channel_id=access.channel.id)
    return page_of(rows, "id", limit, lambda turn: turn_view(turn, access, drafts))


def calls_after(db: Reader, access: ChannelAccess, turn_id: int, after: int, limit: int) -> Page[CallView]:
    turn = turn_in(db, access.channel, turn_id)
    access.require_lane(tool_lane_of(turn.role))
    rows = rows_after(db, ToolUse, "id", after, limit, turn_id=turn.id)
    return page_of(rows, "id", limit, lambda use: CallView.model_validate(use, from_attributes=True))


def dispatch_view(dispatch: Dispatch, access: ChannelAccess) -> DispatchView:
    return DispatchView(
        id=dispatch.id,
        agent=dispatch.agent,
        state=dispatch.state,
        dispatch_id=dispatch.given_id if access.reads_backstage else None,
        instruction=dispatch.instruction if access.reads_backstage else None,
        created_at=dispatch.created_at,
        ended_at=dispatch.ended_at,
    )


def dispatches_after(db: Reader, access: ChannelAccess, after: int, limit: int) -> Page[DispatchView]:
    rows = rows_after(db, Dispatch, "id", after, limit, channel_id=access.channel.id)
    return page_of(rows, "id", limit, lambda dispatch: dispatch_view(dispatch, access))


def roster_entries(db: Reader, access: ChannelAccess) -> list[RosterEntryView]:
    channel = access.channel
    busy = {(turn.agent, turn.state.value) for turn in db.find(Turn, ended_at=None, channel_id=channel.id)}
    statuses = {entry.agent: entry.status for entry in db.find(RosterEntry, channel_id=channel.id)}
    waits: dict[str, Literal["approval", "answer"]] = {
        card.agent: "approval" if card.kind == "approval" else "answer" for card in pending_cards(db, channel.id)
    }
    return [
        RosterEntryView(
            agent=agent.handle,
            label=agent.label,
            role=(role := role_of(agent.handle, secretary_of(channel))),
            scripted=agent.runner["kind"] == "script",
            state=next((state for state in _BUSIEST_FIRST if (agent.handle, state) in busy), "idle"),
            waits_for=waits.get(agent.handle),
            status=statuses.get(agent.handle, "") if access.reads(lane_of(role)) else None,
        )
        for agent in roster_of(db, channel.id)
    ]
