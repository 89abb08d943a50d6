"""Changes to budgets, which release or hold work in the same commit."""

from collections.abc import Collection

from orchestra.actions.audit import audit
from orchestra.actions.channels.channel_lock import locked
from orchestra.actions.channels.locked_channel import Room
from orchestra.actions.context import Act
from orchestra.actions.spending import reconsider
from orchestra.core.people.permissions import Caller, require_admin
from orchestra.queries.spending.budgets import with_its_tasks
from orchestra.schemas.spending import MonthlyLimits
from orchestra.store.tables.spending import MonthlyBudget
from orchestra.store.tables.turns import Turn


def set_monthly_budget(act: Act, caller: Caller, limits: MonthlyLimits) -> None:
    require_admin(caller, "set the installation's budget")
    act.lock_directory()
    act.db.delete(MonthlyBudget, id=1)
    if limits != MonthlyLimits():
        act.db.insert(MonthlyBudget, id=1, **dict(limits))
    audit(act, caller.handle, "budget.changed", **dict(limits))
    reconsider_everywhere(act)


def channel_budget_changed(room: Room) -> None:
    """The directory must be locked. Tasks are younger than their channel, so the locks come in order."""
    reconsider(room)
    _reconsider_in(room.act, with_its_tasks(room.db, room.id)[1:])


def detach_tasks(act: Act, channel_id: int) -> None:
    """Makes a deleted channel's tasks stand alone, and releases the turns that its budget held in them and below."""
    for task_id in with_its_tasks(act.db, channel_id)[1:]:
        with locked(act, task_id) as task:
            if task.channel.parent_id == channel_id and task.channel.deleted_at is None:
                task.reload(act.db.update(task.channel, parent_id=None))
            reconsider(task)


def reconsider_everywhere(act: Act) -> None:
    """Also when a month begins."""
    act.lock_directory()
    # Every channel with work, so that one which is holding a turn at this moment is seen once it has.
    _reconsider_in(act, {turn.channel_id for turn in act.db.find(Turn, ended_at=None)})


def _reconsider_in(act: Act, channel_ids: Collection[int]) -> None:
    for channel_id in sorted(channel_ids):
        with locked(act, channel_id) as room:
            reconsider(room)
