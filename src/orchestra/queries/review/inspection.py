"""Reads all that is known of one turn."""

from orchestra.core import limits
from orchestra.core.types import tool_lane_of
from orchestra.live.drafts import Drafts
from orchestra.queries.access import Visit, witnessed
from orchestra.queries.channels.messages import message_view
from orchestra.queries.jobs import job_views
from orchestra.queries.review.attempts import attempts_of
from orchestra.queries.review.causes import inputs_of, retries_among, woken_by
from orchestra.queries.review.reviews import summaries, turn_in, visits_by_id
from orchestra.queries.turns.events import boundary_of, events_of, holds_of, stop_of
from orchestra.queries.turns.status import turn_view
from orchestra.queries.turns.tool_calls import Tally, tallies
from orchestra.schemas.inspection import Inspection
from orchestra.store.rows import Reader
from orchestra.store.tables.jobs import Job
from orchestra.store.tables.messages import Message
from orchestra.store.tables.turns import Chain


def inspect(db: Reader, visit: Visit, drafts: Drafts, turn_id: int) -> Inspection:
    turn = turn_in(db, visit.channel, turn_id)
    visits, events, text = visits_by_id(db, visit.caller), events_of(db, turn), turn_view(turn, visit, drafts)
    woken = [each for each in woken_by(db, visits, turn) if each.channel_id in visits]
    for each in woken:
        witnessed(db, visits[each.channel_id])
    brief = summaries(db, visits, [turn, *woken])
    attempts = attempts_of(db, visit, turn, events)
    # A coding agent's narration is in no history, so where it stands among the calls is not known.
    placed = {step.text for attempt in attempts for step in attempt.steps if step.kind == "narration"}
    calls = tallies(db, [turn.id] if visit.reads(tool_lane_of(turn.role)) else []).get(turn.id, Tally())
    return Inspection(
        **dict(brief.pop(turn.id)),
        opener=db.one(Chain, id=turn.chain_id).opener,
        return_path=[*turn.humans, *turn.askers],
        inputs=inputs_of(db, visits, turn),
        holds=holds_of(turn, events),
        erased=bool(turn.ended_at and (until := visit.channel.erased_until) and turn.ended_at < until),
        over_budget=turn.over_budget,
        awaits_host=turn.awaits_host,
        attempts=attempts,
        calls_left_out=max(calls.made - limits.INSPECTED_CALLS, 0),
        narration=[said for said in text.narration or () if said not in placed],
        plan=text.plan,
        jobs=job_views(db, visit, db.find(Job, channel_id=turn.channel_id, turn_id=turn.id)),
        requests=turn.requests,
        messages=[
            message_view(message, visit.channel.name)
            for message in db.find(Message, turn_id=turn.id)
            if message.channel_id == turn.channel_id and visit.reads(message.lane)
        ],
        partial_text=text.partial_text,
        error=text.error,
        stop=stop_of(db, events),
        boundary=boundary_of(events),
        woke=list(brief.values()),
        retry_of=retries_among(db, [turn]).get(turn.id),
        retried_as=turn.retried_as,
    )
