"""Rules for reviewing turns: who may flag them and read notes, and how each input reached its turn."""

from typing import Literal

from orchestra.core.people.permissions import Caller, may_manage, require_manager
from orchestra.core.types import InputKind

ReviewState = Literal["none", "flagged", "reviewed"]
Arrival = Literal[
    "woke",  # it is a reason for the turn
    "carried",  # it woke nobody, and waited for the agent's next turn
    "midturn",  # the agent took it while it worked
]


def check_review(caller: Caller, owner: str, old: ReviewState, new: ReviewState, flagged_by: str | None) -> None:
    """Raises `Forbidden` unless the caller may make this change to a turn's review state.

    Any member may flag a turn and remove their own flag. The rest is for the owner and admins, who can see the whole
    turn.
    """
    if new == "reviewed":
        require_manager(caller, owner, "mark a turn as reviewed")
    elif new == "none" and old == "reviewed":
        require_manager(caller, owner, "undo a review")
    elif new == "none" and old == "flagged" and flagged_by != caller.handle:
        require_manager(caller, owner, "remove someone else's flag")


def may_read_note(caller: Caller, owner: str, author: str) -> bool:
    """Whether the caller may read a review note. A note may quote a preamble, so backstage access is not enough."""
    return caller.handle == author or may_manage(caller, owner)


def wakes(kind: InputKind, *, has_cause: bool, has_message: bool, human_woken: bool) -> bool:
    """Whether an input that was there when its turn started was a reason for that turn."""
    match kind:
        case "human":
            # A human's input with no message is a late answer to a question.
            return has_message
        case "kickoff":
            # A crew agent's kickoff starts no turn, but waits for a dispatch.
            return human_woken
        case "answer" | "report" | "notice" | "job":
            return has_cause
        case _:
            return True
