"""Starts and retires generations."""

from orchestra.actions.channels.locked_channel import Room
from orchestra.actions.spending import charge_cut_off, may_be_billed
from orchestra.actions.turns.end import abort, fail
from orchestra.actions.turns.history import answer_open_calls
from orchestra.core import limits
from orchestra.core.turns.states import IN_FLIGHT, State, Trigger
from orchestra.queries.spending.budgets import model_of
from orchestra.store.tables.directory import Host
from orchestra.store.tables.turns import Generation


def begin_generation(room: Room, agent: str, host: Host, preamble: str, session_key: str) -> Generation:
    seat = room.seat(agent)
    seat = room.db.update(seat, generations=seat.generations + 1)
    room.emit("runner.started", agent=agent, generation=seat.generations, host=host.name)
    return room.db.insert(
        Generation,
        channel_id=room.id,
        agent=agent,
        number=seat.generations,
        host=host.key,
        boot_id=host.boot_id,
        role=room.role(agent),
        preamble=preamble,
        session_key=session_key,
        model=model_of(room.agents[agent]),
        started_at=room.now,
        used_at=room.now,
    )


def retire(room: Room, generation: Generation, reason: str, *, lost: bool = False, detail: str = "") -> None:
    """`lost` counts toward the limit on a turn's losses; a deliberate restart does not.

    Everyone in the channel reads `reason`, so what a runner said goes in `detail`.
    """
    room.db.update(generation, retired_at=room.now, reason=reason)
    room.order(generation)
    room.stirred[generation.agent] = None
    backstage = {"detail": detail} if detail else None
    room.emit(
        "runner.retired", agent=generation.agent, generation=generation.number, reason=reason, backstage=backstage
    )
    for turn in room.unfinished(agent=generation.agent, state=IN_FLIGHT):
        if may_be_billed(room, turn):
            charge_cut_off(room, turn, generation)
        if turn.state is State.INTERRUPTED:
            abort(room, turn, Trigger.RETIRE)
        elif lost and turn.losses + 1 >= limits.RUNNER_LOSSES:
            fail(room, turn, f"its runner was lost {limits.RUNNER_LOSSES} times; the last time, {detail or reason}")
        else:
            answer_open_calls(room, turn, "you were restarted")
            turn = room.move(turn, Trigger.RETIRE, attempt=turn.attempt + 1, losses=turn.losses + lost, partial_text="")
            room.emit("agent.turn_requeued", turn_id=turn.id, agent=turn.agent, attempt=turn.attempt)
