"""An agent's status line."""

from orchestra.actions.room import Room
from orchestra.core.words import lane_of
from orchestra.schemas.tool_arguments import StatusArguments
from orchestra.store.work import Turn


def set_status(room: Room, turn: Turn, arguments: StatusArguments) -> str:
    status = " ".join(arguments.status.split())
    room.db.update(room.seat(turn.agent), status=status)
    room.emit("agent.status", lane=lane_of(turn.role), agent=turn.agent, turn_id=turn.id, status=status)
    return "Your status is set." if status else "Your status is cleared."
