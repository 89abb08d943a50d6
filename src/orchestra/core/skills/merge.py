"""Merges a proposed text with the edits that were made since the version that it started from."""

from difflib import SequenceMatcher
from itertools import pairwise

# Matching lines takes more than quadratic time, so longer texts are not merged.
_MATCHED_LINES = 2_000

# The first line that is replaced, the line after the last, and what takes their place.
_Change = tuple[int, int, tuple[str, ...]]


def merged(base: str, proposed: str, current: str) -> str | None:
    """Returns a text with both sides' changes to `base`, or None if they changed the same or neighbouring lines."""
    if current in (base, proposed):
        return proposed
    if proposed == base:
        return current
    old, *sides = (text.split("\n") for text in (base, proposed, current))
    if max(map(len, (old, *sides))) > _MATCHED_LINES:
        return None
    changes = sorted({change for side in sides for change in _changes(old, side)})
    if any(end >= start for (_, end, _), (start, _, _) in pairwise(changes)):
        return None
    for start, end, lines in reversed(changes):
        old[start:end] = lines
    return "\n".join(old)


def _changes(old: list[str], new: list[str]) -> list[_Change]:
    steps = SequenceMatcher(None, old, new).get_opcodes()
    return [(start, end, tuple(new[first:last])) for kind, start, end, first, last in steps if kind != "equal"]
