"""Starts and retires generations."""

from orchestra.actions.channels.locked_channel import LockedChannel
from orchestra.actions.spending import charge_cut_off, may_be_billed
from orchestra.actions.turns.end import abort, fail
from orchestra.actions.turns.history import answer_open_calls
from orchestra.core import limits
from orchestra.core.turns.states import IN_FLIGHT, State, Trigger
from orchestra.queries.directory import runner_of
from orchestra.queries.spending.blind_spots import model_of
from orchestra.schemas import events
from orchestra.store.tables import Generation, Host


def begin_generation(
    locked: LockedChannel,
    agent: str,
    fallback: int,
    host: Host,
    preamble: str,
    session_key: str,
    skills: dict[str, int],
) -> Generation:
    runner = runner_of(locked.agents[agent], fallback)
    entry = locked.roster_entry(agent)
    entry = locked.db.update(entry, generations=entry.generations + 1)
    locked.emit(events.RunnerStarted(agent=agent, generation=entry.generations, host=host.name))
    return locked.db.insert(
        Generation,
        channel_id=locked.id,
        agent=agent,
        number=entry.generations,
        host=host.key,
        boot_id=host.boot_id,
        role=locked.role(agent),
        preamble=preamble,
        session_key=session_key,
        skills=skills,
        runner_kind=runner["kind"],
        fallback=fallback,
        model=model_of(locked.agents[agent], fallback),
        started_at=locked.now,
        used_at=locked.now,
    )


def retire_agent(locked: LockedChannel, agent: str, reason: str) -> None:
    """Retires an agent's live generation, if it has one."""
    if generation := locked.live_generation(agent):
        retire(locked, generation, reason)


def retire_all(locked: LockedChannel, reason: str) -> None:
    """Retires all of a channel's live generations, so that their hosts let go of histories and settings."""
    for generation in locked.db.find(Generation, channel_id=locked.id, retired_at=None):
        retire(locked, generation, reason)


def retire(locked: LockedChannel, generation: Generation, reason: str, *, lost: bool = False, detail: str = "") -> None:
    """Retires a generation, and requeues its turn in flight for a replay unless that turn was stopped.

    A `lost` runner counts toward the limit at which the turn fails instead, and a deliberate restart does not. Everyone
    in the channel reads `reason`, so what a runner said goes in `detail`.
    """
    locked.db.update(generation, retired_at=locked.now, reason=reason)
    locked.order(generation)
    agent = generation.agent
    locked.agents_to_start[agent] = None
    event = events.RunnerRetired(agent=agent, generation=generation.number, reason=reason, detail=detail or None)
    locked.emit(event, backstage={"detail"})
    for turn in locked.unfinished(agent=agent, state=IN_FLIGHT):
        if may_be_billed(locked, turn):
            charge_cut_off(locked, turn, generation)
        if turn.state is State.INTERRUPTED:
            abort(locked, turn, Trigger.RETIRE)
        elif lost and turn.losses + 1 >= limits.RUNNER_LOSSES:
            fail(locked, turn, f"its runner was lost {limits.RUNNER_LOSSES} times; the last time, {detail or reason}")
        else:
            answer_open_calls(locked, turn, "you were restarted")
            attempt = turn.attempt + 1
            losses = turn.losses + lost
            locked.move(turn, Trigger.RETIRE, attempt=attempt, losses=losses, partial_text="", awaits_host=False)
            locked.emit(events.TurnRequeued(turn_id=turn.id, agent=agent, attempt=attempt))
