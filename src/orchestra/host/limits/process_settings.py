"""Sets what a program's processes inherit from its first: a low priority, and the kernel's resource limits."""

import os
import re
import resource
import sys
from collections.abc import Iterable
from contextlib import suppress
from functools import cache

from orchestra.host.limits.machine import PROC
from orchestra.host.limits.members import Member

# About a tenth of the usual share. At 19, anything else that is busy on the machine would all but stop agents.
NICE = 10
# Before version 10, .NET maps its code through a file of 2 TB, and so dies under any limit on the size of files.
FILE_CEILING_ENV = {"DOTNET_EnableWriteXorExecute": "0"}


def lower_priority(pid: int) -> None:
    """Makes a process yield the processor to Orchestra, and be the first to go when the machine runs out of memory."""
    with suppress(OSError):
        os.setpriority(os.PRIO_PROCESS, pid, os.getpriority(os.PRIO_PROCESS, 0) + NICE)
    with suppress(OSError):
        (PROC / str(pid) / "oom_score_adj").write_text("1000")


def lower_sessions(members: Iterable[Member]) -> None:
    """Lowers the priority of each session that these processes are in.

    With autogroups, Linux shares the processor equally between sessions, whatever the priority of their processes. It
    takes one such change every 100 ms from users who are not root, so call this at every check.
    """
    # The session 0 is one that began outside the sandbox.
    for member in {member.session: member for member in members if member.session}.values():
        with suppress(OSError):
            if (file := member.folder / "autogroup").read_text().split()[-1:] not in ([], [str(NICE)]):
                file.write_text(str(NICE))


def limit_file_size(pid: int, most_bytes: int) -> None:
    _lower(pid, resource.RLIMIT_FSIZE, most_bytes)


def limit_processes(sandbox_init: int, most: int) -> None:
    """Limits the processes and threads of one sandbox, where the kernel can."""
    if can_limit_processes():
        _lower(sandbox_init, resource.RLIMIT_NPROC, most)


@cache
def can_limit_processes() -> bool:
    """Returns whether RLIMIT_NPROC binds a sandbox. It never binds root, and before Linux 5.14 it counted per user."""
    version = tuple(map(int, re.findall(r"\d+", os.uname().release)[:2]))
    return sys.platform == "linux" and os.getuid() != 0 and version >= (5, 14)


def _lower(pid: int, kind: int, most: int) -> None:
    if sys.platform == "linux":
        with suppress(OSError):
            present = resource.prlimit(pid, kind)
            soft, hard = (most if each == resource.RLIM_INFINITY else min(each, most) for each in present)
            resource.prlimit(pid, kind, (soft, hard))
