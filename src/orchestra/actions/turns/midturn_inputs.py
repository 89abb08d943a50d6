"""Manages the inputs that arrive in the middle of an agent's turn: steering, and what its jobs report.

Such an input is *deferred*: it has no turn yet, and stores how it would wake the agent. It leaves that state in one of
three ways. The turn in flight takes it; that turn ends, and the input wakes the agent; or a stop cancels it.
"""

from typing import Literal

from orchestra.actions.channels.locked_channel import LockedChannel
from orchestra.actions.turns.wake import InputContent, wake
from orchestra.core.messages.routing import ReplyPath, Wake
from orchestra.core.turns.states import State
from orchestra.core.types import REQUESTS
from orchestra.schemas import events
from orchestra.store.tables import Input, Message, Turn
from orchestra.store.tables.turns import DeferredWake


def is_mid_turn(locked: LockedChannel, agent: str) -> bool:
    """Returns whether an agent has started a turn that will go on, if only as a replay."""
    return any(turn.started_at and turn.state is not State.INTERRUPTED for turn in locked.unfinished(agent=agent))


def defer_or_wake(
    locked: LockedChannel, how: Wake, chain_id: int, content: InputContent, dispatch_id: int | None = None
) -> None:
    """Defers an input if its agent is in the middle of a turn, and otherwise wakes the agent with it."""
    if not is_mid_turn(locked, how.agent):
        wake(locked, how, chain_id, content, dispatch_id)
        return
    path = how.path
    later = DeferredWake(chain=chain_id, dispatch=dispatch_id, humans=list(path.humans), askers=list(path.askers))
    values = vars(content) | {"deferred_wake": later, "created_at": locked.now}
    locked.db.insert(Input, channel_id=locked.id, agent=how.agent, turn_id=None, kind=how.kind, **values)
    locked.emit(events.InputWaiting(agent=how.agent, input=how.kind, message_id=content.message_id))


def deferred_inputs(locked: LockedChannel, agent: str | None = None) -> list[Input]:
    whose = {} if agent is None else {"agent": agent}
    return [row for row in locked.db.find(Input, turn_id=None, channel_id=locked.id, **whose) if row.deferred_wake]


def deferred_inputs_for(locked: LockedChannel, turn: Turn) -> list[Input]:
    """Returns the deferred inputs that a turn may take: steering, and job reports with the turn's own reply path.

    A report that is owed to someone else waits for a turn of its own, whose reply will go to them.
    """
    waiting = deferred_inputs(locked, turn.agent)
    return [row for row in waiting if row.kind == "human" or _shares_path(locked, row, turn)]


def dispatch_of(deferred: Input) -> int | None:
    return deferred.deferred_wake["dispatch"] if deferred.deferred_wake else None


def _hand_over(locked: LockedChannel, turn: Turn, row: Input, handover: str) -> Input:
    """Assigns a deferred input to a turn. The input keeps its `deferred_wake`, in case the host gives it back."""
    locked.emit(events.AgentInformed(turn_id=turn.id, agent=turn.agent, input=row.kind, message_id=row.message_id))
    record_outcome(locked, row, "heard_midway")
    return locked.db.update(row, turn_id=turn.id, handover=handover)


def record_outcome(locked: LockedChannel, request: Input, outcome: Literal["heard_midway", "cancelled"]) -> None:
    """Notes on a human's message what became of it for one agent, which the page shows."""
    if request.kind == "human" and request.message_id:
        message = locked.db.one(Message, id=request.message_id)
        routing = message.routing.copy()
        routing[outcome] = list(dict.fromkeys([*routing.get(outcome, ()), request.agent]))
        locked.db.update(message, routing=routing)


def take_deferred_inputs(
    locked: LockedChannel, turn: Turn, handover: str, *, steering: bool
) -> tuple[Turn, list[Input]]:
    """Gives the turn the inputs that wait for it. Its reply then also answers the humans who steered it."""
    waiting = [each for each in deferred_inputs_for(locked, turn) if steering or each.kind != "human"]
    taken = [_hand_over(locked, turn, each, handover) for each in waiting]
    if steerers := [each.sender for each in taken if each.kind == "human" and not turn.askers]:
        turn = locked.db.update(turn, humans=list(dict.fromkeys([*turn.humans, *steerers])))
    return turn, taken


def requeue(locked: LockedChannel, agent: str) -> None:
    """Wakes an agent with the deferred inputs that its turn did not take before it ended."""
    if not (waiting := deferred_inputs(locked, agent)) or is_mid_turn(locked, agent):
        return
    for row in waiting:
        assert row.deferred_wake
        how = Wake(agent, row.kind, ReplyPath(tuple(row.deferred_wake["humans"]), _askers(locked, row)))
        wake(locked, how, row.deferred_wake["chain"], InputContent.of(row), dispatch_of(row), deferred=row)


def cancel_deferred(locked: LockedChannel, deferred: Input) -> None:
    """Keeps a deferred input from waking its agent, which still gets it with its next turn."""
    record_outcome(locked, deferred, "cancelled")
    locked.db.update(deferred, turn_id=None, deferred_wake=None, cause_turn_id=None, stopped=deferred.kind in REQUESTS)


def _shares_path(locked: LockedChannel, deferred: Input, turn: Turn) -> bool:
    return (dispatch_of(deferred), _askers(locked, deferred)) == (turn.dispatch_id, tuple(turn.askers))


def _askers(locked: LockedChannel, deferred: Input) -> tuple[str, ...]:
    assert deferred.deferred_wake
    return tuple(asker for asker in deferred.deferred_wake["askers"] if asker in locked.agents)
