"""Inputs that reach an agent in the middle of its turn: steering, and what its jobs report.

Such an input *rides*: it has no turn yet, and remembers how it would wake the agent. It leaves that state once, in
one of three ways. The turn in flight takes it; that turn ends, and it wakes the agent; or a stop grounds it.
"""

from typing import Literal

from orchestra.actions.channels.locked_channel import Room
from orchestra.actions.turns.wake import News, wake
from orchestra.core.messages.routing import Path, Wake
from orchestra.core.turns.states import State
from orchestra.core.types import REQUESTS
from orchestra.store.tables.messages import Message
from orchestra.store.tables.turns import Input, Turn


def is_midway(room: Room, agent: str) -> bool:
    """It has begun a turn that will go on, if only as a replay."""
    return any(turn.started_at and turn.state is not State.INTERRUPTED for turn in room.unfinished(agent=agent))


def ride_or_wake(room: Room, how: Wake, chain_id: int, news: News, dispatch_id: int | None = None) -> None:
    if not is_midway(room, how.agent):
        wake(room, how, chain_id, news, dispatch_id)
        return
    riding = {"chain": chain_id, "humans": how.path.humans, "askers": how.path.askers, "dispatch": dispatch_id}
    values = vars(news) | {"riding": riding, "created_at": room.now}
    room.db.insert(Input, channel_id=room.id, agent=how.agent, turn_id=None, kind=how.kind, **values)
    room.emit("agent.input_waiting", agent=how.agent, input=how.kind, message_id=news.message_id)


def riders(room: Room, agent: str | None = None) -> list[Input]:
    whose = {} if agent is None else {"agent": agent}
    return [row for row in room.db.find(Input, turn_id=None, channel_id=room.id, **whose) if row.riding]


def riders_for(room: Room, turn: Turn) -> list[Input]:
    """A result that is owed to someone else waits for a turn of its own, whose reply will go to them."""
    return [row for row in riders(room, turn.agent) if row.kind == "human" or _shares_path(room, row, turn)]


def dispatch_of(rider: Input) -> int | None:
    return rider.riding["dispatch"] if rider.riding else None


def hand_over(room: Room, turn: Turn, rider: Input, handover: str) -> Input:
    """It keeps `riding`, in case it is given back."""
    room.emit("agent.informed", turn_id=turn.id, agent=turn.agent, input=rider.kind, message_id=rider.message_id)
    record_outcome(room, rider, "heard_midway")
    return room.db.update(rider, turn_id=turn.id, handover=handover)


def record_outcome(room: Room, request: Input, outcome: Literal["heard_midway", "cancelled"]) -> None:
    """Notes on a human's message what became of it for one agent, which the page shows."""
    if request.kind == "human" and request.message_id:
        message = room.db.one(Message, id=request.message_id)
        agents = list(dict.fromkeys([*message.routing.get(outcome, ()), request.agent]))
        room.db.update(message, routing=message.routing | {outcome: agents})


def take_riders(room: Room, turn: Turn, handover: str, *, steering: bool) -> tuple[Turn, list[Input]]:
    """Gives the turn the inputs that wait for it. Its reply then also answers the humans who steered it."""
    waiting = [each for each in riders_for(room, turn) if steering or each.kind != "human"]
    taken = [hand_over(room, turn, each, handover) for each in waiting]
    if steerers := [each.sender for each in taken if each.kind == "human" and not turn.askers]:
        turn = room.db.update(turn, humans=list(dict.fromkeys([*turn.humans, *steerers])))
    return turn, taken


def land(room: Room, agent: str) -> None:
    """When its turn ends."""
    if not (waiting := riders(room, agent)) or is_midway(room, agent):
        return
    for rider in waiting:
        assert rider.riding
        how = Wake(agent, rider.kind, Path(tuple(rider.riding["humans"]), _askers(room, rider)))
        wake(room, how, rider.riding["chain"], News.of(rider), dispatch_of(rider), rider=rider)


def ground(room: Room, rider: Input) -> None:
    """The agent still hears it with its next turn, but it is no longer a reason to take one."""
    record_outcome(room, rider, "cancelled")
    room.db.update(rider, turn_id=None, riding=None, cause_turn_id=None, stopped=rider.kind in REQUESTS)


def _shares_path(room: Room, rider: Input, turn: Turn) -> bool:
    return (dispatch_of(rider), _askers(room, rider)) == (turn.dispatch_id, tuple(turn.askers))


def _askers(room: Room, rider: Input) -> tuple[str, ...]:
    return tuple(asker for asker in (rider.riding or {})["askers"] if asker in room.agents)
