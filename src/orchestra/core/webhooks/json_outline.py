"""Shortens any JSON to lines of `path: value`. The paths are those that a webhook's `when` takes."""

from collections import deque
from collections.abc import Callable, Iterator
from itertools import islice

from orchestra.core.text.counts import counted
from orchestra.core.text.sizes import one_line
from orchestra.core.webhooks.json_paths import as_text

_ITEMS = 3
_KEYS = 100
_VISITS = 2_000
_PATH_CHARS = 120
_VALUE_CHARS = 300

# A value's position in the document, its path, and the value.
_Node = tuple[tuple[int, ...], str, object]


def outline(data: object, chars: int, skips: Callable[[str], bool] = lambda _: False) -> list[str]:
    """Returns lines of about `chars` characters in all, in the document's order, without the keys that it `skips`.

    The shallowest values are chosen first, since senders put what matters most at the top.
    """
    chosen: list[tuple[tuple[int, ...], str]] = []
    waiting: deque[_Node] = deque([((), "", data)])
    for _ in range(_VISITS):
        if not waiting:
            break
        place, path, value = node = waiting.popleft()
        waiting += _children(node, skips) if len(waiting) < _VISITS else ()
        if (shown := _shown(value)) and len(line := f"{path}: {shown}" if path else shown) < chars:
            chars -= len(line) + 1
            chosen.append((place, line))
    return [line for _, line in sorted(chosen)]


def clipped(text: str, chars: int) -> str:
    """Returns text as one short line, without reading all of a long one."""
    return one_line(text.lstrip()[: chars * 10], chars)


def _children(node: _Node, skips: Callable[[str], bool]) -> Iterator[_Node]:
    place, path, value = node
    items = enumerate(value[:_ITEMS]) if isinstance(value, list) else value.items() if isinstance(value, dict) else ()
    for index, (key, child) in enumerate(islice(items, _KEYS)):
        if not skips(str(key)):
            yield (*place, index), clipped(f"{path}.{key}" if path else str(key), _PATH_CHARS), child


def _shown(value: object) -> str:
    if isinstance(value, list) and len(value) > _ITEMS:
        return f"({counted(len(value), 'item')})"
    return "" if value is None else clipped(as_text(value) or "", _VALUE_CHARS)
