"""Holds all of one agent's programs in one channel to their common limits."""

import asyncio
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from orchestra.core.resource_blame import culprit, disk_culprit
from orchestra.core.resource_limits import (
    DISK_GRACE_BYTES,
    ENTRY_BYTES,
    RESERVE_GRACE_BYTES,
    Limits,
    limit_notice,
    out_of_memory_notice,
    reserve_notice,
)
from orchestra.host.limits.disk_use import ALWAYS, DiskUse, changed_bytes
from orchestra.host.limits.holdings import deleted_bytes, exact_memory
from orchestra.host.limits.watched_program import WatchedProgram

# After a walk through an agent's folders, the next waits this many times as long, unless a program starts or ends.
WALK_REST = 4
# The same for adding up shared pages, which is needed for as long as the rough figure is over the limit.
EXACT_REST = 10
LONGEST_EXACT_REST_S = 1.0


class OverDiskLimit(Exception):
    """A write would take an agent past its disk limit. The message can be shown to the agent."""


class Account:
    """The limits and the running programs of one agent in one channel.

    The host's own programs, such as git, share an account that has no `disk`.
    """

    def __init__(self, name: str, limits: Limits, data: Path, disk: DiskUse | None) -> None:
        self.name = name
        self.limits = limits
        self.disk = disk
        self.programs: list[WatchedProgram] = []
        self._data = data
        self._walking = asyncio.Lock()
        self._next_walk_at = self._next_exact_at = 0.0
        # The agent's lowest use since it was last dealt with for passing its disk limit. It may not add to that.
        self._excess_use = 0

    @property
    def is_over_disk(self) -> bool:
        """Whether the agent was over its disk limit at the last `enforce_disk`."""
        return self._excess_use > 0

    @property
    def may_be_over_disk(self) -> bool:
        return self.disk is not None and self.disk.claim > self.limits.disk_bytes

    @property
    def is_walk_due(self) -> bool:
        has_written = any(program.writes.total_bytes for program in self.programs)
        return has_written and self.may_be_over_disk and time.monotonic() >= self._next_walk_at

    async def enforce(self) -> None:
        """Ends what is to blame, if the last samples show too many processes, too much memory or a full disk."""
        limits, programs = self.limits, list(self.programs)
        for program in programs:
            program.tell_of_oom_kills(out_of_memory_notice(limits))
            if program.claim_on_reserve > RESERVE_GRACE_BYTES:
                await program.end_for(reserve_notice, program.disk_weights)
                program.claim_on_reserve = 0
                program.settle_disk(program.writes)
        threads = {program: program.now.threads for program in programs}
        if sum(threads.values()) > limits.processes:
            greedy = culprit(threads, {each: each.before.threads for each in programs}, limits.processes)
            await greedy.end_for(partial(limit_notice, "processes", limits), greedy.thread_weights)
        elif await self._is_over_memory(programs):
            memory = {program: program.now.memory_bytes for program in programs}
            greedy = culprit(memory, {each: each.before.memory_bytes for each in programs}, limits.memory_bytes)
            await greedy.end_for(partial(limit_notice, "memory", limits), greedy.memory_weights)

    async def enforce_disk(self) -> None:
        """Measures the agent's files if they may be over its limit, and ends the program that added most to them."""
        if not self.may_be_over_disk:
            self._excess_use = 0
            return
        async with self._walking:
            began, programs = time.monotonic(), list(self.programs)
            writes = {program: program.writes for program in programs}
            used = await asyncio.to_thread(self._measure_disk, programs)
            self._next_walk_at = time.monotonic() + WALK_REST * (time.monotonic() - began)
            if used <= self.limits.disk_bytes:
                self._excess_use = 0
            elif self.is_over_disk and used <= self._excess_use + DISK_GRACE_BYTES:
                self._excess_use = min(self._excess_use, used)
            else:
                greedy = disk_culprit(writes, used - max(self.limits.disk_bytes, self._excess_use))
                self._excess_use = used
                if greedy:
                    await greedy.end_for(partial(limit_notice, "disk", self.limits), greedy.disk_weights)
            for program in programs:
                program.settle_disk(writes[program])

    @contextmanager
    def writing(self, added_bytes: int) -> Iterator[None]:
        """Counts a file that the host writes for the agent during the block. This function blocks.

        Raises `OverDiskLimit` if the file grows, and the agent has no room for that.
        """
        if self.disk is None:
            yield
            return
        room = self.limits.disk_bytes - added_bytes
        if added_bytes > 0 and self.disk.claim > room and self._measure_disk(list(self.programs)) > room:
            raise OverDiskLimit(
                f"That would pass your disk limit of {self.limits.disk_mb:,} MB (`limits.disk_mb`). Delete files first."
            )
        began = time.time()
        yield
        self.disk.add(max(added_bytes, 0) + ENTRY_BYTES, began)
        self.disk.save()

    async def _is_over_memory(self, programs: list[WatchedProgram]) -> bool:
        limit, began = self.limits.memory_bytes, time.monotonic()
        if sum(program.now.memory_bytes for program in programs) <= limit or began < self._next_exact_at:
            return False
        if await asyncio.to_thread(lambda: sum(map(_exact_memory, programs))) > limit:
            return True
        self._next_exact_at = time.monotonic() + min(EXACT_REST * (time.monotonic() - began), LONGEST_EXACT_REST_S)
        return False

    def _measure_disk(self, programs: list[WatchedProgram]) -> int:
        assert self.disk is not None
        members = [member for program in programs for member in program.now.members.values()]
        held = changed_bytes([program.temporary for program in programs if program.temporary], ALWAYS)
        held += deleted_bytes(members, self._data.stat().st_dev)
        return self.disk.measure(held, min((each.checked_at for each in programs if not each.is_dead), default=None))


def _exact_memory(program: WatchedProgram) -> int:
    now = program.now
    return now.memory_bytes if program.cgroup else exact_memory(list(now.members.values()), now.in_files)
