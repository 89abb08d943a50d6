"""Changes budgets, and releases or holds work accordingly in the same commit."""

from collections.abc import Collection, Mapping

from orchestra.actions.audit import audit
from orchestra.actions.channels.channel_lock import lock_channel, with_active_threads
from orchestra.actions.channels.locked_channel import LockedChannel
from orchestra.actions.context import ActionContext
from orchestra.actions.network import take_in_outside_text
from orchestra.actions.spending import recheck_budgets
from orchestra.core.people.permissions import Caller, require_admin
from orchestra.queries.channels.ancestors import home_id, root_of
from orchestra.queries.spending.budgets import channel_tree_ids
from orchestra.schemas.spending import MonthlyLimits
from orchestra.store.tables import Channel, MonthlyBudget, OutsideSource, PriceLookup, Turn


def set_monthly_budget(ctx: ActionContext, caller: Caller, limits: MonthlyLimits) -> None:
    require_admin(caller, "set the installation's budget")
    ctx.lock_directory()
    ctx.db.delete(MonthlyBudget, id=1)
    if limits != MonthlyLimits():
        ctx.db.insert(MonthlyBudget, id=1, **dict(limits))
    audit(ctx, caller.handle, "budget.changed", **dict(limits))
    recheck_all_budgets(ctx)


def record_prices(ctx: ActionContext, has_price: Mapping[str, bool]) -> None:
    """Stores whether the price table lists each of these models."""
    ctx.lock_directory()
    ctx.db.delete(PriceLookup, model=tuple(has_price))
    ctx.db.insert_many(PriceLookup, [{"model": model, "has_price": found} for model, found in has_price.items()])


def channel_budget_changed(locked: LockedChannel) -> None:
    """Releases or holds the turns of a channel, its threads and its tasks after the channel's budget has changed.

    The directory must be locked. Tasks have higher ids than their channel, so the locks are taken in order.
    """
    recheck_budgets(locked)
    _reconsider_in(
        locked.ctx, set(with_active_threads(locked.ctx, channel_tree_ids(locked.db, locked.id))) - {locked.id}
    )


def detach_tasks(ctx: ActionContext, channel_id: int) -> None:
    """Makes a deleted channel's tasks stand alone, and releases the turns that its budget held in them and below.

    That includes the tasks that were opened from its threads. They remember the outside text that they shared with
    it, so they keep its marks.
    """
    sources = ctx.db.find(OutsideSource, root_id=root_of(ctx.db, ctx.db.one(Channel, id=channel_id)).id)
    task_ids = channel_tree_ids(ctx.db, channel_id)[1:]
    for task_id in task_ids:
        with lock_channel(ctx, task_id) as task:
            opened_in = ctx.db.one(Channel, id=task.channel.parent_id)
            if home_id(opened_in) == channel_id and task.channel.deleted_at is None:
                task.reload(ctx.db.update(task.channel, parent_id=None))
                for source in sources:
                    take_in_outside_text(task, source.kind, source.name)
    _reconsider_in(ctx, with_active_threads(ctx, task_ids))


def recheck_all_budgets(ctx: ActionContext) -> None:
    """Checks every channel's turns against its budgets, after the monthly budget changes or a month begins."""
    ctx.lock_directory()
    # Lock every channel that has work, not only those with held turns: another action may be holding one right now.
    _reconsider_in(ctx, {turn.channel_id for turn in ctx.db.find(Turn, ended_at=None)})


def _reconsider_in(ctx: ActionContext, channel_ids: Collection[int]) -> None:
    for channel_id in sorted(channel_ids):
        with lock_channel(ctx, channel_id) as locked:
            recheck_budgets(locked)
