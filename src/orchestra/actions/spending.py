"""Counts what turns use, and holds the work that a spent budget cannot pay for."""

from datetime import UTC

from orchestra.actions.approvals.approval_requests import withdraw_cards
from orchestra.actions.channels.locked_channel import Room
from orchestra.actions.inbox import alert, budget_keepers
from orchestra.core import limits
from orchestra.core.budgets import Budget, first_spent
from orchestra.core.turns.states import State, Trigger
from orchestra.protocol.turns import Usage
from orchestra.queries.spending.budgets import budgets_over
from orchestra.store.tables.spending import Spending
from orchestra.store.tables.turns import Chain, Generation, ToolUse, Turn


def spent_budget(room: Room) -> Budget | None:
    return first_spent(budgets_over(room.db, room.channel, room.now))


def charge(room: Room, turn: Turn, model: str, usage: Usage, *, was_cut_off: bool = False) -> None:
    """Adds one model request, or one turn of a coding agent, to the day's spending."""
    room.act.tallied.append(usage)
    key = {
        "day": room.now.astimezone(UTC).date(),
        "channel_id": room.id,
        "agent": turn.agent,
        "model": model,
        "human": room.db.one(Chain, id=turn.chain_id).opener,
    }
    added = usage.model_dump(exclude_none=True) | {
        "requests": 1,
        "uncounted": int(usage.input_tokens is None and usage.output_tokens is None),
        "unpriced": int(usage.cost_usd is None),
        "cut_off": int(was_cut_off),
    }
    if row := room.db.first(Spending, **key):
        room.db.update(row, **{name: getattr(row, name) + amount for name, amount in added.items()})
    else:
        room.db.insert(Spending, **key, **added)
    charges = {"tokens": (usage.input_tokens or 0) + (usage.output_tokens or 0), "usd": usage.cost_usd or 0}
    for budget in budgets_over(room.db, room.channel, room.now):
        if budget.was_raised_by(charges[budget.unit]):
            _warn(room, budget)


def charge_cut_off(room: Room, turn: Turn, generation: Generation) -> None:
    """Counts a request that ended without reporting its usage. The provider may bill it, so its cost is unknown."""
    if generation.model != "script":
        charge(room, turn, generation.model or "", Usage(), was_cut_off=True)


def may_be_billed(room: Room, turn: Turn) -> bool:
    """Whether a turn in flight may have usage that it has not reported.

    A coding agent always has. A model has none while the tool calls of its last response are unanswered.
    """
    return not room.db.first(ToolUse, turn_id=turn.id, attempt=turn.attempt, in_history=True, ended_at=None)


def hold(room: Room, turns: list[Turn], budget: Budget) -> None:
    """Holds queued turns, or an active one between two requests, with one note however many come to wait.

    Holding an active turn ends its attempt, so whatever its host still reports of that is refused.
    """
    if not room.unfinished(state=State.HELD, over_budget=True):
        text = f"Work is held, because {budget.name} is spent. It goes on when {budget.raiser} raises the budget."
        note = room.note(text, turn_id=turns[0].id)
        alert(room, "budget", budget_keepers(room, budget), note)
    for turn in turns:
        withdraw_cards(room, turn)
        ended = turn.attempt if turn.state is State.ACTIVE else None
        held = room.move(turn, Trigger.HOLD, over_budget=True, awaits_host=False)
        if ended:
            room.db.update(held, attempt=ended + 1, holds=turn.holds + 1, held_attempt=ended)
        room.emit(
            "budget.held", turn_id=turn.id, agent=turn.agent, chain=turn.chain_id, scope=budget.scope, attempt=ended
        )


def reconsider(room: Room) -> None:
    """After a budget has changed: held turns go on if they may, and queued ones are looked at again."""
    if (held := room.unfinished(state=State.HELD, over_budget=True)) and not spent_budget(room):
        released = [room.move(turn, Trigger.RELEASE, over_budget=False).id for turn in held]
        room.emit("budget.released", released=released)
    _stir_queued(room)


def _warn(room: Room, budget: Budget) -> None:
    room.emit(f"budget.{budget.level}", scope=budget.scope, unit=budget.unit)
    if budget.level == "spent":
        _stir_queued(room)
    else:
        note = room.note(f"{limits.BUDGET_WARNING:.0%} of {budget.name} is spent. At the limit, new turns are held.")
        alert(room, "budget", budget_keepers(room, budget), note)


def _stir_queued(room: Room) -> None:
    room.stirred |= dict.fromkeys(turn.agent for turn in room.unfinished(state=State.QUEUED))
