"""Follows what one running program uses, and ends it or its greedy processes."""

import asyncio
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

from orchestra.core.resource_blame import DiskActivity, DiskWrites, Suspect, greedy_processes
from orchestra.core.resource_limits import DiskSpace
from orchestra.core.text.sizes import one_line
from orchestra.host.limits.cgroups import Cgroup
from orchestra.host.limits.holdings import ram_files
from orchestra.host.limits.members import Member, kill_with_descendants, own_written_bytes
from orchestra.host.limits.process_settings import lower_sessions
from orchestra.host.sandbox.process import Process

RAM_FILES_EVERY_S = 0.2
# How often in a row a program may lose processes before it is ended as a whole, as one that keeps forking must be.
MOST_STRIKES = 5
STRIKES_LAST_S = 3.0
MOST_NOTICES = 20

# Words a notice, given what was ended.
Wording = Callable[[str | None], str]


@dataclass(frozen=True)
class Sample:
    """What a program used at one check."""

    members: Mapping[int, Member] = field(default_factory=dict)
    # The bytes in files in memory, by the pid that holds them. Not read for a program that has a cgroup.
    in_files: Mapping[int, int] = field(default_factory=dict)
    # Exact for a program that has a cgroup, and otherwise an upper bound.
    memory_bytes: int = 0
    threads: int = 0

    def memory_of(self, pid: int) -> int:
        return self.members[pid].memory_bytes + self.in_files.get(pid, 0) if pid in self.members else 0


@dataclass(eq=False)
class WatchedProgram:
    process: Process
    list_members: Callable[[], list[Member]]
    # The pid of the program itself, and that of the sandbox's init process, as `list_members` gives them.
    main: int
    init: int | None
    # Whether it runs commands of its own, as a coding agent does, and so should outlive a greedy one.
    outlives_children: bool
    temporary: Path | None
    cgroup: Cgroup | None
    file_ceiling: int
    # The disk and the time at its last check, or at its start.
    space: DiskSpace
    checked_at: float

    now: Sample = field(default_factory=Sample)
    before: Sample = field(default_factory=Sample)
    is_dead: bool = False
    writes: DiskWrites = field(default_factory=DiskWrites)
    # What it may have added to the disk while that was nearly full.
    claim_on_reserve: int = 0

    _written: int = 0
    _written_when_judged: Mapping[int, int] = field(default_factory=dict)
    _files_read_at: float = 0.0
    _has_run_since_files: bool = False
    _strikes: int = 0
    _struck_at: float = 0.0
    _oom_kills: int = 0

    def sample(self, space: DiskSpace) -> DiskActivity:
        """Reads what it uses now, and returns what it did to the disk since the last call. This function blocks."""
        has_exited = self.process.returncode is not None
        members = self.list_members()
        by_pid = {member.pid: member for member in members}
        has_run = by_pid != self.now.members or not members
        in_files = {} if self.cgroup else self._ram_files(members, has_run=has_run)
        rough = sum(member.memory_bytes for member in members) + sum(in_files.values())
        threads = sum(member.threads for member in members if member.pid != self.init)
        memory = self.cgroup.memory_bytes() if self.cgroup and members else rough
        self.before, self.now = self.now, Sample(by_pid, in_files, memory, threads)
        self.is_dead = has_exited and not members
        lower_sessions(members)
        written = max(sum(member.written_bytes for member in members) - self._written, 0)
        self._written += written
        lost, self.space = space.lost_since(self.space), space
        return DiskActivity(written, lost, has_run, has_ended=not members)

    def tell_of_oom_kills(self, notice: str) -> None:
        """Gives the agent this notice if the kernel has killed one of its processes since the last call."""
        known, self._oom_kills = self._oom_kills, self.cgroup.oom_kills() if self.cgroup else 0
        if self._oom_kills > known:
            self.tell(notice)
            self.process.was_ended_by_a_limit |= self.main not in self.now.members and bool(self.process.notices)

    def memory_weights(self) -> dict[int, int]:
        """Returns how much each process has grown since the last check, or if none has, how large it is."""
        sizes = {pid: self.now.memory_of(pid) for pid in self.now.members}
        growth = {pid: max(size - self.before.memory_of(pid), 0) for pid, size in sizes.items()}
        return growth if any(growth.values()) else sizes

    def thread_weights(self) -> dict[int, int]:
        return {pid: member.threads for pid, member in self.now.members.items()}

    def disk_weights(self) -> dict[int, int]:
        """Returns what each process has written since `settle_disk`, or nothing if the writer has already exited.

        A parent's figure includes its ended children, which must not be held against a coding agent.
        """
        members, weights = self.now.members, {}
        session = members[self.main].session if self.main in members else None
        for pid, member in members.items():
            recent = max(member.written_bytes - self._written_when_judged.get(pid, 0), 0)
            weights[pid] = min(recent, own_written_bytes(member)) if member.session == session else recent
        return weights if sum(weights.values()) * 4 > max(self.writes.total_bytes, self.claim_on_reserve) else {}

    def settle_disk(self, judged: DiskWrites) -> None:
        """Forgets the writes that have been judged, and keeps those that came since."""
        self.writes = replace(self.writes, total_bytes=max(self.writes.total_bytes - judged.total_bytes, 0))
        self._written_when_judged = {pid: member.written_bytes for pid, member in self.now.members.items()}

    async def end_for(self, wording: Wording, weights: Callable[[], Mapping[int, int]]) -> None:
        """Ends the program, or only its greedy processes if it outlives its children, and tells the agent why."""
        if self.process.was_ended_by_a_limit:
            return
        if self.process.returncode is not None:
            self.tell(wording(None))
            await self.process.kill()
            return
        if self.outlives_children and not self._strike():
            if not (weighed := weights()):
                self.tell(wording(None))
                return
            if self.main not in (greedy := self._greedy(weighed)):
                name = one_line(self.now.members[greedy[0]].name)
                self.tell(wording(f"`{name}`, which this program started,"))
                roots = [self.now.members[pid] for pid in greedy]
                await asyncio.to_thread(kill_with_descendants, roots, self.list_members)
                return
        self.process.was_ended_by_a_limit = True
        self.process.notices.append(wording("this program"))
        await self.process.kill()

    def tell(self, notice: str) -> None:
        notices = self.process.notices
        if not self.process.was_ended_by_a_limit and notice not in notices and len(notices) < MOST_NOTICES:
            notices.append(notice)

    def _greedy(self, weights: Mapping[int, int]) -> list[int]:
        members = [member for member in self.now.members.values() if member.pid != self.init]
        suspects = [Suspect(each.pid, each.parent, each.session, weights.get(each.pid, 0)) for each in members]
        return greedy_processes(suspects, self.main)

    def _strike(self) -> bool:
        """Counts one more offence, and returns True if there have been too many in a row."""
        now = time.monotonic()
        self._strikes = self._strikes + 1 if now - self._struck_at < STRIKES_LAST_S else 1
        self._struck_at = now
        return self._strikes > MOST_STRIKES

    def _ram_files(self, members: list[Member], *, has_run: bool) -> Mapping[int, int]:
        self._has_run_since_files |= has_run
        # After a strike the figure is read at once, or the program would be blamed again for what was just freed.
        is_due = time.monotonic() - self._files_read_at > RAM_FILES_EVERY_S or self._struck_at > self._files_read_at
        if not (self._has_run_since_files and is_due):
            return {each.pid: self.now.in_files.get(each.pid, 0) for each in members}
        self._files_read_at, self._has_run_since_files = time.monotonic(), False
        return ram_files(members)
