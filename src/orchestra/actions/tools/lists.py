"""Tools that say who and what a channel has."""

from orchestra.actions.room import Room
from orchestra.core.access import OPERATOR
from orchestra.feed.access import Visit
from orchestra.feed.projects import workspace_view
from orchestra.schemas.tool_arguments import NoArguments
from orchestra.store.work import Turn


def people_list(room: Room, turn: Turn, _: NoArguments) -> str:
    busy = {other.agent for other in room.unfinished() if other.started_at}
    rows = [
        (human.handle, "human", human.handle == room.channel.owner and "the owner", human.name)
        for human in room.members.values()
    ] + [
        (agent.handle, "agent", "working" if agent.handle in busy else "idle", agent.description or agent.label)
        for agent in room.agents.values()
    ]
    return "\n".join(f"{handle}: {', '.join(str(fact) for fact in facts if fact)}" for handle, *facts in rows)


def projects_list(room: Room, turn: Turn, _: NoArguments) -> str:
    view = workspace_view(room.db, Visit(OPERATOR, room.channel, None))
    lines = [
        f"{each.project}: in {each.project}/, on the branch {each.branch}, from {each.base}"
        + f"; {each.state or 'not cloned'}"
        + (f"; pushed up to {each.published[:8]}" if each.published else "")
        + (f"; pull request {each.pull_request}" if each.pull_request else "")
        for each in view.checkouts
    ]
    return "\n".join(lines) or "This channel has no projects."
