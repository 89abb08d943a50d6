"""Writes the end of a prompt, which says whom the turn is for and whose requests are still open."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

_SHOWN = 10


@dataclass(frozen=True)
class OpenRequest:
    """Unfinished work for some humans that concerns an agent, other than its present turn."""

    humans: tuple[str, ...]
    # The agent whose answer it waits for, or None if the work waits for a later turn of its own.
    awaited: str | None


def whom_you_means(humans: Sequence[str]) -> str:
    return f"In this turn, @you means {listed(humans)}."


def you_is_nobody(opener: str) -> str:
    return f"In this turn, @you notifies nobody: {opener} started this work, and is not a member."


def answer_is_owed(humans: Sequence[str]) -> str:
    return f"You got a result for {listed(humans)} in an earlier turn, and have not notified them since."


def work_is_for(humans: Sequence[str]) -> str:
    return f"This work is for {listed(humans)}."


def asker_waits(asker: str) -> str:
    return f"{asker} still waits for your answer."


def still_open(requests: Sequence[OpenRequest]) -> str:
    """Lists the open requests by whom they are for, so that none reads as if the last human to write had made it."""
    awaited: dict[tuple[tuple[str, ...], bool], list[str]] = {}
    for request in requests:
        awaited.setdefault((request.humans, bool(request.awaited)), []).append(request.awaited or "")
    lines = [
        f"- For {listed(humans)}: "
        + (f"you are waiting for {listed(agents)}." if is_handed_out else "a later turn of yours will take it up.")
        for (humans, is_handed_out), agents in awaited.items()
    ]
    more = [f"- And {len(lines) - _SHOWN} more."] if lines[_SHOWN:] else []
    return "\n".join(["Work that is still open:", *lines[:_SHOWN], *more]) if lines else ""


def listed(names: Iterable[str], conjunction: str = "and") -> str:
    """Formats handles as `a, b and c`. They have no @, which a model would copy into its reply and so mention them."""
    *most, last = dict.fromkeys(names)
    return f"{', '.join(most)} {conjunction} {last}" if most else last
