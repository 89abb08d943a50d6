"""Counts a schedule's failed runs, and pauses one that keeps failing."""

from orchestra.actions.channels.locked_channel import LockedChannel
from orchestra.actions.inbox import alert
from orchestra.core.automation import keeps_failing
from orchestra.core.turns.states import State
from orchestra.schemas import events
from orchestra.store.tables import Schedule, Turn


def count_failure(locked: LockedChannel, failed: Turn) -> None:
    """Counts a failed turn against each schedule whose last run it was."""
    for schedule in locked.db.find(Schedule, channel_id=locked.id, turn_id=failed.id, paused=False):
        _count(locked, schedule)


def count_run_in_thread(locked: LockedChannel, schedule: Schedule) -> Schedule:
    """Counts a schedule's last run if that was in a thread and has failed, which the thread's own commit could not."""
    if not (schedule.awaits_outcome and (turn := locked.db.one(Turn, id=schedule.turn_id)).ended_at):
        return schedule
    schedule = locked.db.update(schedule, awaits_outcome=False)
    return _count(locked, schedule) if turn.state is State.FAILED and not schedule.paused else schedule


def _count(locked: LockedChannel, schedule: Schedule) -> Schedule:
    schedule = locked.db.update(schedule, failures=schedule.failures + 1)
    return _pause(locked, schedule) if keeps_failing(schedule.failures) else schedule


def failures_in_a_row(locked: LockedChannel, schedule: Schedule) -> int:
    """Returns a schedule's count of failures, which is 0 if its last run, or a human's retry of that, went well.

    It is reset here, before the next run, so that a turn that ends well never has to look for a schedule.
    """
    if not schedule.failures:
        return 0
    turn = locked.db.one(Turn, id=schedule.turn_id)
    while turn.retried_as:
        turn = locked.db.one(Turn, id=turn.retried_as)
    return 0 if turn.state in (State.COMPLETED, State.PASSED) else schedule.failures


def _pause(locked: LockedChannel, schedule: Schedule) -> Schedule:
    schedule = locked.db.update(schedule, paused=True, due_at=None, planned_at=None, listens=False)
    locked.audit("system", "schedule.paused", subject=schedule.name, failures=schedule.failures)
    locked.emit(events.ScheduleUpdated(name=schedule.name, by="system"))
    owner = locked.channel.owner
    note = locked.note(
        f"The schedule {schedule.name} is paused, because its last {schedule.failures} runs failed. "
        f"@{owner} can resume it."
    )
    alert(locked, "automation", [owner], note)
    return schedule
