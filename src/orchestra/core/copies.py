"""Finds the copies of a redacted text in other text.

Orchestra copies a message whole, with its middle left out, flattened to one line and cut short, or escaped as JSON.
What a model has put in its own words is no copy, and cannot be found.
"""

import json
import re
from bisect import bisect_left
from collections.abc import Collection, Iterable, Iterator

from orchestra.core.words import MASK

# A shorter text turns up by chance, so it counts only where it stands alone.
DISTINCT_CHARS = 12

# What follows the start of a copy that was cut short, and what comes before its end. The second is matched backwards.
_AFTER_A_START = re.compile(r"…|(?:\n|\\n| )\[… |\n</automated-")
_BEFORE_AN_END = re.compile(r"(?:\n|n\\| )\]… ")
_HEADER = str.maketrans('"<>', "'[]")

# Where a copy starts and ends.
Span = tuple[int, int]


class Copies:
    """`spared` are longer texts that hold one of `texts` and are not redacted. Their own copies stay whole."""

    def __init__(self, texts: Iterable[str], spared: Collection[str] = ()) -> None:
        trimmed = [text.strip() for text in texts if text.strip()]
        spellings = {spelling for text in trimmed if len(text) >= DISTINCT_CHARS for spelling in _spellings(text)}
        self._spellings = [each for each in spellings if len(each) >= DISTINCT_CHARS]
        self._short = [text for text in trimmed if len(" ".join(text.split())) < DISTINCT_CHARS]
        self._spared = Copies(spared) if spared else None

    def masked(self, text: str, *, alone: bool = True) -> str:
        """Without `alone`, a short text is never taken for a copy."""
        found = _joined(self._spans(text, alone=alone))
        spared = _joined(self._spared._spans(text, alone=True)) if found and self._spared else []
        kept, done = [], 0
        for start, end in found:
            if not any(first <= start and end <= last and (first, last) != (start, end) for first, last in spared):
                kept += [text[done:start], MASK]
                done = end
        return "".join([*kept, text[done:]])

    def _spans(self, text: str, *, alone: bool) -> Iterator[Span]:
        for spelling in self._spellings:
            yield from _starts(text, spelling, _AFTER_A_START)
            if spelling[-DISTINCT_CHARS:] in text:
                ends = _starts(text[::-1], spelling[::-1], _BEFORE_AN_END)
                yield from ((len(text) - end, len(text) - start) for start, end in ends)
        for short in self._short if alone else ():
            if text.strip() == short:
                yield 0, len(text)
            yield from (match.span() for match in _standing_alone(short).finditer(text))


def _joined(spans: Iterable[Span]) -> list[Span]:
    """In order, and with those that overlap made one."""
    joined: list[Span] = []
    for start, end in sorted(spans):
        if joined and start < joined[-1][1]:
            joined[-1] = (joined[-1][0], max(end, joined[-1][1]))
        else:
            joined.append((start, end))
    return joined


def _spellings(text: str) -> Iterator[str]:
    for whole in {text, text.replace("\r\n", "\n")}:
        escaped = (json.dumps(whole, ensure_ascii=only_ascii)[1:-1] for only_ascii in (False, True))
        for spelling in (whole, *escaped):
            flat = " ".join(spelling.split())
            yield from (spelling, flat, flat.translate(_HEADER))


def _standing_alone(text: str) -> re.Pattern[str]:
    """As a paragraph of a frame, as a JSON value, or at the end of a frame's header."""
    plain, escaped = re.escape(text), re.escape(json.dumps(text, ensure_ascii=False)[1:-1])
    paragraph = rf"(?:(?<=>\n)|(?<=\n\n)) *{plain}(?=\s*\n</(?:message|automated)|\s*\n\n)"
    return re.compile(rf'{paragraph}|(?:(?<=":")|(?<=": ")){escaped}(?="[,}}])|(?<=: ){plain}(?=">)')


def _starts(text: str, whole: str, cut: re.Pattern[str]) -> Iterator[Span]:
    """Each place that has all of `whole`, or its start and then a cut."""
    at = 0
    while (at := text.find(whole[:DISTINCT_CHARS], at)) >= 0:
        end = at + _shared(text, at, whole)
        # The cut's own first characters may happen to go on with the copy.
        ends = (each for each in range(end, max(end - 3, at + DISTINCT_CHARS - 1), -1) if cut.match(text, each))
        if (cut_at := end if end - at == len(whole) else next(ends, None)) is not None:
            yield at, cut_at
        # A whole copy may begin inside a false start.
        if end - at < len(whole) and (inside := text.find(whole, at + 1, end + len(whole) - 1)) >= 0:
            end = inside
        at = end


def _shared(text: str, at: int, whole: str) -> int:
    """How many of the first characters of `whole` stand at this place."""
    most = DISTINCT_CHARS
    while most < len(whole) and text.startswith(whole[:most], at):
        most *= 2
    sizes = range(1, min(most, len(whole)) + 1)
    return bisect_left(sizes, True, key=lambda size: not text.startswith(whole[:size], at))
