"""Gathers what a prompt says beside its messages: whom the turn is for, and which other work is still open."""

from collections.abc import Iterator

from orchestra.actions.channels.locked_channel import LockedChannel
from orchestra.actions.turns.unfinished_work import turn_of_each_dispatch, unfinished_work
from orchestra.core.turns.states import State
from orchestra.queries.turns.debts import earlier_debts, owed_in
from orchestra.store.tables import Chain, Dispatch, Input, Turn
from orchestra.text import open_requests
from orchestra.text.open_requests import OpenRequest


def context_of(locked: LockedChannel, turn: Turn, inputs: list[Input], others: list[Turn]) -> list[str]:
    """Returns the paragraphs that end a turn's first prompt, some of them empty. `others` are the unfinished turns."""
    if turn.role == "crew":
        return [open_requests.work_is_for(turn.humans)] if _needs_naming(locked, turn) else []
    coming = [other for other in others if other.state is not State.INTERRUPTED]
    requests = [*(_dispatched(locked) if turn.role == "secretary" else _asked(turn.agent, coming))]
    requests += [OpenRequest(tuple(other.humans), None) for other in coming if other.agent == turn.agent]
    is_reminded = turn.askers and not any(each.kind == "ask" and not each.stopped for each in inputs)
    unanswered = [debt.human for debt in earlier_debts(locked.db, turn) if debt.human in locked.members]
    sentences = [
        open_requests.answer_is_owed(unanswered) if unanswered and _needs_naming(locked, turn) else "",
        whom_you_means(locked, turn),
        open_requests.asker_waits(turn.askers[-1]) if is_reminded else "",
    ]
    return [open_requests.still_open(requests), " ".join(filter(None, sentences))]


def whom_you_means(locked: LockedChannel, turn: Turn) -> str:
    """Says which humans `@you` notifies, unless that can only be the channel's one member."""
    if turn.role == "crew" or not _needs_naming(locked, turn):
        return ""
    if owed := owed_in(locked.db, turn, locked.members):
        return open_requests.whom_you_means(owed)
    return open_requests.you_is_nobody(locked.db.one(Chain, id=turn.chain_id).opener)


def humans_behind(locked: LockedChannel, turn: Turn, inputs: list[Input]) -> dict[int, tuple[str, ...]]:
    """Returns, by input, the humans that each report or answer is for, if the turn is for more than one."""
    if len(turn.humans) < 2:
        return {}
    return {
        each.id: tuple(locked.db.one(Turn, id=each.cause_turn_id).humans)
        for each in inputs
        if each.kind in ("report", "answer", "notice") and each.cause_turn_id
    }


def _needs_naming(locked: LockedChannel, turn: Turn) -> bool:
    return len({*locked.members, *turn.humans}) > 1


def _dispatched(locked: LockedChannel) -> Iterator[OpenRequest]:
    """Yields the open dispatches, including those that have only jobs left."""
    if turns := turn_of_each_dispatch(locked, unfinished_work(locked)):
        for dispatch in locked.db.find(Dispatch, id=tuple(turns), state="open"):
            yield OpenRequest(tuple(turns[dispatch.id].humans), dispatch.agent)


def _asked(agent: str, coming: list[Turn]) -> Iterator[OpenRequest]:
    """Yields what an agent has asked of its peers, including those that now wait for another agent themselves."""
    for other in coming:
        if agent in other.askers:
            path = [*other.askers, other.agent]
            yield OpenRequest(tuple(other.humans), path[path.index(agent) + 1])
