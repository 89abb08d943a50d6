"""Counts what turns use, and holds the work that a spent budget cannot pay for."""

from datetime import UTC

import sqlalchemy as sa

from orchestra.actions.approvals.approval_requests import withdraw_cards
from orchestra.actions.channels.locked_channel import LockedChannel
from orchestra.actions.inbox import alert, humans_to_alert_for_budget
from orchestra.actions.turns.history import has_open_calls
from orchestra.core import limits
from orchestra.core.budgets import Budget, first_spent
from orchestra.core.turns.states import State, Trigger
from orchestra.protocol.turns import MOST_TOKENS, Usage
from orchestra.queries.channels.ancestors import home_id, is_thread
from orchestra.queries.spending.budgets import budgets_over
from orchestra.queries.spending.held_work import is_alerted_elsewhere
from orchestra.schemas import events
from orchestra.store.rows import CompiledQuery, select_by
from orchestra.store.tables import Chain, Generation, Spending, ThreadSpending, Turn

_FREE_TOTAL = CompiledQuery(
    ThreadSpending,
    select_by(ThreadSpending, "channel_id").limit(sa.bindparam("limit")).with_for_update(skip_locked=True),
)


def spent_budget(locked: LockedChannel) -> Budget | None:
    return first_spent(budgets_over(locked.db, locked.channel, locked.now))


def charge(locked: LockedChannel, turn: Turn, model: str, usage: Usage, *, was_cut_off: bool = False) -> None:
    """Adds one model request, or one turn of a coding agent, to the day's spending."""
    locked.ctx.metric_updates.append(usage)
    key = {
        "day": locked.now.astimezone(UTC).date(),
        "channel_id": locked.id,
        "agent": turn.agent,
        "model": model,
        "human": locked.db.one(Chain, id=turn.chain_id).opener,
    }
    added = usage.model_dump(exclude_none=True) | {
        "requests": 1,
        "uncounted": int(usage.input_tokens is None and usage.output_tokens is None),
        "unpriced": int(usage.cost_usd is None),
        "cut_off": int(was_cut_off),
    }
    if row := locked.db.first(Spending, **key):
        locked.db.update(row, **{name: getattr(row, name) + amount for name, amount in added.items()})
    else:
        locked.db.insert(Spending, **key, **added)
    charges = {"tokens": (usage.input_tokens or 0) + (usage.output_tokens or 0), "usd": usage.cost_usd or 0}
    if is_thread(locked.channel):
        _add_to_parent(locked, int(charges["tokens"]), charges["usd"])
    for budget in budgets_over(locked.db, locked.channel, locked.now):
        if budget.was_raised_by(charges[budget.unit]):
            _warn(locked, budget)


def _add_to_parent(thread: LockedChannel, tokens: int, usd: float) -> None:
    db, parent_id = thread.db, home_id(thread.channel)
    if free := db.fetch(_FREE_TOTAL, channel_id=parent_id, limit=1):
        db.update(free[0], tokens=free[0].tokens + tokens, cost_usd=free[0].cost_usd + usd)
    else:
        db.insert(ThreadSpending, channel_id=parent_id, tokens=tokens, cost_usd=usd)


def usage_with(turn: Turn, usage: Usage) -> dict[str, float]:
    """Returns a turn's totals with `usage` added. A total is missing only if no request reported that figure."""
    known = usage.model_dump(exclude_none=True)
    return turn.usage | {name: min(turn.usage.get(name, 0) + amount, MOST_TOKENS) for name, amount in known.items()}


def charge_cut_off(locked: LockedChannel, turn: Turn, generation: Generation) -> None:
    """Counts a request that ended without reporting its usage. The provider may bill it, so its cost is unknown."""
    if generation.model != "script":
        charge(locked, turn, generation.model or "", Usage(), was_cut_off=True)


def may_be_billed(locked: LockedChannel, turn: Turn) -> bool:
    """Returns whether a turn in flight may have usage that it has not reported.

    One that waits for a place has none. Nor has a model while the tool calls of its last response are unanswered.
    """
    return not turn.awaits_host and not has_open_calls(locked, turn)


def hold(locked: LockedChannel, turns: list[Turn], budget: Budget) -> None:
    """Holds queued turns, or an active one between two requests, because a budget is spent.

    The channel gets one note, however many turns come to wait. Holding an active turn ends its attempt, so whatever its
    host still reports of that attempt is refused.
    """
    if not locked.unfinished(state=State.HELD, over_budget=True):
        text = f"Work is held, because {budget.name} is spent. It goes on when {budget.raiser} raises the budget."
        note = locked.note(text, turn_id=turns[0].id)
        if not is_alerted_elsewhere(locked.db, locked.channel, "budget"):
            alert(locked, "budget", humans_to_alert_for_budget(locked, budget), note)
    for turn in turns:
        withdraw_cards(locked, turn)
        ended = turn.attempt if turn.state is State.ACTIVE else None
        held = locked.move(turn, Trigger.HOLD, over_budget=True, awaits_host=False)
        if ended:
            locked.db.update(held, attempt=ended + 1, holds=turn.holds + 1, held_attempt=ended)
        locked.emit(
            events.BudgetHeld(turn_id=turn.id, agent=turn.agent, chain=turn.chain_id, scope=budget.scope, attempt=ended)
        )


def recheck_budgets(locked: LockedChannel) -> None:
    """Releases the turns that a budget holds if none is spent any more, and has the queued turns checked again."""
    if (held := locked.unfinished(state=State.HELD, over_budget=True)) and not spent_budget(locked):
        released = [locked.move(turn, Trigger.RELEASE, over_budget=False).id for turn in held]
        locked.emit(events.BudgetReleased(released=released))
    locked.resume()


def _warn(locked: LockedChannel, budget: Budget) -> None:
    kind = events.BudgetSpent if budget.level == "spent" else events.BudgetNear
    locked.emit(kind(scope=budget.scope, unit=budget.unit))
    if budget.level == "spent":
        locked.resume()
    else:
        note = locked.note(f"{limits.BUDGET_WARNING:.0%} of {budget.name} is spent. At the limit, new turns are held.")
        alert(locked, "budget", humans_to_alert_for_budget(locked, budget), note)
