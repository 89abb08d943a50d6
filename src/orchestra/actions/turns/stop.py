"""Stops work at a human's request: an agent, a whole channel, or part of a chain."""

import sqlalchemy as sa

from orchestra.actions.audit import audit
from orchestra.actions.channels.channel_lock import entered
from orchestra.actions.channels.locked_channel import Room, listed
from orchestra.actions.channels.messages import seated
from orchestra.actions.context import Act
from orchestra.actions.turns.cancel_work import Work, halt, unfinished_work
from orchestra.core.errors import NotFound
from orchestra.core.people.permissions import Caller
from orchestra.core.turns.states import State
from orchestra.core.types import REQUESTS
from orchestra.queries.access import visit
from orchestra.queries.channels.send_preview import awaited_turns
from orchestra.store.rows import table_of
from orchestra.store.tables.turns import Input, Turn


def stop(act: Act, caller: Caller, channel: str, *, agent: str | None = None, turn_id: int | None = None) -> list[int]:
    """Stops a turn, an agent or, with neither, the channel. Returns the ids of the turns that it stopped."""
    with entered(act, caller, channel) as room:
        work = unfinished_work(room)
        spared: list[Turn] = []
        if turn_id is not None:
            work, spared = caused_by(room, turn_id, work)
        elif agent is not None:
            # A Secretary's dispatches are all that its crew does.
            work = work if (agent := seated(room, agent)) == room.secretary else work.of([agent])
        work = halt(room, work, f"@{caller.handle}")
        stopped = [turn.id for turn in work.turns]
        if work.agents:
            room.note(f"@{caller.handle} stopped {listed(work.agents)}{work.and_jobs}.")
        elif spared:
            waiting = listed(list(dict.fromkeys(turn.agent for turn in spared)))
            room.note(f"@{caller.handle} stopped part of the work that was waiting for {waiting}.")
        if work.agents or spared:
            audit(act, caller.handle, "channel.stopped", channel=room.channel.name, subject=agent, turns=stopped)
        return stopped


def caused_by(room: Room, turn_id: int, work: Work) -> tuple[Work, list[Turn]]:
    """The turn and the unfinished work that it caused.

    A turn that has not started and is shared with other work only loses the inputs that came from the stopped work.
    Such turns are returned beside the work.
    """
    if room.db.first(Turn, id=turn_id, channel_id=room.id) is None:
        raise NotFound(f"there is no turn {turn_id} in this channel")
    family = set(room.db.connection.scalars(_FAMILY, {"root": turn_id}))
    doomed, spared = [], []
    for turn in work.turns:
        if turn.id == turn_id or turn.started_at:
            doomed += [turn] if turn.id in family else []
            continue
        inputs = room.db.find(Input, turn_id=turn.id)
        caused = [each for each in inputs if each.cause_turn_id in family]
        if caused == inputs:
            doomed.append(turn)
        elif caused:
            _detach(room, turn, caused, [each for each in inputs if each not in caused])
            spared.append(turn)
    jobs = [job for job in work.jobs if job.turn_id in family]
    return Work(doomed, jobs, [rider for rider in work.riders if rider.cause_turn_id in family]), spared


def _detach(room: Room, turn: Turn, stopped: list[Input], left: list[Input]) -> None:
    """The agent still hears them with its next turn, but they are no longer a reason to take one."""
    for each in stopped:
        room.db.update(each, turn_id=None, cause_turn_id=None, stopped=each.kind in REQUESTS)
    if not turn.human_woken and left[-1].cause_turn_id:
        room.db.update(turn, chain_id=room.db.one(Turn, id=left[-1].cause_turn_id).chain_id)


def _family() -> sa.Select[int]:
    """Follows causes down from a turn. It does not enter a shared turn that counts as a human's or another chain's."""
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


def stop_awaited(act: Act, caller: Caller, channel: str, chain: int) -> list[int]:
    """The turns are chosen under the lock: since the page was drawn, someone else's message may have joined one."""
    with entered(act, caller, channel):
        turns = awaited_turns(act.db, visit(act.db, caller, channel), chain)
    # Newest first, so that none starts because the one ahead of it has gone.
    return sorted(stopped for turn in reversed(turns) for stopped in stop(act, caller, channel, turn_id=turn.id))


def stop_held(act: Act, caller: Caller, channel: str, chain: int) -> list[int]:
    """Ends all the turns that a chain's allowance holds. They have not started, and carry no other chain's work."""
    with entered(act, caller, channel) as room:
        if not (held := room.unfinished(state=State.HELD, over_budget=False, chain_id=chain)):
            return []
        work = halt(room, Work(held, [], []), f"@{caller.handle}")
        stopped = [turn.id for turn in work.turns]
        room.note(f"@{caller.handle} stopped {listed(work.agents)}{work.and_jobs}.")
        audit(act, caller.handle, "channel.stopped", channel=room.channel.name, subject=None, turns=stopped)
        return stopped
