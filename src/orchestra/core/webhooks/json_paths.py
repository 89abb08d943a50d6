"""Finds values in parsed JSON by a dotted path, such as `commits.0.id` or `labels.*.name`."""

import json
from collections.abc import Iterator


def values_at(value: object, path: str) -> Iterator[object]:
    """Yields each value that a path leads to. `*` stands for every item of a list, and a key may itself hold dots."""
    ends = [index for index, character in enumerate(path) if character == "."] if isinstance(value, dict | list) else []
    for end in (*ends, len(path)):
        for child in _children(value, path[:end]):
            if end == len(path):
                yield child
            else:
                yield from values_at(child, path[end + 1 :])


def _children(value: object, step: str) -> list[object]:
    if isinstance(value, dict):
        return [value[step]] if step in value else []
    if not isinstance(value, list):
        return []
    if step == "*":
        return value
    return value[int(step) : int(step) + 1] if step.isdecimal() else []


def as_text(value: object) -> str | None:
    """Writes a string as it is, and a number, a boolean or null as JSON does. Returns None for a list or an object."""
    if isinstance(value, dict | list):
        return None
    if isinstance(value, float) and value.is_integer() and abs(value) < 2**53:
        value = int(value)
    return value if isinstance(value, str) else json.dumps(value)
