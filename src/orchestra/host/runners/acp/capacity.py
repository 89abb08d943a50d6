"""Works out how many coding agents this machine can run, from its memory and its processors."""

import os
from dataclasses import dataclass

from orchestra.core.coding_places import places_for
from orchestra.core.resource_limits import MB
from orchestra.host.limits.machine import usable_memory

SETTING = "ORCHESTRA_CODING_PLACES"


@dataclass(frozen=True)
class Capacity:
    places: int
    # How many programs may be starting at the same time.
    starts: int
    # The memory that `places` was worked out from, or None if the setting gave the number.
    memory_mb: int | None = None


def detect_capacity(places: int | None = None) -> Capacity:
    """Returns this machine's capacity for coding agents. `places` overrides what its memory holds."""
    starts = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    if places is not None:
        return Capacity(places, starts)
    memory_mb = usable_memory() // MB
    return Capacity(places_for(memory_mb), starts, memory_mb)


def describe_capacity(capacity: Capacity) -> str:
    """Returns a line for `orchestra doctor` that says how many coding agents run at once, and why."""
    if capacity.memory_mb is None:
        return f"{capacity.places} at once, as {SETTING} says"
    return f"{capacity.places} at once, for {capacity.memory_mb / 1024:.1f} GB of memory. {SETTING} changes that"
