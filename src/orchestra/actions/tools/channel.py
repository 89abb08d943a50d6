"""Implements the tools that list a channel's projects, and set an agent's status."""

from orchestra.actions.channels.locked_channel import LockedChannel
from orchestra.core.people.permissions import OPERATOR
from orchestra.core.types import lane_of
from orchestra.queries.access import ChannelAccess
from orchestra.queries.projects import workspace_view
from orchestra.schemas import events
from orchestra.schemas.tool_arguments import NoArguments, StatusArguments
from orchestra.store.tables import Turn


def projects_list(locked: LockedChannel, turn: Turn, _: NoArguments) -> str:
    view = workspace_view(locked.db, ChannelAccess(OPERATOR, locked.channel, None))
    lines = [
        f"{each.project}: in {each.project}/, on the branch {each.branch}, from {each.base}"
        + f"; {each.state or 'not cloned'}"
        + (f"; pushed up to {each.published[:8]}" if each.published else "")
        + (f"; pull request {each.pull_request}" if each.pull_request else "")
        for each in view.checkouts
    ]
    return "\n".join(lines) or "This channel has no projects."


def set_status(locked: LockedChannel, turn: Turn, arguments: StatusArguments) -> str:
    status = " ".join(arguments.status.split())
    locked.db.update(locked.roster_entry(turn.agent), status=status)
    locked.emit(events.StatusChanged(agent=turn.agent, turn_id=turn.id, status=status), lane=lane_of(turn.role))
    return "Your status is set." if status else "Your status is cleared."
