"""Finds the copies of a redacted text in other text.

Orchestra copies a message whole, with its middle left out, flattened to one line and cut short, or escaped as JSON.
What a model has put in its own words is no copy, and cannot be found.
"""

import json
import re
from bisect import bisect_left
from collections.abc import Iterable, Iterator

from orchestra.core.words import MASK

# A shorter text turns up by chance, so it counts only where it stands alone.
DISTINCT_CHARS = 12

# What follows the start of a copy that was cut short, and what comes before its end. The second is matched backwards.
_AFTER_A_START = re.compile(r"…|(?:\n|\\n| )\[… |\n</automated-")
_BEFORE_AN_END = re.compile(r"(?:\n|n\\| )\]… ")
_HEADER = str.maketrans('"<>', "'[]")


class Copies:
    def __init__(self, texts: Iterable[str]) -> None:
        trimmed = [text.strip() for text in texts if text.strip()]
        spellings = {spelling for text in trimmed if len(text) >= DISTINCT_CHARS for spelling in _spellings(text)}
        self._spellings = sorted((each for each in spellings if len(each) >= DISTINCT_CHARS), key=len, reverse=True)
        self._short = [text for text in trimmed if len(" ".join(text.split())) < DISTINCT_CHARS]

    def masked(self, text: str, *, alone: bool = True) -> str:
        """Without `alone`, a short text is never taken for a copy."""
        for spelling in self._spellings:
            text = text.replace(spelling, MASK)
        for spelling in self._spellings:
            text = _without_starts(text, spelling, _AFTER_A_START, MASK)
            if spelling[-DISTINCT_CHARS:] in text:
                text = _without_starts(text[::-1], spelling[::-1], _BEFORE_AN_END, MASK[::-1])[::-1]
        for short in self._short if alone else ():
            text = MASK if text.strip() == short else _standing_alone(short).sub(MASK, text)
        return text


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


def _without_starts(text: str, whole: str, cut: re.Pattern[str], mask: str) -> str:
    kept, done, at = [], 0, 0
    while (at := text.find(whole[:DISTINCT_CHARS], at)) >= 0:
        end = at + _shared(text, at, whole)
        # The cut's own first characters may happen to go on with the copy.
        ends = (each for each in range(end, max(end - 3, at + DISTINCT_CHARS - 1), -1) if cut.match(text, each))
        if (cut_at := next(ends, None)) is not None:
            kept += [text[done:at], mask]
            done = cut_at
        at = end
    return "".join([*kept, text[done:]])


def _shared(text: str, at: int, whole: str) -> int:
    """How many of the first characters of `whole` stand at this place."""
    most = DISTINCT_CHARS
    while most < len(whole) and text.startswith(whole[:most], at):
        most *= 2
    sizes = range(1, min(most, len(whole)) + 1)
    return bisect_left(sizes, True, key=lambda size: not text.startswith(whole[:size], at))
