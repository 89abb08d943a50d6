"""Creates schedules and check-ins, and runs them when they are due."""

from collections.abc import Mapping
from datetime import datetime, timedelta
from typing import Any
from zoneinfo import ZoneInfo

import sqlalchemy as sa

from orchestra.actions.automation import add, amend, managed, record, require_wakeable, respecified
from orchestra.actions.channels.channel_lock import locked
from orchestra.actions.channels.locked_channel import Room
from orchestra.actions.context import Act
from orchestra.actions.turns.wake import News, open_chain, wake
from orchestra.core.automation import quiet_needed
from orchestra.core.errors import Conflict
from orchestra.core.messages.routing import Path, Wake
from orchestra.core.people.permissions import Caller
from orchestra.queries.automation import named, span, target_of
from orchestra.queries.channels.messages import newest_first
from orchestra.schemas.automation import ScheduleSpec
from orchestra.schemas.cron import runs_after
from orchestra.store.rows import table_of
from orchestra.store.tables.automation import Schedule
from orchestra.store.tables.messages import Message
from orchestra.store.tables.turns import Turn

# A clock that goes back by less is waited for. By more, and it may have been ahead, so runs are planned again.
CLOCK_SLACK = timedelta(hours=3)
# A run that the clock puts further ahead than this was made by a clock that was wrong, and holds nothing back.
_CREDIBLE = timedelta(days=7)
_LATE = timedelta(minutes=2)
_STILL_GOING = "its last run has not ended"
_CHECK_IN = (
    "Look over where the work stands. If something is unfinished, stuck or overdue, take the next step or say so."
)
_OR_PASS = "If there is nothing to do or to report, reply with exactly PASS."
_MESSAGES, _TURNS = table_of(Message), table_of(Turn)
_HUMAN_WROTE = (
    sa.select(_MESSAGES.c.id)
    .filter_by(channel_id=sa.bindparam("channel_id"), lane="front", author_kind="human")
    .where(_MESSAGES.c.seq > sa.bindparam("after"))
    .limit(1)
)
_LAST_TURN = sa.select(_TURNS).filter_by(channel_id=sa.bindparam("channel_id")).order_by(_TURNS.c.id.desc()).limit(1)

_TIMING = {"cron", "time_zone", "quiet_minutes", "paused"}


def attend(act: Act, channel_id: int, schedule_id: int) -> None:
    with locked(act, channel_id) as room:
        if (schedule := room.db.first(Schedule, id=schedule_id, channel_id=room.id, paused=False)) is None:
            return
        if room.channel.status != "open":
            _rest(room, schedule)
        elif schedule.planned_at is None:
            plan(room, schedule)
        elif schedule.cron:
            _attend_cron(room, schedule, schedule.planned_at)
        else:
            _attend_check_in(room, schedule, schedule.planned_at)


def plan(room: Room, schedule: Schedule) -> Schedule:
    """From now on. Whatever was missed before stays missed."""
    if schedule.paused:
        return room.db.update(schedule, due_at=None, planned_at=None, listens=False)
    if not schedule.cron:
        return _await_quiet(room, schedule, room.now, 0)
    spent = schedule.spent_at
    after = spent if spent and room.now < spent < room.now + _CREDIBLE else room.now
    due_at = next(runs_after(schedule.cron, schedule.time_zone, after), None)
    return room.db.update(schedule, due_at=due_at, planned_at=room.now, listens=False)


def obstacle_to(room: Room, schedule: Schedule) -> str | None:
    """One run at a time, with all the work that it caused: a slow or held agent gets no pile of them."""
    is_going = any(turn.id == schedule.turn_id or turn.chain_id == schedule.chain_id for turn in room.unfinished())
    return _target(room, schedule)[1] or (_STILL_GOING if is_going else None)


def fire(room: Room, schedule: Schedule, occasion: str) -> Schedule:
    agent, owner = _target(room, schedule)[0], room.channel.owner
    assert agent, "the caller has asked for obstacles"
    about = f"{occasion}; it is {_local(schedule, room.now)}"
    if schedule.agent not in (None, agent):
        about += f"; meant for {schedule.agent}"
    if schedule.cron:
        message = room.post("system", "system", schedule.prompt, source=schedule.name)
        news = News(schedule.name, message.id, about=f"the owner's standing prompt, {about}")
    else:
        # With no message, a PASS leaves nothing in the channel.
        news = News(schedule.name, text=f"{schedule.prompt or _CHECK_IN}\n\n{_OR_PASS}", about=f"a check-in, {about}")
    turn = wake(room, Wake(agent, "schedule", Path((owner,))), open_chain(room, owner).id, news)
    return room.db.update(schedule, ran_at=room.now, skipped=None, chain_id=turn.chain_id, turn_id=turn.id)


def _attend_cron(room: Room, schedule: Schedule, planned_at: datetime) -> None:
    """However many runs were missed, there is one."""
    if (due_at := schedule.due_at) and due_at <= room.now:
        late = f"late, since it was due at {_local(schedule, due_at)}"
        schedule = _run(room, schedule, late if room.now - due_at > _LATE else "on schedule")
        plan(room, room.db.update(schedule, spent_at=due_at))
    elif room.now + CLOCK_SLACK < planned_at:
        plan(room, schedule)


def _attend_check_in(room: Room, schedule: Schedule, quiet_since: datetime) -> None:
    in_a_row = schedule.in_a_row
    for message in newest_first(room.db, room.id, "front", after=schedule.seen_seq, before=room.seq + 1, limit=1):
        quiet_since = max(quiet_since, message.created_at)
        if room.db.connection.scalar(_HUMAN_WROTE, {"channel_id": room.id, "after": schedule.seen_seq}):
            in_a_row = 0
    for turn in room.db.select(Turn, _LAST_TURN, channel_id=room.id):
        if turn.ended_at and quiet_since < turn.ended_at <= room.now:
            quiet_since = turn.ended_at
    quiet_since = room.now if room.unfinished() else min(quiet_since, room.now)
    schedule = _await_quiet(room, schedule, quiet_since, in_a_row)
    if schedule.due_at and schedule.due_at <= room.now:
        schedule = _run(room, schedule, f"after {span((room.now - quiet_since) // timedelta(minutes=1))} of quiet")
        _await_quiet(room, schedule, room.now, in_a_row + 1)


def _await_quiet(room: Room, schedule: Schedule, since: datetime, in_a_row: int) -> Schedule:
    """At first a message can only put it off, which is found out when it is due. Later one can bring it forward."""
    minutes = quiet_needed(schedule.quiet_minutes or 0, in_a_row)
    return room.db.update(
        schedule,
        due_at=None if minutes is None else since + timedelta(minutes=minutes),
        planned_at=since,
        in_a_row=in_a_row,
        seen_seq=room.seq,
        listens=in_a_row > 0,
    )


def _run(room: Room, schedule: Schedule, occasion: str) -> Schedule:
    if (obstacle := obstacle_to(room, schedule)) is None:
        return fire(room, schedule, occasion)
    if obstacle not in (schedule.skipped, _STILL_GOING):
        room.note(f"The schedule {schedule.name} did not run: {obstacle}.")
    return room.db.update(schedule, ran_at=room.now, skipped=obstacle)


def _rest(room: Room, schedule: Schedule) -> None:
    """It costs nothing until the note that says that the channel was reopened."""
    room.db.update(schedule, due_at=None, planned_at=None, seen_seq=room.seq, listens=True)


def _target(room: Room, schedule: Schedule) -> tuple[str | None, str | None]:
    return target_of(room.db, room.channel, schedule, schedule.agent, is_check_in=not schedule.cron)


def _local(schedule: Schedule, time: datetime) -> str:
    return f"{time.astimezone(ZoneInfo(schedule.time_zone)):%a %Y-%m-%d %H:%M} {schedule.time_zone}"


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
