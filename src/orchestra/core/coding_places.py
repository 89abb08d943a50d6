"""Decides how many coding agents a host runs at once, which turn starts next, and which idle process makes room.

A coding agent's process needs a *place*, from before it starts until it has ended. Each claim to one has a state:

    blocked ◀▶ queued ─▶ working ◀▶ idle ─▶ ending
                           ▲▼
                         paused
"""

from collections import Counter
from collections.abc import Sequence
from enum import Enum, auto

# The memory left for the system, the server and the host itself.
RESERVED_MB = 1024
# About half of a place is for the agent's own processes, and the rest is for the commands that it runs.
PLACE_MB = 1024


class PlaceState(Enum):
    # The turn has no place, and gets none until another turn ends or pauses.
    BLOCKED = auto()
    # The turn has no place yet, but needs to wait only for an idle process to end.
    QUEUED = auto()
    WORKING = auto()
    # The turn has long been waiting for a human or a job. It runs no command of its own, so it needs half a place.
    PAUSED = auto()
    # The process is kept for the agent's next turn.
    IDLE = auto()
    # The process is being ended, and holds its memory until it has.
    ENDING = auto()


WAITING = (PlaceState.BLOCKED, PlaceState.QUEUED)


def places_for(memory_mb: int) -> int:
    """Returns how many coding agents this much memory holds. Even the smallest machine runs one."""
    return max(1, (memory_mb - RESERVED_MB) // PLACE_MB)


def assign_places(claims: Sequence[PlaceState], places: int, *, is_draining: bool = False) -> list[PlaceState]:
    """Returns the next state of each claim.

    Waiting claims must be in the order of their arrival, and idle ones in the order of their last use. A host that is
    draining leaves blocked turns blocked, so that they are handed back before they have cost anything.

    The halves of paused turns are rounded down, or one unanswered card would block a host that has a single place. A
    paused turn resumes without waiting, so there can be up to twice as many processes as places.
    """
    count = Counter(claims)
    unused = places - count[PlaceState.WORKING] - count[PlaceState.PAUSED] // 2
    free = unused - count[PlaceState.IDLE] - count[PlaceState.ENDING]
    considered = (PlaceState.QUEUED,) if is_draining else WAITING
    line = [index for index, state in enumerate(claims) if state in considered]
    idle = [index for index, state in enumerate(claims) if state is PlaceState.IDLE]
    assigned = list(claims)
    for ahead, index in enumerate(line):
        if ahead < free:
            assigned[index] = PlaceState.WORKING
        else:
            assigned[index] = PlaceState.QUEUED if ahead < unused else PlaceState.BLOCKED
    for index in idle[: max(0, len(line) + len(idle) - unused)]:
        assigned[index] = PlaceState.ENDING
    return assigned
