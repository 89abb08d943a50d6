"""Cancels work for good, and wakes nobody. Each agent concerned is told with its next turn."""

from collections.abc import Collection

from orchestra.actions.approvals.approval_requests import withdraw_cards
from orchestra.actions.channels.locked_channel import LockedChannel
from orchestra.actions.jobs.lifecycle import end_job, result_of
from orchestra.actions.turns import midturn_inputs
from orchestra.actions.turns.dispatches import end_dispatch
from orchestra.actions.turns.end import abort
from orchestra.actions.turns.unfinished_work import UnfinishedWork, turn_of_each_dispatch, unfinished_work
from orchestra.actions.turns.wake import InputContent, queue_for_next_turn
from orchestra.core.turns.states import State, StopCause, Trigger
from orchestra.core.types import REQUESTS
from orchestra.schemas import events
from orchestra.store.tables import Generation, Input, Turn
from orchestra.text import job_notices


def cancel_unfinished_work(locked: LockedChannel, work: UnfinishedWork, stop: StopCause) -> UnfinishedWork:
    """Stops the work and returns what it stopped, which may be more, since a dispatch is always stopped as a whole."""
    dispatched = turn_of_each_dispatch(locked, work)
    if dispatched:
        work = _with_all_of(dispatched, work, unfinished_work(locked))
    for deferred in work.inputs:
        midturn_inputs.cancel_deferred(locked, deferred)
    for job in work.jobs:
        result = job_notices.killed_notice(job.kind, job.id, "stopped", str(stop))
        job = end_job(locked, job, "stopped", result, by=stop.by, reason=stop.reason)
        queue_for_next_turn(locked, job.agent, "notice", result_of(job))
    for turn in dispatched.values():
        is_the_senders = stop.reason == "stop" and stop.by in turn.askers
        text = "You stopped this dispatch." if is_the_senders else _no_answer(turn, stop)
        end_dispatch(locked, turn, "stopped", "notice", text=text)
    # Stop unstarted turns first, or an input requeued by a turn's end could join one that is about to be stopped.
    for turn in sorted(work.turns, key=lambda turn: turn.started_at is not None):
        _halt_turn(locked, turn, stop)
    return work


def _with_all_of(dispatches: Collection[int], work: UnfinishedWork, everything: UnfinishedWork) -> UnfinishedWork:
    return UnfinishedWork(
        [turn for turn in everything.turns if turn in work.turns or turn.dispatch_id in dispatches],
        [job for job in everything.jobs if job in work.jobs or job.dispatch_id in dispatches],
        [each for each in everything.inputs if each in work.inputs or midturn_inputs.dispatch_of(each) in dispatches],
    )


def _halt_turn(locked: LockedChannel, turn: Turn, stop: StopCause) -> None:
    if turn.started_at:
        text = f"Your last turn was stopped by {stop}, and none of your reply was posted."
        text += " That request is cancelled: do not go on with it unless you are asked again."
        queue_for_next_turn(locked, turn.agent, "notice", InputContent("system", text=text, about="a stopped request"))
    else:
        for unheard in locked.db.find(Input, turn_id=turn.id):
            if not unheard.stopped:
                midturn_inputs.record_outcome(locked, unheard, "cancelled")
            content = InputContent.of(unheard)
            queue_for_next_turn(locked, unheard.agent, unheard.kind, content, stopped=unheard.kind in REQUESTS)
    if turn.askers and not turn.dispatch_id:
        content = InputContent("system", text=_no_answer(turn, stop), about=f"your request to {turn.agent}")
        queue_for_next_turn(locked, turn.askers[-1], "notice", content)
    if turn.state is State.ACTIVE:
        _interrupt(locked, turn, stop)
    else:
        abort(locked, turn, Trigger.STOP, stop=stop)


def _interrupt(locked: LockedChannel, turn: Turn, stop: StopCause) -> None:
    draft = locked.ctx.drafts.text(turn.id, turn.attempt)
    locked.move(turn, Trigger.STOP, interrupted_at=locked.now, partial_text=draft)
    withdraw_cards(locked, turn)
    locked.emit(events.TurnInterrupted(turn_id=turn.id, agent=turn.agent, by=stop.by, reason=stop.reason))
    locked.order(locked.db.one(Generation, id=turn.generation_id))
    # The deferred inputs that remain belong to other work. Queue them as turns, so that a later stop can find them.
    midturn_inputs.requeue(locked, turn.agent)


def _no_answer(turn: Turn, stop: StopCause) -> str:
    return f"{turn.agent} was stopped by {stop}, so no answer will come. Do not ask again unless a human wants it."
