"""Says how a thread stands, from its turns and cards."""

from typing import Literal

Stage = Literal["needs_human", "working", "waiting", "done"]


def stage_of(*, needs_human: bool, is_working: bool, has_unfinished_work: bool) -> Stage:
    if needs_human:
        return "needs_human"
    if is_working:
        return "working"
    return "waiting" if has_unfinished_work else "done"
