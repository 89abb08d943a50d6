"""Keeps account of the disk that one agent uses in one channel.

A workspace is shared and may be large, so an agent's use is the smaller of two upper bounds:

- its *claim*, which is the most that its programs can have added, and costs nothing to keep up;
- the size of the files that last changed while its programs ran, which takes a walk through its folders.

The walk is needed only when the claim passes the limit, and it lowers the claim to what it finds.
"""

import os
import stat
import threading
import time
from bisect import bisect_right
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from math import inf
from pathlib import Path

from pydantic import BaseModel

from orchestra.core.resource_blame import Span, with_span
from orchestra.core.resource_limits import ENTRY_BYTES
from orchestra.host import generation_folders
from orchestra.host.projects.paths import ChannelPaths
from orchestra.host.projects.scratch import checks_folder
from orchestra.host.runners.acp import homes
from orchestra.host.state_files import read_model, write_whole

FILE = "disk-use.json"
ALWAYS: Sequence[Span] = [(-inf, inf)]
# A file's time comes from a clock that is updated only at each tick of the kernel.
_TICK_S = 0.01
# Each level of a walk holds a file descriptor.
_DEEPEST = 128


class _Record(BaseModel):
    claim: int = 0
    spans: list[Span] = []


class DiskUse:
    """An agent's claim, and the periods in which its programs ran. Both outlast the host. Any thread may use it."""

    def __init__(self, data: Path, channel: str, agent: str) -> None:
        places = ChannelPaths(data, channel)
        self._folders = [
            places.workspace,
            places.setup_home,
            checks_folder(data, channel),
            *(data / kind / channel / agent for kind in ("shell-homes", "mcp-homes")),
            homes.home_of(data, agent),
            homes.channel_folder(data, agent, channel),
        ]
        self._file = data / generation_folders.ROOT / channel / agent / FILE
        self._record = read_model(self._file, _Record) or _Record()
        self._changing, self._measuring = threading.Lock(), threading.Lock()

    @property
    def claim(self) -> int:
        return self._record.claim

    def add(self, claim: int, since: float) -> None:
        """Records that the agent has been at work from `since` until now, and has added at most `claim` bytes."""
        with self._changing:
            self._record.claim += claim
            self._record.spans = with_span(self._record.spans, (since - _TICK_S, time.time()))

    def measure(self, temporary_bytes: int = 0, running_since: float | None = None) -> int:
        """Walks the agent's folders and returns its use, given what its running programs hold. This function blocks."""
        with self._measuring:
            claim, spans = self._record.claim, self._record.spans
            if running_since is not None:
                spans = with_span(spans, (running_since - _TICK_S, inf))
            used = min(claim, changed_bytes(self._folders, spans)) + temporary_bytes
            with self._changing:
                self._record.claim += used - claim
            return used

    def save(self) -> None:
        """Stores the account if it can. A full disk must not keep an agent from running `rm`."""
        with self._changing, suppress(OSError):
            write_whole(self._file, self._record.model_dump_json())


def changed_bytes(folders: Iterable[Path], spans: Sequence[Span]) -> int:
    """Returns the disk space of all that last changed within these periods. A file with several names counts once."""
    total, linked = 0, set()
    for folder in folders:
        for status in _statuses(str(folder), None, _DEEPEST):
            after = bisect_right(spans, (status.st_ctime, inf))
            if after and status.st_ctime <= spans[after - 1][1] and status.st_ino not in linked:
                total += max(status.st_blocks * 512, ENTRY_BYTES)
                if status.st_nlink > 1:
                    linked.add(status.st_ino)
    return total


def _statuses(name: str, parent: int | None, depth: int) -> Iterator[os.stat_result]:
    """Yields the status of everything below a folder. No link is followed, since agents write here."""
    with suppress(OSError), _opened(name, parent) as folder, os.scandir(folder) as entries:
        for entry in entries:
            try:
                status = entry.stat(follow_symlinks=False)
            except OSError:
                continue
            yield status
            if depth and stat.S_ISDIR(status.st_mode):
                yield from _statuses(entry.name, folder, depth - 1)


@contextmanager
def _opened(name: str, parent: int | None) -> Iterator[int]:
    descriptor = os.open(name, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW, dir_fd=parent)
    try:
        yield descriptor
    finally:
        os.close(descriptor)
