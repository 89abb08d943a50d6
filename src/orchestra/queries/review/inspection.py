"""Reads all that is known of one turn."""

from orchestra.core import limits
from orchestra.core.types import tool_lane_of
from orchestra.live.drafts import Drafts
from orchestra.queries.access import ChannelAccess, audit_admin_read
from orchestra.queries.channels.messages import message_view
from orchestra.queries.jobs import job_views
from orchestra.queries.network import host_visits
from orchestra.queries.review.attempts import attempts_of
from orchestra.queries.review.causes import inputs_of, retries_among, tasks_reached_from, woken_by
from orchestra.queries.review.reviews import turn_summaries_by_id
from orchestra.queries.skills.generations import skill_uses
from orchestra.queries.threads.coverage import accesses_to
from orchestra.queries.turns.events import boundary_of, events_of, holds_of, stop_of
from orchestra.queries.turns.status import turn_view
from orchestra.queries.turns.tool_calls import CallCounts, count_tool_calls, turn_in
from orchestra.schemas.inspection import Inspection
from orchestra.store.rows import Reader
from orchestra.store.tables import Chain, Job, Message


def inspect(db: Reader, access: ChannelAccess, drafts: Drafts, turn_id: int) -> Inspection:
    turn = turn_in(db, access.channel, turn_id)
    accesses = accesses_to(db, access.caller, [turn.channel_id, *tasks_reached_from(db, turn)])
    text = turn_view(turn, access, drafts)
    events = events_of(db, turn, with_backstage=access.reads_backstage)
    woken = [each for each in woken_by(db, accesses, turn) if each.channel_id in accesses]
    for each in woken:
        audit_admin_read(db, accesses[each.channel_id])
    brief = turn_summaries_by_id(db, accesses, [turn, *woken])
    attempts = attempts_of(db, access, turn, events)
    # A coding agent's narration is in no history, so it cannot be placed among the calls and is listed separately.
    placed = {step.text for attempt in attempts for step in attempt.steps if step.kind == "narration"}
    calls = count_tool_calls(db, [turn.id] if access.reads(tool_lane_of(turn.role)) else []).get(turn.id, CallCounts())
    return Inspection(
        **dict(brief.pop(turn.id)),
        opener=db.one(Chain, id=turn.chain_id).opener,
        return_path=[*turn.humans, *turn.askers],
        inputs=inputs_of(db, accesses, turn),
        holds=holds_of(turn, events),
        erased=bool(turn.ended_at and (until := access.channel.erased_until) and turn.ended_at < until),
        over_budget=turn.over_budget,
        awaits_host=turn.awaits_host,
        awaited_provider=turn.provider if turn.awaits_host else None,
        attempts=attempts,
        calls_left_out=max(calls.made - limits.INSPECTED_CALLS, 0),
        narration=[said for said in text.narration or () if said not in placed],
        plan=text.plan,
        jobs=job_views(db, access, db.find(Job, channel_id=turn.channel_id, turn_id=turn.id)),
        hosts=host_visits(db, access, turn),
        skills=skill_uses(db, access, turn),
        requests=turn.requests,
        messages=[
            message_view(message, access.channel.name)
            for message in db.find(Message, turn_id=turn.id)
            if message.channel_id == turn.channel_id and access.reads(message.lane)
        ],
        partial_text=text.partial_text,
        error=text.error,
        stop=stop_of(events),
        boundary=boundary_of(events),
        woke=list(brief.values()),
        retry_of=retries_among(db, [turn]).get(turn.id),
        retried_as=turn.retried_as,
    )
