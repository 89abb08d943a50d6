"""Numbers the lines of a file's patch, and caches patches until someone unfolds their file."""

import hashlib
import re
from collections import OrderedDict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

_HUNK = re.compile(r"@@ -(\d{1,12})(?:,\d+)? \+(\d{1,12})(?:,\d+)? @@")
_KEPT_CHARS = 24_000_000
# The memory that a cache entry takes besides its text.
_OVERHEAD_CHARS = 300


@dataclass(frozen=True)
class PatchLine:
    kind: Literal["hunk", "remark", "inserted", "deleted", "same"]
    text: str
    old: int | None = None
    new: int | None = None


def numbered(patch: str) -> Iterator[PatchLine]:
    old = new = 0
    # Git ends a line at a line feed alone, unlike `splitlines`.
    for line in patch.removesuffix("\n").split("\n"):
        if hunk := _HUNK.match(line):
            old, new = int(hunk[1]), int(hunk[2])
            yield PatchLine("hunk", line)
        elif line.startswith("+"):
            yield PatchLine("inserted", line[1:], new=new)
            new += 1
        elif line.startswith("-"):
            yield PatchLine("deleted", line[1:], old=old)
            old += 1
        elif line[:1] in (" ", ""):
            yield PatchLine("same", line[1:], old, new)
            old, new = old + 1, new + 1
        else:
            yield PatchLine("remark", line.removeprefix("\\ "))


def fingerprint(*texts: str) -> str:
    return hashlib.sha256("\0".join(texts).encode(errors="replace")).hexdigest()[:24]


class Patches:
    """A cache of the patches that hosts sent most recently. Each is found only under its own channel and project."""

    def __init__(self) -> None:
        self._kept: OrderedDict[tuple[str, str, str], str] = OrderedDict()
        self._chars = 0

    def keep(self, channel: str, project: str, patch: str) -> None:
        key = (channel, project, fingerprint(patch))
        if self._kept.pop(key, None) is None:
            self._chars += len(patch) + _OVERHEAD_CHARS
        self._kept[key] = patch
        while self._chars > _KEPT_CHARS:
            self._chars -= len(self._kept.popitem(last=False)[1]) + _OVERHEAD_CHARS

    def get(self, channel: str, project: str, its_fingerprint: str) -> str | None:
        return self._kept.get((channel, project, its_fingerprint))
