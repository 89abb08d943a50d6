"""Decides whom an agent owes an answer.

A *result* is a report, a peer's answer, a job's end or the news that one of those will not come. An agent that reads a
result and does not answer has a *debt* to the humans whose work it was. Its `@you` and its cards reach them until the
debt is settled, so nobody misses a result because another person's came later.
"""

from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple

from orchestra.core.types import InputKind


class Debt(NamedTuple):
    """An answer that a human waits for, and the chain of the result. It is stored as a two-item JSON list."""

    human: str
    chain: int


def is_result(kind: InputKind, *, ends_a_job: bool) -> bool:
    """Whether an input that an earlier turn caused is a result. A monitor's lines are not."""
    return kind in ("report", "answer", "notice") or ends_a_job


def humans_owed(debts: Iterable[Debt], served: Iterable[str], members: Collection[str]) -> tuple[str, ...]:
    """Returns the members whom `@you` means: those with these debts, and those whom the present turn serves."""
    return tuple(human for human in dict.fromkeys([*(debt.human for debt in debts), *served]) if human in members)


def debts_after(earlier: Sequence[Debt], results: Sequence[Debt], mentioned: Collection[str] | None) -> list[Debt]:
    """Returns an agent's debts once it has ended a turn in which it read `results`.

    `mentioned` is the humans whom its reply mentions, or None if it posted no reply. A reply that mentions humans
    answers only them. One that mentions none answers those whose results the turn read.
    """
    answered = () if mentioned is None else mentioned or {debt.human for debt in results}
    return [debt for debt in dict.fromkeys([*earlier, *results]) if debt.human not in answered]
