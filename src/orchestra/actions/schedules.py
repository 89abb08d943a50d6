"""What an owner does with schedules and check-ins: add, change and run them."""

from collections.abc import Mapping
from typing import Any

from orchestra.actions.act import Act
from orchestra.actions.automation import add, amend, managed, record, require_wakeable, respecified
from orchestra.actions.firing import fire, obstacle_to, plan
from orchestra.core.access import Caller
from orchestra.core.errors import Conflict
from orchestra.feed.automation import named
from orchestra.schemas.automation import ScheduleSpec
from orchestra.store.automation import Schedule

_TIMING = {"cron", "time_zone", "quiet_minutes", "paused"}


def create_schedule(act: Act, caller: Caller, channel: str, spec: ScheduleSpec) -> Schedule:
    with managed(act, caller, channel) as room:
        require_wakeable(room, "agent", spec.agent)
        return plan(room, add(room, caller, Schedule, **spec.model_dump()))


def update_schedule(act: Act, caller: Caller, channel: str, name: str, changes: Mapping[str, Any]) -> Schedule:
    with managed(act, caller, channel) as room:
        old = named(room.db, Schedule, room.channel, name)
        spec = respecified(ScheduleSpec, old, changes)
        if spec.agent != old.agent:
            require_wakeable(room, "agent", spec.agent)
        schedule, changed = amend(room, caller, Schedule, old, spec.model_dump())
        # A new prompt must not cost a run that is just due.
        return plan(room, schedule) if changed & _TIMING or (changed and not spec.cron) else schedule


def run_schedule(act: Act, caller: Caller, channel: str, name: str) -> Schedule:
    """Also while it is paused. Its next run stays where it is."""
    with managed(act, caller, channel) as room:
        schedule = named(room.db, Schedule, room.channel, name)
        if obstacle := obstacle_to(room, schedule):
            raise Conflict(f"it cannot run: {obstacle}")
        record(room, caller, Schedule, schedule, "run")
        return fire(room, schedule, f"run now by {caller.handle}")
