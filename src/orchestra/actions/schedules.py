"""Creates schedules and check-ins, and runs them when they are due."""

from collections.abc import Mapping
from datetime import datetime, timedelta
from typing import Any
from zoneinfo import ZoneInfo

import sqlalchemy as sa

from orchestra.actions import automation
from orchestra.actions.channels.channel_lock import lock_channel
from orchestra.actions.channels.locked_channel import LockedChannel
from orchestra.actions.context import ActionContext
from orchestra.actions.schedule_failures import count_run_in_thread, failures_in_a_row
from orchestra.actions.threads.activity import take_activity
from orchestra.actions.turns.wake import InputContent, open_chain, wake
from orchestra.core.automation import minutes_until_check_in
from orchestra.core.errors import Conflict
from orchestra.core.messages.routing import ReplyPath, Wake
from orchestra.core.people.permissions import Caller
from orchestra.core.turns.states import State
from orchestra.queries.automation import format_minutes, named, target_of
from orchestra.queries.channels.ancestors import home_id_in_sql
from orchestra.queries.channels.messages import newest_first
from orchestra.queries.channels.send_preview import opens_threads
from orchestra.schemas.automation import ScheduleSpec
from orchestra.schemas.cron import runs_after
from orchestra.store.rows import select_by
from orchestra.store.tables import Message, Schedule, ThreadActivity, Turn, table_of
from orchestra.text.times import stamp

# If the clock goes back by less than this, schedules wait for it. If by more, it may have been wrong before, so their
# runs are planned again.
CLOCK_SLACK = timedelta(hours=3)
# A last run that lies further in the future than this was recorded by a wrong clock, and does not delay the next.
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
_LAST_TURN = select_by(Turn, "channel_id").order_by(_TURNS.c.id.desc()).limit(1)
_AT_WORK = sa.select(
    sa.exists().where(
        _TURNS.c.ended_at.is_(None),
        (_TURNS.c.channel_id == sa.bindparam("channel_id"))
        | (home_id_in_sql(_TURNS.c.channel_id) == sa.bindparam("channel_id")),
    )
)

_TIMING = {"cron", "time_zone", "quiet_minutes", "paused"}


def run_schedule_if_due(ctx: ActionContext, channel_id: int, schedule_id: int) -> None:
    """Runs a schedule or check-in if it is due, and plans its next run."""
    with lock_channel(ctx, channel_id) as locked:
        if (schedule := locked.db.first(Schedule, id=schedule_id, channel_id=locked.id)) is None:
            return
        in_threads = take_activity(locked.db, schedule_id=schedule.id)
        if (schedule := count_run_in_thread(locked, schedule)).paused:
            return
        if locked.channel.status != "open":
            _unschedule(locked, schedule)
        elif schedule.planned_at is None:
            plan_next_run(locked, schedule)
        elif schedule.cron:
            _attend_cron(locked, schedule, schedule.planned_at)
        else:
            _attend_check_in(locked, schedule, schedule.planned_at, in_threads)


def plan_next_run(locked: LockedChannel, schedule: Schedule) -> Schedule:
    """Sets a schedule's next run, counting from now. Runs that were missed before are not made up."""
    if schedule.paused:
        return locked.db.update(schedule, due_at=None, planned_at=None, listens=False)
    if not schedule.cron:
        return _await_quiet(locked, schedule, locked.now, 0)
    spent = schedule.spent_at
    after = spent if spent and locked.now < spent < locked.now + _CREDIBLE else locked.now
    due_at = next(runs_after(schedule.cron, schedule.time_zone, after), None)
    return locked.db.update(schedule, due_at=due_at, planned_at=locked.now, listens=False)


def obstacle_to(locked: LockedChannel, schedule: Schedule) -> str | None:
    """Returns why a schedule cannot run now, or None if it can.

    The last run and all the work that it caused must have ended, so that runs do not pile up for a slow or held agent.
    """
    last = locked.db.first(Turn, id=schedule.turn_id) if schedule.turn_id else None
    # The last run may be in a thread of its own.
    unfinished = locked.db.find(Turn, ended_at=None, channel_id=last.channel_id) if last else []
    is_going = any(turn.id == schedule.turn_id or turn.chain_id == schedule.chain_id for turn in unfinished)
    return _target(locked, schedule)[1] or (_STILL_GOING if is_going else None)


def fire(locked: LockedChannel, schedule: Schedule, occasion: str, *, unattended: bool) -> Schedule:
    """Wakes a schedule's agent with its prompt, in a new chain of the owner's. Check `obstacle_to` first."""
    agent, owner = _target(locked, schedule)[0], locked.channel.owner
    assert agent, "the caller has asked for obstacles"
    about = f"{occasion}; it is {_local(schedule, locked.now)}"
    about += f"; {_last_run(locked, schedule)}"
    if schedule.agent not in (None, agent):
        about += f"; meant for {schedule.agent}"
    message = locked.post("system", "system", schedule.prompt, source=schedule.name) if schedule.cron else None
    if message:
        news = InputContent(schedule.name, message.id, about=f"the owner's standing prompt, {about}")
    else:
        # A check-in posts no message, so a PASS leaves nothing in the channel.
        text = f"{schedule.prompt or _CHECK_IN}\n\n{_OR_PASS}"
        news = InputContent(schedule.name, text=text, about=f"a check-in, {about}")
    failures = failures_in_a_row(locked, schedule)
    with automation.place_of_work(
        locked, message if schedule.thread or opens_threads(locked.channel) else None
    ) as place:
        chain = open_chain(place, owner, unattended=unattended)
        turn = wake(place, Wake(agent, "schedule", ReplyPath((owner,))), chain.id, news)
    run = {"chain_id": turn.chain_id, "turn_id": turn.id, "awaits_outcome": place is not locked}
    return locked.db.update(schedule, ran_at=locked.now, skipped=None, failures=failures, **run)


def _last_run(locked: LockedChannel, schedule: Schedule) -> str:
    """Says when a schedule last woke its agent. `ran_at` would also count a run that was skipped."""
    if (last := locked.db.first(Turn, id=schedule.turn_id) if schedule.turn_id else None) is None:
        return "this is its first run"
    unfinished = "" if last.state == State.COMPLETED else ", and did not finish"
    return f"its last run was at {stamp(last.started_at or last.created_at)}{unfinished}"


def _attend_cron(locked: LockedChannel, schedule: Schedule, planned_at: datetime) -> None:
    """Runs a cron schedule if it is due. It runs once, however many runs were missed."""
    if (due_at := schedule.due_at) and due_at <= locked.now:
        late = f"late, since it was due at {_local(schedule, due_at)}"
        schedule = _run(locked, schedule, late if locked.now - due_at > _LATE else "on schedule")
        plan_next_run(locked, locked.db.update(schedule, spent_at=due_at))
    elif locked.now + CLOCK_SLACK < planned_at:
        plan_next_run(locked, schedule)


def _attend_check_in(
    locked: LockedChannel, schedule: Schedule, quiet_since: datetime, in_threads: list[ThreadActivity]
) -> None:
    """Runs a check-in if its channel and threads have been quiet for long enough, and otherwise moves its due time."""
    in_a_row = schedule.in_a_row
    for message in newest_first(locked.db, locked.id, "front", after=schedule.seen_seq, before=locked.seq + 1, limit=1):
        quiet_since = max(quiet_since, message.created_at)
        if locked.db.connection.scalar(_HUMAN_WROTE, {"channel_id": locked.id, "after": schedule.seen_seq}):
            in_a_row = 0
    for each in in_threads:
        quiet_since = max(quiet_since, each.at)
        if in_a_row and locked.db.connection.scalar(_HUMAN_WROTE, {"channel_id": each.channel_id, "after": each.after}):
            in_a_row = 0
    for turn in locked.db.select(Turn, _LAST_TURN, channel_id=locked.id):
        if turn.ended_at and quiet_since < turn.ended_at <= locked.now:
            quiet_since = turn.ended_at
    is_busy = locked.db.connection.scalar(_AT_WORK, {"channel_id": locked.id})
    quiet_since = locked.now if is_busy else min(quiet_since, locked.now)
    schedule = _await_quiet(locked, schedule, quiet_since, in_a_row)
    if schedule.due_at and schedule.due_at <= locked.now:
        quiet = format_minutes((locked.now - quiet_since) // timedelta(minutes=1))
        schedule = _run(locked, schedule, f"after {quiet} of quiet")
        _await_quiet(locked, schedule, locked.now, in_a_row + 1)


def _await_quiet(locked: LockedChannel, schedule: Schedule, since: datetime, in_a_row: int) -> Schedule:
    """Sets a check-in's due time, given when the quiet began and how many check-ins have run since a human wrote.

    Before the first check-in, a message can only postpone it, which is discovered when it falls due. After that the
    wait is longer and a human's message shortens it, so the check-in `listens` for messages.
    """
    minutes = minutes_until_check_in(schedule.quiet_minutes or 0, in_a_row)
    return locked.db.update(
        schedule,
        due_at=None if minutes is None else since + timedelta(minutes=minutes),
        planned_at=since,
        in_a_row=in_a_row,
        seen_seq=locked.seq,
        listens=in_a_row > 0,
    )


def _run(locked: LockedChannel, schedule: Schedule, occasion: str) -> Schedule:
    if (obstacle := obstacle_to(locked, schedule)) is None:
        return fire(locked, schedule, occasion, unattended=True)
    if obstacle not in (schedule.skipped, _STILL_GOING):
        locked.note(f"The schedule {schedule.name} did not run: {obstacle}.")
    return locked.db.update(schedule, ran_at=locked.now, skipped=obstacle)


def _unschedule(locked: LockedChannel, schedule: Schedule) -> None:
    """Unschedules a closed channel's schedule until the next message, such as the note that it was reopened."""
    locked.db.update(schedule, due_at=None, planned_at=None, seen_seq=locked.seq, listens=True)


def _target(locked: LockedChannel, schedule: Schedule) -> tuple[str | None, str | None]:
    return target_of(locked.db, locked.channel, schedule, schedule.agent, is_check_in=not schedule.cron)


def _local(schedule: Schedule, time: datetime) -> str:
    return f"{time.astimezone(ZoneInfo(schedule.time_zone)):%a %Y-%m-%d %H:%M} {schedule.time_zone}"


def create_schedule(ctx: ActionContext, caller: Caller, channel: str, spec: ScheduleSpec) -> Schedule:
    with automation.lock_as_manager(ctx, caller, channel) as locked:
        automation.require_wakeable(locked, "agent", spec.agent)
        return plan_next_run(locked, automation.add(locked, caller, Schedule, **spec.model_dump()))


def update_schedule(
    ctx: ActionContext, caller: Caller, channel: str, name: str, changes: Mapping[str, Any]
) -> Schedule:
    with automation.lock_as_manager(ctx, caller, channel) as locked:
        old = named(locked.db, Schedule, locked.channel, name)
        spec = automation.changed_spec(ScheduleSpec, old, changes)
        if spec.agent != old.agent:
            automation.require_wakeable(locked, "agent", spec.agent)
        schedule, changed = automation.update(locked, caller, Schedule, old, spec.model_dump())
        if "paused" in changed:
            schedule = locked.db.update(schedule, failures=0)
        # Plan a cron schedule again only if its timing changed, or a new prompt could skip a run that is just due.
        return plan_next_run(locked, schedule) if changed & _TIMING or (changed and not spec.cron) else schedule


def run_schedule(ctx: ActionContext, caller: Caller, channel: str, name: str) -> Schedule:
    """Runs a schedule now, even if it is paused. A cron schedule's next run stays where it is."""
    with automation.lock_as_manager(ctx, caller, channel) as locked:
        schedule = count_run_in_thread(locked, named(locked.db, Schedule, locked.channel, name))
        if obstacle := obstacle_to(locked, schedule):
            raise Conflict(f"it cannot run: {obstacle}")
        automation.record(locked, caller, Schedule, schedule, "run")
        return fire(locked, schedule, f"run now by {caller.handle}", unattended=False)
