"""Processes a monitor's output: splits lines, batches them at a bounded rate, and detects matches and floods.

Each class holds a bounded amount of text, however much it is given. Times are seconds on any monotonic clock.
"""

import re
from collections import deque
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass

import re2  # type: ignore[import-untyped]
import regex  # type: ignore[import-untyped]

from orchestra.core import limits
from orchestra.core.errors import Invalid
from orchestra.core.search.patterns import translate_pattern

# How much of a line a pattern sees.
SEARCHED_CHARS = 64_000
# The largest compiled pattern allowed. RE2's time is linear in this size as well as in the line's length.
PATTERN_STEPS = 10_000
# How long the backtracking search of one line may take.
BACKTRACKING_S = 0.25
# Output of more characters than this in a second is a flood, even if none of it is to be reported.
FLOOD_CHARS = 100_000
# A flood counts as over after this long without flooding.
CALM_S = 2 * limits.MONITOR_REFILL_S


def truncate_line(line: str, around: int = 0) -> str:
    """Cuts a line to its limit, keeping the character at `around`."""
    room = limits.MONITOR_LINE_CHARS
    if len(line) > room and around > room // 2:
        line = "…" + line[min(around - room // 2, len(line) - room) + 1 :]
    return line if len(line) <= room else line[: room - 1] + "…"


class UntilPattern:
    r"""A monitor's `until` pattern, which is searched for in each line. The server builds one only to validate it.

    RE2 takes linear time, but its `\w`, `\b`, `\d` and `\s` know only ASCII. So a line with other characters is also
    tried with the `regex` library, unless that has timed out before.
    """

    def __init__(self, pattern: str) -> None:
        options = re2.Options()
        options.log_errors, options.never_capture, options.max_mem = False, True, 1024 * 1024
        try:
            self._pattern = re2.compile(pattern, options)
        except re2.error as error:
            fault = error.args[0].decode(errors="replace") if isinstance(error.args[0], bytes) else error
            raise Invalid(f"until is not in RE2's syntax, which has no lookaround or backreference: {fault}") from None
        if self._pattern.programsize > PATTERN_STEPS:
            raise Invalid(f"until compiles to over {PATTERN_STEPS:,} steps; use fewer or smaller counted repeats")
        self._in_any_script = None
        if re.search(r"\\[wbds]|\[:", pattern, re.IGNORECASE):
            with suppress(regex.error):
                self._in_any_script = regex.compile(translate_pattern(pattern))

    def first(self, lines: Iterable[str]) -> str | None:
        """Returns the first line that matches, truncated for display, or None."""
        for line in dict.fromkeys(lines):
            if match := self._pattern.search(line) or self._search_in_any_script(line):
                return truncate_line(line, match.start())
        return None

    def _search_in_any_script(self, line: str) -> "regex.Match[str] | None":
        if self._in_any_script and not line.isascii():
            try:
                return self._in_any_script.search(line, concurrent=True, timeout=BACKTRACKING_S)
            except TimeoutError:
                self._in_any_script = None
        return None


class LineSplitter:
    """Splits a stream into non-empty lines. A carriage return also ends a line, as in a progress bar."""

    def __init__(self) -> None:
        self._open = ""
        self._is_skipping = False

    def feed(self, text: str) -> list[str]:
        """Takes more of the stream and returns the lines that it completes.

        An overlong line is returned once it reaches `SEARCHED_CHARS`, because its end may never come.
        """
        text = text.replace("\r", "\n")
        if self._is_skipping:
            _, ended, text = text.partition("\n")
            self._is_skipping = not ended
        *lines, self._open = (self._open + text).split("\n")
        if len(self._open) >= SEARCHED_CHARS:
            lines.append(self._open)
            self._open, self._is_skipping = "", True
        return [line[:SEARCHED_CHARS] for line in lines if line]

    def unfinished(self, more: str = "") -> list[str]:
        """Returns the lines that would be left if the stream ended after `more`, without consuming them."""
        rest = "" if self._is_skipping else self._open + more
        return [line for line in rest.splitlines() if line]


@dataclass(frozen=True)
class LineBatch:
    lines: list[str]
    dropped: int
    # How many of `lines` came before those that were dropped.
    dropped_at: int


class Batcher:
    """Collects lines into rate-limited batches. A batch that overflows drops lines from its middle."""

    def __init__(self) -> None:
        self._head: list[str] = []
        self._tail: deque[str] = deque()
        self._head_chars = self._tail_chars = self._dropped = 0
        self._since: float | None = None
        # When the burst allowance of batches will be fully refilled.
        self._refilled_at = float("-inf")

    @property
    def due(self) -> float | None:
        """The time at which the next batch may be sent, or None if no line is waiting."""
        if self._since is None:
            return None
        allowed = self._refilled_at - (limits.MONITOR_BURST - 1) * limits.MONITOR_REFILL_S
        return max(self._since + limits.MONITOR_BATCH_S, allowed)

    def add(self, lines: Sequence[str], now: float) -> bool:
        """Adds lines to the next batch. Returns False if any line had to be dropped."""
        if lines and self._since is None:
            self._since = now
        before, room = self._dropped, limits.MONITOR_BATCH_CHARS
        # A line takes at least two characters, so lines this far from both ends could never fit.
        ends = [*lines[: room // 2], *lines[-room // 2 :]] if len(lines) > room else lines
        self._dropped += len(lines) - len(ends)
        for line in map(truncate_line, ends):
            if not self._tail and self._head_chars + len(line) < room // 2:
                self._head.append(line)
                self._head_chars += len(line) + 1
                continue
            self._tail.append(line)
            self._tail_chars += len(line) + 1
            while self._head_chars + self._tail_chars > room:
                self._tail_chars -= len(self._tail.popleft()) + 1
                self._dropped += 1
        return self._dropped == before

    def take(self, now: float) -> LineBatch:
        batch = LineBatch([*self._head, *self._tail], self._dropped, len(self._head) if self._dropped else 0)
        self._head, self._tail, self._since = [], deque(), None
        self._head_chars = self._tail_chars = self._dropped = 0
        self._refilled_at = max(self._refilled_at, now) + limits.MONITOR_REFILL_S
        return batch


class FloodDetector:
    """Detects a flood: output that has lines dropped, or that exceeds `FLOOD_CHARS` a second."""

    def __init__(self) -> None:
        self._second = self._began = self._latest = float("-inf")
        self._chars = 0

    def has_lasted(self, chars: int, now: float, *, is_dropping: bool) -> bool:
        """Counts more output, and returns whether it has now been flooding for `limits.MONITOR_FLOOD_S`."""
        if now - self._second >= 1:
            self._second, self._chars = now, 0
        self._chars += chars
        if not (is_dropping or self._chars > FLOOD_CHARS):
            return False
        if now - self._latest > CALM_S:
            self._began = now
        self._latest = now
        return now - self._began >= limits.MONITOR_FLOOD_S
