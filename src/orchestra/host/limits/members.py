"""Lists the processes of one program, with what each of them uses. These functions block."""

import os
import signal
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import psutil

from orchestra.host.limits.machine import PROC

# Within a sandbox, bubblewrap's init process has the pid 1, and the program the next.
SANDBOX_INIT, SANDBOX_MAIN = 1, 2
STOPPING_S = 1.0
_HELD = (b"RssAnon", b"RssShmem", b"VmSwap")


@dataclass(frozen=True)
class Member:
    """One process of a program, at one moment. In a sandbox, its ids are those that the sandbox sees."""

    pid: int
    parent: int
    session: int
    name: str
    threads: int
    # The memory that it holds, with all the pages that it shares. So a sum of these can be too high, never too low.
    memory_bytes: int
    # Includes the children that it has waited for.
    written_bytes: int
    # A number that changes whenever it does any work.
    work: float
    # Its folder in a /proc, which exists only on Linux.
    folder: Path
    send_signal: Callable[[int], None] = field(compare=False)


def sandbox_members(init: psutil.Process) -> list[Member]:
    """Lists a sandbox's processes from its own /proc, which costs the same however many others the machine has."""
    proc = PROC / str(init.pid) / "root/proc"
    try:
        # Until bubblewrap has changed its root, this path leads to the host's own /proc.
        if proc.stat().st_dev == PROC.stat().st_dev:
            return []
        pids = sorted(int(entry.name) for entry in os.scandir(proc) if entry.name.isdecimal())
    except OSError:
        return []
    found = [member for pid in pids if (member := _read(proc / str(pid), pid))]
    return found if init.is_running() else []


def bare_members(processes: Iterable[psutil.Process], main: int) -> list[Member]:
    """Describes the processes of a program that has no sandbox, on any system. The `main` one comes first."""
    found = []
    for process in sorted(processes, key=lambda process: (process.pid != main, process.pid)):
        with suppress(psutil.Error, OSError), process.oneshot():
            folder = PROC / str(process.pid)
            member = _read(folder, process.pid) or Member(
                pid=process.pid,
                parent=process.ppid(),
                session=os.getsid(process.pid),
                name=process.name(),
                threads=process.num_threads(),
                memory_bytes=process.memory_info().rss,
                written_bytes=0,
                work=sum(process.cpu_times()),
                folder=folder,
                send_signal=process.send_signal,
            )
            found.append(member)
    return found


def kill_with_descendants(roots: list[Member], list_members: Callable[[], list[Member]]) -> None:
    """Kills processes and all that descend from them. It blocks.

    They are stopped first, or a child that was forked since they were listed would live on as an orphan. A fork that
    has begun still finishes, so they are listed until twice in a row none is new and none runs.
    """
    stopped: dict[int, Member] = {}
    quiet_rounds, deadline = 0, time.monotonic() + STOPPING_S
    while quiet_rounds < 2 and time.monotonic() < deadline:
        _signal_all(roots, signal.SIGSTOP)
        stopped |= {member.pid: member for member in roots}
        time.sleep(0.001)
        members = list_members()
        roots = [member for member in members if member.parent in stopped and member.pid not in stopped]
        is_quiet = not roots and all(_has_stopped(member) for member in members if member.pid in stopped)
        quiet_rounds = quiet_rounds + 1 if is_quiet else 0
    _signal_all([*stopped.values(), *roots], signal.SIGKILL)


def own_written_bytes(member: Member) -> int:
    """Returns what a process's living threads have written, which leaves out its children."""
    try:
        threads = list((member.folder / "task").iterdir())
    except OSError:
        return 0
    return sum(read_numbers(thread / "io").get(b"write_bytes", 0) for thread in threads)


def read_numbers(file: Path) -> dict[bytes, int]:
    """Reads the lines of the form `Name: NUMBER` in a file of /proc. Returns nothing if it cannot be read."""
    try:
        lines = [line.split() for line in file.read_bytes().splitlines()]
    except OSError:
        return {}
    return {words[0].rstrip(b":"): int(words[1]) for words in lines if len(words) > 1 and words[1].isdigit()}


def _has_stopped(member: Member) -> bool:
    try:
        return (member.folder / "stat").read_bytes().rpartition(b")")[2].split()[0] in (b"T", b"t", b"Z")
    except (OSError, IndexError):
        return True


def _signal_all(members: Iterable[Member], number: int) -> None:
    for member in members:
        with suppress(OSError, psutil.Error):
            member.send_signal(number)


def _read(folder: Path, pid: int) -> Member | None:
    if (status := _status(folder)) is None:
        return None
    name, fields = status
    sizes, io = read_numbers(folder / "status"), read_numbers(folder / "io")
    return Member(
        pid=pid,
        parent=fields[4],
        session=fields[6],
        name=name,
        threads=fields[20],
        memory_bytes=1024 * sum(sizes.get(key, 0) for key in _HELD),
        written_bytes=io.get(b"write_bytes", 0),
        # Page faults and processor time, its own and its children's, and system calls that read or write.
        work=sum(fields[number] for number in range(10, 18)) + io.get(b"syscr", 0) + io.get(b"syscw", 0),
        folder=folder,
        send_signal=partial(_send_signal, folder, fields[22]),
    )


def _status(folder: Path) -> tuple[str, dict[int, int]] | None:
    """Returns a process's name, and the fields of its `stat` by their numbers in proc(5)."""
    try:
        head, _, tail = (folder / "stat").read_bytes().rpartition(b")")
    except OSError:
        return None
    fields = dict(enumerate(map(int, tail.split()[1:20]), start=4))
    return (head.partition(b"(")[2].decode(errors="replace"), fields) if fields else None


def _send_signal(folder: Path, started: int, number: int) -> None:
    """Signals a process through its folder, which works in a sandbox's /proc too. Spares a later one with its pid."""
    descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
    try:
        if (status := _status(folder)) and status[1][22] == started:
            signal.pidfd_send_signal(descriptor, number)
    finally:
        os.close(descriptor)
