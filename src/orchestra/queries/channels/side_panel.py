"""Reads a channel's side panel: its jobs, punch list, grants, schedules and related channels."""

from dataclasses import dataclass

from orchestra.core import limits
from orchestra.queries.access import ChannelAccess
from orchestra.queries.approvals import grants
from orchestra.queries.automation import when_of
from orchestra.queries.channels.ancestors import home_id, is_thread
from orchestra.queries.channels.notes import todos_after
from orchestra.queries.jobs import job_views, newest_jobs
from orchestra.schemas.approvals import GrantView
from orchestra.schemas.jobs import JobView
from orchestra.schemas.notes import TodoView
from orchestra.store.rows import Reader
from orchestra.store.tables import Channel, Membership, Schedule

# How many of the newest jobs are listed. Older ones are listed only while they run.
_JOBS = 5


@dataclass(frozen=True)
class SidePanel:
    """The contents of a channel's side panel, limited to what the caller may see."""

    jobs: list[JobView]
    todos: list[TodoView]
    grants: list[GrantView]
    # Each schedule, with a description of when it runs.
    schedules: list[tuple[Schedule, str]]
    tasks: list[Channel]
    # The channel from which this one was opened as a task.
    parent: Channel | None


def side_panel_of(db: Reader, access: ChannelAccess) -> SidePanel:
    channel = access.channel
    is_task = channel.parent_id and not is_thread(channel)
    parents = db.find(Channel, id=channel.parent_id, deleted_at=None) if is_task else []
    return SidePanel(
        job_views(db, access, newest_jobs(db, channel.id, _JOBS)),
        todos_after(db, access, 0, limits.TODOS).items,
        grants(db, access),
        [(row, when_of(row)) for row in db.find(Schedule, channel_id=channel.id)],
        _visible(db, access, db.find(Channel, parent_id=channel.id, root_message_id=None, deleted_at=None)),
        next(iter(_visible(db, access, parents)), None),
    )


def _visible(db: Reader, access: ChannelAccess, channels: list[Channel]) -> list[Channel]:
    if access.caller.admin or not channels:
        return channels
    homes = tuple(map(home_id, channels))
    joined = {membership.channel_id for membership in db.find(Membership, channel_id=homes, human=access.caller.handle)}
    return [channel for channel in channels if home_id(channel) in joined]
