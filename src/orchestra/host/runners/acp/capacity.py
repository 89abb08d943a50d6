"""Works out how many coding agents this machine can run, from its memory and its processors."""

import os
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from orchestra.core.coding_places import places_for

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
    memory_mb = usable_memory_mb()
    return Capacity(places_for(memory_mb), starts, memory_mb)


def describe_capacity(capacity: Capacity) -> str:
    """Returns a line for `orchestra doctor` that says how many coding agents run at once, and why."""
    if capacity.memory_mb is None:
        return f"{capacity.places} at once, as {SETTING} says"
    return f"{capacity.places} at once, for {capacity.memory_mb / 1024:.1f} GB of memory. {SETTING} changes that"


def usable_memory_mb(root: Path = Path("/")) -> int:
    """Returns the machine's memory, or the lowest limit of this process's cgroups if that is less."""
    sizes = [os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")]
    for file in _limit_files(root):
        # A cgroup with no limit has no such file, or the word "max" in it.
        with suppress(OSError, ValueError):
            sizes.append(int(file.read_text()))
    return min(sizes) // 2**20


def _limit_files(root: Path) -> Iterator[Path]:
    """Yields the files that may hold a memory limit of this process's cgroup or an ancestor, in version 1 or 2.

    A container may have its own cgroup mounted as the root, so the root is always included.
    """
    try:
        memberships = (root / "proc/self/cgroup").read_text(errors="surrogateescape").splitlines()
    except OSError:
        return
    for membership in memberships:
        _, controllers, path = membership.split(":", 2)
        group = PurePosixPath(path.lstrip("/"))
        for folder in (group, *group.parents):
            if not controllers:
                yield from (root / "sys/fs/cgroup" / folder / name for name in ("memory.max", "memory.high"))
            elif "memory" in controllers.split(","):
                yield root / "sys/fs/cgroup/memory" / folder / "memory.limit_in_bytes"
