"""Reads git's `diff --raw --numstat --patch -z`, which may have been cut off anywhere."""

import re
from collections.abc import Iterator
from typing import Literal

from orchestra.protocol.projects import FileChange

OPTIONS = (
    *("--raw", "--numstat", "--patch", "-z", "--abbrev=4", "--find-renames", "--unified=3", "--no-color"),
    *("--no-ext-diff", "--no-textconv", "--no-relative", "--submodule=short", "--ignore-submodules=dirty"),
)
_STATUSES: dict[bytes, Literal["added", "deleted", "renamed"]] = {b"A": "added", b"D": "deleted", b"R": "renamed"}
_RAW = re.compile(rb":[^\0]* (?:(R)\d*\0([^\0]*)|([A-QS-Z])\d*)\0([^\0]*)\0")
_COUNTS = re.compile(rb"(\d+|-)\t(\d+|-)\t(?:\0[^\0]*\0)?[^\0]*\0")


def parse(output: bytes, *, is_cut: bool) -> Iterator[FileChange]:
    """The three parts each list the same files in the same order, so no name has to be read from a patch."""
    at, raws, counts = 0, [], []
    while raw := _RAW.match(output, at):
        raws.append(raw)
        at = raw.end()
    while count := _COUNTS.match(output, at):
        counts.append(count)
        at = count.end()
    patches = _patches(output[at:].removeprefix(b"\0"))
    if is_cut:
        del patches[-1:]
    elif len(patches) != len(raws):
        patches = []
    for number, (raw, count) in enumerate(zip(raws, counts, strict=False)):
        is_text = count[1] != b"-"
        yield FileChange(
            path=raw[4].decode(errors="replace"),
            old_path=raw[2].decode(errors="replace") if raw[1] else None,
            status=_STATUSES.get(raw[1] or raw[3], "modified"),
            added=int(count[1]) if is_text else None,
            removed=int(count[2]) if is_text else None,
            patch=patches[number].decode(errors="replace") if is_text and number < len(patches) else None,
        )


def _patches(text: bytes) -> list[bytes]:
    """Each file's hunks. One that became a link, or the reverse, has two sections under the same header."""
    found: list[bytes] = []
    previous = None
    for section in re.split(rb"(?m)^diff --git ", text)[1:]:
        header = section.partition(b"\n")[0]
        hunks = section[start + 1 :] if (start := section.find(b"\n@@")) >= 0 else b""
        found.append(found.pop() + hunks if header == previous else hunks)
        previous = header
    return found
