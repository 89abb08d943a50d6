"""Reads and writes cgroups of version 2."""

import errno
import logging
import os
import time
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from orchestra.core.resource_limits import Limits

log = logging.getLogger(__name__)

_EMPTYING_S = 2.0
_RECLAIMABLE = ("active_file", "inactive_file", "slab_reclaimable")


@dataclass(frozen=True)
class Cgroup:
    path: Path

    def create(self, settings: Mapping[str, int]) -> None:
        self.path.mkdir(exist_ok=True)
        self.configure(settings)

    def configure(self, settings: Mapping[str, int]) -> None:
        for name, value in settings.items():
            (self.path / name).write_text(str(value))

    def enable(self, controllers: Iterable[str]) -> None:
        """Makes these controllers available to its children."""
        (self.path / "cgroup.subtree_control").write_text(" ".join(f"+{name}" for name in controllers))

    def admit(self, pid: int) -> None:
        with suppress(ProcessLookupError):
            self.configure({"cgroup.procs": pid})

    def pids(self) -> list[int]:
        return [int(word) for word in (self.path / "cgroup.procs").read_text().split()]

    def memory_bytes(self) -> int:
        """Returns the memory that its processes hold, without the caches that the kernel can drop."""
        counts = self._counts("memory.stat")
        with suppress(OSError):
            current = int((self.path / "memory.current").read_text())
            return max(current - sum(counts.get(name, 0) for name in _RECLAIMABLE), 0)
        return 0

    def oom_kills(self) -> int:
        return self._counts("memory.events").get("oom_kill", 0)

    def refused_forks(self) -> int:
        return self._counts("pids.events").get("max", 0)

    def remove(self) -> None:
        """Kills whatever is left in it, and removes it with its children. This function blocks."""
        deadline = time.monotonic() + _EMPTYING_S
        while self.path.exists():
            try:
                for folder, _, _ in os.walk(self.path, topdown=False):
                    Path(folder).rmdir()
            except OSError as error:
                if error.errno != errno.EBUSY or time.monotonic() > deadline:
                    log.warning("Could not remove the cgroup %s: %s.", self.path, error.strerror)
                    return
                with suppress(OSError):
                    self.configure({"cgroup.kill": 1})
                time.sleep(0.002)

    def _counts(self, name: str) -> dict[str, int]:
        try:
            lines = (self.path / name).read_text().splitlines()
        except OSError:
            return {}
        return {key: int(value) for key, value in map(str.split, lines)}


def program_cgroup(agent: Cgroup, name: str, limits: Limits) -> Cgroup:
    """Creates the cgroup of one program below its agent's, and sets the ceilings of both.

    The kernel slows an agent's programs just above their memory limit, which gives the watchdog time to end the one
    to blame. At `memory.max` it would end the largest.
    """
    memory = limits.memory_bytes
    agent.create({"memory.high": memory + memory // 16, "memory.max": memory + memory // 8})
    # The sum leaves the other programs room while one is at its own ceiling.
    agent.configure({"pids.max": min(limits.processes + limits.process_ceiling, 2**22)})
    if (agent.path / "memory.swap.max").exists():
        agent.configure({"memory.swap.max": 0})
    agent.enable(("memory", "pids"))
    program = Cgroup(agent.path / name)
    program.create({"pids.max": min(limits.process_ceiling, 2**22)})
    return program
