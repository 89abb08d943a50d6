"""Measures what is too slow to read at every check: shared pages, and files with no name. These functions block."""

import os
import re
import stat
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from fnmatch import fnmatchcase
from pathlib import Path

from orchestra.host.limits.members import Member, read_numbers

_BLOCK_BYTES = 512


def exact_memory(members: Sequence[Member], in_files: Mapping[int, int]) -> int:
    """Returns the memory that processes hold, with each shared page counted once. `in_files` is from `ram_files`.

    It reads twice and keeps the smaller figure, because a page counts double while a process forks or spawns.
    """
    first, second = ([_proportional(member) for member in members] for _ in range(2))
    sizes = [min(pair) for pair in zip(first, second, strict=True)]
    # A file in memory that is also mapped is in both of the last two figures.
    return sum(private for private, _ in sizes) + max(sum(shared for _, shared in sizes), sum(in_files.values()))


def ram_files(members: Sequence[Member]) -> dict[int, int]:
    """Returns the bytes that each process holds in memfds, and in any tmpfs that the first of them does not see."""
    held = dict.fromkeys((member.pid for member in members), 0)
    for member, status in _open_files(members, "/memfd:*"):
        held[member.pid] += status.st_blocks * _BLOCK_BYTES
    namespaces, devices = set(), set()
    for member in members:
        with suppress(OSError):
            if (namespace := (member.folder / "ns/mnt").readlink()) not in namespaces:
                namespaces.add(namespace)
                is_nested = len(namespaces) > 1
                for device, place in _tmpfs_mounts(member.folder):
                    if is_nested and device not in devices:
                        held[member.pid] += _used_bytes(member.folder / "root" / place.lstrip("/"), device)
                    devices.add(device)
    return held


def deleted_bytes(members: Sequence[Member], device: int) -> int:
    """Returns the size of the files on a device that are deleted, but that these processes keep open."""
    deleted = (status for _, status in _open_files(members, "* (deleted)") if status.st_dev == device)
    return sum(status.st_blocks * _BLOCK_BYTES for status in deleted)


def _proportional(member: Member) -> tuple[int, int]:
    """Returns a process's part of its anonymous pages, and of its shared memory. Mapped files can be dropped."""
    if not (sizes := read_numbers(member.folder / "smaps_rollup")):
        # Either it has ended, or only the rough figure is to be had.
        has_ended = member.folder.parent.exists() and b"RssAnon" not in read_numbers(member.folder / "status")
        return 0 if has_ended else member.memory_bytes, 0
    private = sizes.get(b"Pss_Anon", sizes[b"Pss"]) + sizes.get(b"SwapPss", 0)
    return 1024 * private, 1024 * sizes.get(b"Pss_Shmem", 0)


def _open_files(members: Sequence[Member], pattern: str) -> Iterator[tuple[Member, os.stat_result]]:
    """Yields each open file that has no name and whose link matches the pattern, once, with its first holder."""
    seen = set()
    for member in members:
        with suppress(OSError), os.scandir(member.folder / "fd") as entries:
            for entry in entries:
                with suppress(OSError):
                    if fnmatchcase(os.readlink(entry), pattern):  # noqa: PTH115  (a Path would double the cost)
                        status = entry.stat()
                        key = (status.st_dev, status.st_ino)
                        if stat.S_ISREG(status.st_mode) and not status.st_nlink and key not in seen:
                            seen.add(key)
                            yield member, status


def _tmpfs_mounts(folder: Path) -> Iterator[tuple[int, str]]:
    for line in os.fsdecode((folder / "mountinfo").read_bytes()).split("\n"):
        if " - tmpfs " in line:
            _, _, device, _, place, *_ = line.split(" ")
            yield os.makedev(*map(int, device.split(":"))), re.sub(r"\\(\d{3})", lambda m: chr(int(m[1], 8)), place)


def _used_bytes(mount: Path, device: int) -> int:
    with suppress(OSError):
        if mount.stat().st_dev == device:
            status = os.statvfs(mount)
            return (status.f_blocks - status.f_bfree) * status.f_frsize
    return 0
