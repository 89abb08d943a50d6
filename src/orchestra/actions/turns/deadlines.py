"""Acts on deadlines that have passed. Each action checks again under the lock what a watcher saw without it."""

from datetime import datetime

from orchestra.actions.approvals.approval_requests import end_card
from orchestra.actions.channels.channel_lock import lock_channel
from orchestra.actions.channels.locked_channel import join_mentions
from orchestra.actions.context import ActionContext
from orchestra.actions.hosts.connections import resume_channel
from orchestra.actions.hosts.host_selection import host_wait_reason
from orchestra.actions.spending import charge_cut_off
from orchestra.actions.turns.dispatches import end_dispatch
from orchestra.actions.turns.end import fail
from orchestra.actions.turns.generations import retire
from orchestra.core import limits
from orchestra.core.turns.states import IN_FLIGHT, State
from orchestra.schemas import events
from orchestra.store.tables import Card, Dispatch, Generation, Job, Turn


def give_up_on_stop(ctx: ActionContext, channel_id: int, turn_id: int) -> None:
    """Retires the generation of a turn that has not acknowledged a stop in time."""
    with lock_channel(ctx, channel_id) as locked:
        for turn in locked.unfinished(id=turn_id, state=State.INTERRUPTED):
            retire(locked, locked.db.one(Generation, id=turn.generation_id), "it did not acknowledge a stop")


def expire_card(ctx: ActionContext, channel_id: int, card_id: int) -> None:
    with lock_channel(ctx, channel_id) as locked:
        if card := locked.db.first(Card, id=card_id, state="pending"):
            end_card(locked, card, "expired")


def give_up_on_jobs(ctx: ActionContext, channel_id: int, dispatch_id: int) -> None:
    """Ends a dispatch that has waited too long for its jobs, and gives the Secretary the interim replies.

    The jobs go on, and what their agent reports of them reaches the Secretary later.
    """
    with lock_channel(ctx, channel_id) as locked:
        if locked.db.first(Dispatch, id=dispatch_id, state="open"):
            job = locked.db.find(Job, channel_id=channel_id, dispatch_id=dispatch_id)[0]
            turn = locked.db.one(Turn, id=job.turn_id)
            text = (
                f"Unfinished: after {limits.INTERIM_S / 60:g} minutes, {turn.agent} still has work in the background. "
                "What it reports later will wake you."
            )
            end_dispatch(locked, turn, "completed", "notice", text=text, label="unfinished")


def end_overlong_turn(ctx: ActionContext, channel_id: int, turn_id: int, limit_s: float) -> None:
    """Fails a coding agent's turn that has reached its time limit, and retires its generation.

    A coding agent reports its usage only at the end of a turn, so only time can limit what one turn spends.
    """
    with lock_channel(ctx, channel_id) as locked:
        for turn in locked.unfinished(id=turn_id, state=State.ACTIVE):
            cause = f"it reached the time limit of {limit_s / 60:g} minutes for a coding agent's turn"
            generation = locked.db.one(Generation, id=turn.generation_id)
            charge_cut_off(locked, turn, generation)
            fail(locked, turn, cause, ctx.drafts.text(turn.id, turn.attempt))
            retire(locked, generation, "its turn ran out of time")


def retire_idle(ctx: ActionContext, channel_id: int, generation_id: int, unused_since: datetime) -> None:
    with lock_channel(ctx, channel_id) as locked:
        generation = locked.db.one(Generation, id=generation_id)
        is_busy = locked.unfinished(agent=generation.agent, state=IN_FLIGHT)
        if generation.retired_at is None and generation.used_at <= unused_since and not is_busy:
            retire(locked, generation, "it was idle")


def explain_wait(ctx: ActionContext, channel_id: int) -> None:
    """Posts a note, once per outage, that explains why turns are waiting for a host."""
    resume_channel(ctx, channel_id)
    with lock_channel(ctx, channel_id) as locked:
        turns = locked.unfinished()
        busy = {turn.agent for turn in turns if turn.state in IN_FLIGHT}
        told = [turn for turn in turns if turn.state is State.QUEUED and turn.awaits_host]
        explained = {host_wait_reason(locked, locked.agents[turn.agent]) for turn in told}
        waiting: dict[str, dict[str, None]] = {}
        for turn in turns:
            if turn.state is State.QUEUED and turn.agent not in busy and not turn.awaits_host:
                locked.db.update(turn, awaits_host=True)
                host = locked.agents[turn.agent].host
                locked.emit(events.AwaitingHost(turn_id=turn.id, agent=turn.agent, host=host))
                waiting.setdefault(host_wait_reason(locked, locked.agents[turn.agent]), {})[turn.agent] = None
        for why, agents in waiting.items():
            if why not in explained:
                locked.note(f"{why} Work for {join_mentions(agents)} is waiting.")
