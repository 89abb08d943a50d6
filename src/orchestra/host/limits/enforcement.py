"""Describes how a host enforces limits, and records that for `orchestra doctor`."""

from contextlib import suppress
from pathlib import Path

from pydantic import BaseModel

from orchestra.core.resource_limits import Limits, default_limits
from orchestra.host.limits.delegation import NoCgroup, find_delegated
from orchestra.host.limits.machine import measure_machine, own_cgroup
from orchestra.host.limits.process_settings import can_limit_processes
from orchestra.host.state_files import read_model, write_whole

FILE = "host-limits.json"


class Enforcement(BaseModel):
    defaults: Limits
    # The cgroup that is delegated to the host, or else why it has none.
    cgroup: Path | None = None
    why_no_cgroup: str = ""
    # Whether the kernel limits a sandbox's processes even without a cgroup.
    has_process_rlimit: bool

    def record(self, data: Path) -> None:
        with suppress(OSError):
            write_whole(data / FILE, self.model_dump_json())


def possible_enforcement(data: Path, orchestra_pid: int) -> Enforcement:
    """Returns what a host in this process could enforce. It changes nothing."""
    found = Enforcement(defaults=default_limits(measure_machine(data)), has_process_rlimit=can_limit_processes())
    try:
        found.cgroup = find_delegated(own_cgroup(), orchestra_pid)
    except NoCgroup as reason:
        found.why_no_cgroup = str(reason)
    return found


def recorded_enforcement(data: Path) -> Enforcement | None:
    return read_model(data / FILE, Enforcement)
