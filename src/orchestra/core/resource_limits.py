"""The rules of the limits on memory, processes and disk: their defaults, their ceilings, and what an agent is told."""

from dataclasses import dataclass
from typing import Literal, assert_never

MB = 2**20
GB = 2**30
# The least that a file, folder or link counts for, so that many empty files meet the disk limit too.
ENTRY_BYTES = 4096
# What an agent over its disk limit may still write, so that a program that only deletes files is never ended.
DISK_GRACE_BYTES = MB
# What a program may still write while the disk's reserve is in use.
RESERVE_GRACE_BYTES = 16 * MB

Resource = Literal["memory", "processes", "disk"]


@dataclass(frozen=True)
class Machine:
    """What a host may use: the size of its machine, or the limit of its container or service where that is smaller."""

    memory_bytes: int
    cores: int
    # Processes and threads together, as the kernel counts them.
    tasks: int
    disk_bytes: int


@dataclass(frozen=True)
class Limits:
    """The limits on all of an agent's programs in one channel. Each thread counts as a process."""

    memory_mb: int
    processes: int
    disk_mb: int

    @property
    def memory_bytes(self) -> int:
        return self.memory_mb * MB

    @property
    def disk_bytes(self) -> int:
        return self.disk_mb * MB

    @property
    def process_ceiling(self) -> int:
        """The number of processes at which the kernel refuses one program more.

        Each ceiling is above its limit, so that the watchdog sees the limit passed and ends the program to blame. At
        the limit itself, the kernel would refuse whichever program asked next, and nobody would be told why.
        """
        return self.processes + max(self.processes // 4, 16)


@dataclass(frozen=True)
class DiskSpace:
    """The size of a file system and what is free on it. One that has no fixed number of inodes reports 0 for both."""

    total_bytes: int
    free_bytes: int
    total_inodes: int
    free_inodes: int

    @property
    def reserve_bytes(self) -> int:
        """The free space that agents must leave, for the database and everything else on this disk."""
        return min(self.total_bytes // 20, 2 * GB)

    @property
    def is_low(self) -> bool:
        return self.free_bytes < self.reserve_bytes or self.free_inodes < min(self.total_inodes // 20, 100_000)

    def lost_since(self, earlier: "DiskSpace") -> int:
        """Returns how many bytes of free space have gone, counting each new inode as an entry."""
        inodes = earlier.free_inodes - self.free_inodes if self.total_inodes == earlier.total_inodes else 0
        return max(earlier.free_bytes - self.free_bytes, 0) + max(inodes, 0) * ENTRY_BYTES


def default_limits(machine: Machine) -> Limits:
    """Returns the limits of an agent that sets none. A small machine gives a larger share, so that builds still fit."""
    memory = max(machine.memory_bytes // 2, min(4 * GB, machine.memory_bytes * 3 // 4))
    disk = max(machine.disk_bytes // 4, min(20 * GB, machine.disk_bytes // 2))
    return Limits(memory // MB, min(1024 + 256 * machine.cores, machine.tasks // 2), disk // MB)


def file_ceiling(limits: Limits, space: DiskSpace, *, is_over: bool) -> int:
    """Returns the size beyond which the kernel lets no file of a new program grow.

    One `fallocate` can fill a disk between two of the watchdog's checks, and only this ceiling prevents that.
    """
    if is_over:
        return DISK_GRACE_BYTES
    room = max(space.free_bytes - space.reserve_bytes // 2, 2 * RESERVE_GRACE_BYTES)
    return min(limits.disk_bytes + max(limits.disk_bytes // 4, MB), room)


def limit_notice(resource: Resource, limits: Limits, ended: str | None) -> str:
    """Returns the sentences that tell an agent which limit it passed, and what was ended for that, if anything."""
    match resource:
        case "memory":
            limit, advice = f"memory limit of {limits.memory_mb:,} MB (`limits.memory_mb`)", ""
        case "processes":
            limit, advice = f"limit of {limits.processes:,} processes and threads (`limits.processes`)", ""
        case "disk":
            limit = f"disk limit of {limits.disk_mb:,} MB (`limits.disk_mb`)"
            advice = " If the files remain, delete some in a command of its own before you write more."
        case _:
            assert_never(resource)
    return f"Your programs in this channel together passed their {limit}{_outcome(ended)}.{advice}"


def reserve_notice(ended: str | None) -> str:
    return f"The host's disk is nearly full{_outcome(ended)}. Delete files before you write more."


def file_ceiling_notice(ceiling: int) -> str:
    return (
        f"A file could not grow beyond {ceiling // MB:,} MB, which is all that your disk limit (`limits.disk_mb`) and "
        "the host's free space allowed when this program started."
    )


def out_of_memory_notice(limits: Limits) -> str:
    return (
        "The kernel ended a process of this program, because the host ran out of memory or your programs in this "
        f"channel together passed their memory limit of {limits.memory_mb:,} MB (`limits.memory_mb`)."
    )


def _outcome(ended: str | None) -> str:
    return f", so {ended} was ended" if ended else ""
