"""Stops work at a human's request: an agent, a whole channel, or part of a chain."""

import sqlalchemy as sa

from orchestra.actions.channels.channel_lock import lock_active_threads, lock_channel_as
from orchestra.actions.channels.locked_channel import LockedChannel, join_mentions
from orchestra.actions.channels.messages import on_roster
from orchestra.actions.context import ActionContext
from orchestra.actions.turns.cancel_work import cancel_unfinished_work
from orchestra.actions.turns.debts import cancel_debts, cancel_debts_with_threads
from orchestra.actions.turns.unfinished_work import UnfinishedWork, unfinished_work
from orchestra.actions.turns.wake import held_by_chain_limit
from orchestra.core.people.permissions import Caller
from orchestra.core.turns.states import StopCause
from orchestra.core.types import REQUESTS
from orchestra.queries.access import channel_access
from orchestra.queries.channels.send_preview import awaited_turns
from orchestra.queries.threads.listing import has_threads
from orchestra.queries.turns.tool_calls import turn_in
from orchestra.store.tables import Input, Turn, table_of


def stop(
    ctx: ActionContext, caller: Caller, channel: str, *, agent: str | None = None, turn_id: int | None = None
) -> list[int]:
    """Stops a turn, an agent or, with neither, the channel and its threads. Returns the ids of the stopped turns."""
    is_all = agent is None and turn_id is None
    if with_threads := is_all and has_threads(ctx.db, channel_access(ctx.db, caller, channel).channel.id):
        ctx.lock_directory()
    with lock_channel_as(ctx, caller, channel) as locked:
        stopped = _stop_in(locked, caller, agent, turn_id)
        if with_threads:
            cancel_debts_with_threads(locked)
            with lock_active_threads(locked) as threads:
                in_threads = [turns for thread in threads if (turns := _stop_in(thread, caller, None, None))]
            if count := len(in_threads):
                locked.note(f"@{caller.handle} stopped the work in {count:,} {'thread' if count == 1 else 'threads'}.")
            stopped += [turn for turns in in_threads for turn in turns]
        return stopped


def _stop_in(locked: LockedChannel, caller: Caller, agent: str | None, turn_id: int | None) -> list[int]:
    work = unfinished_work(locked)
    spared: list[Turn] = []
    if turn_id is not None:
        work, spared = caused_by(locked, turn_id, work)
        turn = locked.db.one(Turn, id=turn_id)
        cancel_debts(locked, turn.agent, turn.chain_id)
    elif agent is not None:
        # Stopping the Secretary stops the whole channel, since its crew works only on its dispatches.
        work = work if (agent := on_roster(locked, agent)) == locked.secretary else work.of([agent])
        cancel_debts(locked, agent)
    else:
        cancel_debts(locked)
    work = cancel_unfinished_work(locked, work, StopCause(caller.handle))
    stopped = [turn.id for turn in work.turns]
    if work.agents:
        locked.note(f"@{caller.handle} stopped {join_mentions(work.agents)}{work.and_jobs}.")
    elif spared:
        waiting = join_mentions(turn.agent for turn in spared)
        locked.note(f"@{caller.handle} stopped part of the work that was waiting for {waiting}.")
    if work.agents or spared:
        locked.audit(caller.handle, "channel.stopped", subject=agent, turns=stopped)
    return stopped


def caused_by(locked: LockedChannel, turn_id: int, work: UnfinishedWork) -> tuple[UnfinishedWork, list[Turn]]:
    """Returns the part of `work` that is a turn or was caused by it, and the shared turns that are spared.

    A turn that has not started and is shared with other work is spared. It loses, here, only the inputs that came from
    the stopped work.
    """
    root = turn_in(locked.db, locked.channel, turn_id)
    family = set(locked.db.connection.scalars(_FAMILY, {"root": root.id}))
    doomed, spared = [], []
    for turn in work.turns:
        if turn.id == turn_id or turn.started_at:
            doomed += [turn] if turn.id in family else []
            continue
        inputs = locked.db.find(Input, turn_id=turn.id)
        caused = [each for each in inputs if each.cause_turn_id in family]
        if caused == inputs:
            doomed.append(turn)
        elif caused:
            _detach(locked, turn, caused, [each for each in inputs if each not in caused])
            spared.append(turn)
    jobs = [job for job in work.jobs if job.turn_id in family]
    return UnfinishedWork(doomed, jobs, [each for each in work.inputs if each.cause_turn_id in family]), spared


def _detach(locked: LockedChannel, turn: Turn, stopped: list[Input], left: list[Input]) -> None:
    """Takes stopped inputs off a shared turn. The agent still gets them with its next turn, but they wake nobody."""
    for each in stopped:
        locked.db.update(each, turn_id=None, cause_turn_id=None, stopped=each.kind in REQUESTS)
    if not turn.human_woken and left[-1].cause_turn_id:
        cause = locked.db.one(Turn, id=left[-1].cause_turn_id)
        # They differ only if a human retried unattended work, which then stays that human's.
        if cause.unattended == turn.unattended:
            turn = locked.db.update(turn, chain_id=cause.chain_id)
    # Whoever asked only for the stopped work is no longer owed this turn's answer.
    gone = _humans_behind(locked, stopped) - _humans_behind(locked, left)
    locked.db.update(turn, humans=[human for human in turn.humans if human not in gone] or turn.humans)


def _humans_behind(locked: LockedChannel, inputs: list[Input]) -> set[str]:
    causes = locked.db.find(Turn, id=tuple({each.cause_turn_id for each in inputs if each.cause_turn_id}))
    return {human for cause in causes for human in cause.humans} | {it.sender for it in inputs if it.kind == "human"}


def _family() -> sa.Select[int]:
    """Builds the query for a turn and all the turns that it caused, directly or not.

    It does not follow a shared turn that a human also woke, or that belongs to another chain.
    """
    turns, inputs = table_of(Turn), table_of(Input)
    family = sa.select(turns.c.id, turns.c.chain_id).where(turns.c.id == sa.bindparam("root")).cte(recursive=True)
    children = (
        sa.select(turns.c.id, turns.c.chain_id)
        .select_from(family)
        .join(inputs, inputs.c.cause_turn_id == family.c.id)
        .join(turns, turns.c.id == inputs.c.turn_id)
        .where(sa.not_(turns.c.human_woken), turns.c.chain_id == family.c.chain_id)
    )
    return sa.select(family.union(children).c.id)


_FAMILY = _family()


def stop_awaited(ctx: ActionContext, caller: Caller, channel: str, chain: int) -> list[int]:
    """Stops the turns of a chain that only the caller waits for, and returns their ids.

    They are chosen under the lock, because someone else's message may have joined one since the page was drawn.
    """
    with lock_channel_as(ctx, caller, channel):
        turns = awaited_turns(ctx.db, channel_access(ctx.db, caller, channel), chain)
    # Stop the newest first, so that no queued turn starts because the one ahead of it was stopped.
    return sorted(stopped for turn in reversed(turns) for stopped in stop(ctx, caller, channel, turn_id=turn.id))


def stop_held(ctx: ActionContext, caller: Caller, channel: str, chain: int | None) -> list[int]:
    """Ends all the turns that a chain's allowance holds or, with no chain, that the allowance of unattended turns does.

    They have not started, and carry no other work.
    """
    with lock_channel_as(ctx, caller, channel) as locked:
        held = locked.unfinished(held_unattended=True) if chain is None else held_by_chain_limit(locked, chain_id=chain)
        if not held:
            return []
        work = cancel_unfinished_work(locked, UnfinishedWork(held, [], []), StopCause(caller.handle))
        stopped = [turn.id for turn in work.turns]
        locked.note(f"@{caller.handle} stopped {join_mentions(work.agents)}{work.and_jobs}.")
        locked.audit(caller.handle, "channel.stopped", turns=stopped)
        return stopped
