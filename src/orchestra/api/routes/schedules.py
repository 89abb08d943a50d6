"""Routes for schedules and check-ins."""

from orchestra.actions import automation, edits, schedules
from orchestra.api.operations import ApiCall, Operations
from orchestra.queries import automation as queries
from orchestra.queries.access import ChannelAccess
from orchestra.queries.paging import slice_of
from orchestra.schemas.automation import ScheduleChanges, ScheduleSpec, ScheduleView
from orchestra.schemas.requests import Paging
from orchestra.schemas.views import Page
from orchestra.store.rows import Reader
from orchestra.store.tables import Schedule

route = Operations()


@route("GET", "/channels/{name}/schedules")
async def list_schedules(call: ApiCall, name: str, query: Paging) -> Page[ScheduleView]:
    """Lists the channel's schedules and check-ins, with their last and next runs."""
    return slice_of(await call.read_in(name, queries.schedules), query.after, query.limit)


@route("POST", "/channels/{name}/schedules", 201)
async def create_schedule(call: ApiCall, name: str, body: ScheduleSpec) -> ScheduleView:
    """Adds a schedule or a check-in. For the channel's owner and admins."""
    return await call.read_in(name, queries.schedule_view, await call.do(schedules.create_schedule, name, body))


@route("GET", "/channels/{name}/schedules/{schedule}")
async def get_schedule(call: ApiCall, name: str, schedule: str) -> ScheduleView:
    """Returns a schedule or check-in, with its last and next runs."""

    def read(db: Reader, access: ChannelAccess) -> ScheduleView:
        return queries.schedule_view(db, access, queries.named(db, Schedule, access.channel, schedule))

    return await call.read_in(name, read)


@route("PATCH", "/channels/{name}/schedules/{schedule}")
async def update_schedule(call: ApiCall, name: str, schedule: str, body: ScheduleChanges) -> ScheduleView:
    """Changes, pauses or resumes a schedule. For the channel's owner and admins."""
    changed = await call.do(edits.edit_schedule, name, schedule, body.edit)
    return await call.read_in(name, queries.schedule_view, changed)


@route("DELETE", "/channels/{name}/schedules/{schedule}")
async def delete_schedule(call: ApiCall, name: str, schedule: str) -> None:
    """Deletes a schedule. A run that has already started continues. For the channel's owner and admins."""
    await call.do(automation.remove, name, Schedule, schedule)


@route("POST", "/channels/{name}/schedules/{schedule}/run")
async def run_schedule(call: ApiCall, name: str, schedule: str) -> ScheduleView:
    """Runs a schedule now, even if it is paused. For the channel's owner and admins.

    Answers 409 if its last run has not ended.
    """
    return await call.read_in(name, queries.schedule_view, await call.do(schedules.run_schedule, name, schedule))
