"""Measures how much memory, how many processes and how much disk a host may use."""

import os
import resource
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import psutil

from orchestra.core.resource_limits import DiskSpace, Machine

PROC = Path("/proc")
CGROUPS = Path("/sys/fs/cgroup")
# Linux's own bound, for a system that reports no smaller one.
_MOST_TASKS = 2**22


def measure_machine(data: Path, proc: Path = PROC, cgroups: Path = CGROUPS) -> Machine:
    """Returns the machine's size, lowered by the limits of this process's cgroup and of those above it."""
    tasks = [*_cgroup_limits("", "pids.max", proc, cgroups), *_cgroup_limits("pids", "pids.max", proc, cgroups)]
    tasks += _numbers(proc / "sys/kernel/pid_max", proc / "sys/kernel/threads-max")
    if (own := resource.getrlimit(resource.RLIMIT_NPROC)[0]) != resource.RLIM_INFINITY:
        tasks.append(own)
    return Machine(
        memory_bytes=usable_memory(proc, cgroups),
        cores=os.cpu_count() or 1,
        tasks=min([_MOST_TASKS, *tasks]),
        disk_bytes=disk_space(data).total_bytes,
    )


def usable_memory(proc: Path = PROC, cgroups: Path = CGROUPS) -> int:
    """Returns the machine's memory in bytes, or the lowest limit of this process's cgroups if that is less."""
    files = (("", "memory.max"), ("", "memory.high"), ("memory", "memory.limit_in_bytes"))
    limits = (limit for controller, name in files for limit in _cgroup_limits(controller, name, proc, cgroups))
    return min([psutil.virtual_memory().total, *limits])


def disk_space(path: Path) -> DiskSpace:
    """Measures the file system that holds a path, or that would hold it if it were created."""
    try:
        status = os.statvfs(path)
    except OSError:
        if path == path.parent:
            raise
        return disk_space(path.parent)
    block = status.f_frsize
    return DiskSpace(status.f_blocks * block, status.f_bavail * block, status.f_files, status.f_favail)


def own_cgroup(controller: str = "", proc: Path = PROC, cgroups: Path = CGROUPS) -> Path | None:
    """Returns the folder of this process's cgroup: of version 1 for a named controller, and otherwise of version 2."""
    with suppress(OSError):
        for line in (proc / "self/cgroup").read_text().splitlines():
            _, controllers, path = line.split(":", 2)
            if controller in controllers.split(",") and ".." not in Path(path).parts:
                return cgroups / controller / path.lstrip("/")
    return None


def _cgroup_limits(controller: str, name: str, proc: Path, cgroups: Path) -> Iterator[int]:
    if own := own_cgroup(controller, proc, cgroups):
        yield from _numbers(*(folder / name for folder in (own, *own.parents) if folder.is_relative_to(cgroups)))


def _numbers(*files: Path) -> Iterator[int]:
    for file in files:
        with suppress(OSError, ValueError):
            yield int(file.read_text())
