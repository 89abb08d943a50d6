"""Finds exact texts inside other text, in every encoding in which Orchestra may have stored them.

A text may appear as it was typed, escaped for JSON or a URL, or flattened to one line. Where Orchestra truncated a
longer text, only a prefix or a suffix of it may be left.
"""

import json
import re
from bisect import bisect_left
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cached_property
from typing import Any
from urllib.parse import quote

from orchestra.core.erasure.copies import Passage, Span, merged
from orchestra.core.types import MASK

# Anything shorter would occur in most texts by chance.
SHORTEST_BYTES = 4
# The shortest prefix or suffix that counts as an occurrence when it is next to a truncation marker.
_PART_CHARS = 8
# The truncation markers that follow a prefix and that precede a suffix. The second is matched against reversed text.
_AFTER_A_PREFIX = re.compile(r"…|(?:\n|\\n| )\[… ")
_BEFORE_A_SUFFIX = re.compile(r"(?:\n|n\\| )\]… ")
_IN_A_HEADER = str.maketrans('"<>', "'[]")
_MASKS = re.compile(re.escape(MASK))


def is_long_enough(text: str) -> bool:
    return len(text.strip().encode()) >= SHORTEST_BYTES


class Occurrences:
    def __init__(self, texts: Iterable[str]) -> None:
        self.texts = list(dict.fromkeys(text.strip() for text in texts if is_long_enough(text)))
        self._spellings = {spelling for text in self.texts for spelling in _spellings(text)}

    @cached_property
    def fragments(self) -> set[str] | None:
        """Returns alphanumeric substrings of which every occurrence contains one, to narrow a database search.

        Returns None if there are none, as for a text in Chinese, which JSON may escape.
        """
        ends = [end for text in self.texts for end in (text[:_PART_CHARS], text[-_PART_CHARS:])]
        fragments = {max(re.findall(r"[A-Za-z0-9]+", end), key=len, default="") for end in ends}
        return None if "" in fragments else fragments

    def spans(self, text: str) -> list[Span]:
        found = merged(span for spelling in self._spellings for span in _spans(text, spelling))
        masks = [match.span() for match in _MASKS.finditer(text)] if found else []
        # Skip matches inside a mask, or erasing "acted" would damage an earlier "[redacted]".
        return [(start, end) for start, end in found if not any(a <= start and end <= b for a, b in masks)]

    def masked(self, text: str) -> str:
        return Passage(text).masked(self.spans(text)).text

    def masked_json(self, text: str) -> str:
        """Masks the texts in JSON and keeps it valid. Invalid JSON, which a model may write, is masked as text."""
        with suppress(ValueError, RecursionError):
            masked = self.masked_data(data := json.loads(text))
            return text if masked == data else json.dumps(masked, ensure_ascii=False).encode(errors="replace").decode()
        return self.masked(text)

    def masked_data(self, data: Any) -> Any:
        if isinstance(data, dict):
            return {self.masked(key): self.masked_data(value) for key, value in data.items()}
        if isinstance(data, list):
            return [self.masked_data(value) for value in data]
        if isinstance(data, str):
            return self.masked(data)
        return MASK if type(data) in (int, float) and str(data) in self.texts else data

    def overwritten(self, chunks: list[bytes]) -> list[bytes]:
        """Overwrites the texts with asterisks in the consecutive chunks of a file, and so changes no size or offset."""
        data = b"".join(chunks)
        for spelling in sorted(self._spellings, key=len, reverse=True):
            for encoding in ("utf-8", "utf-16-le", "utf-16-be"):
                needle, star = spelling.encode(encoding), "*".encode(encoding)
                data = data.replace(needle, star * (len(needle) // len(star)))
        result, start = [], 0
        for chunk in chunks:
            result.append(data[start : (start := start + len(chunk))])
        return result


def _spellings(text: str) -> Iterator[str]:
    lines = text.replace("\r\n", "\n")
    for whole in {text, lines, lines.replace("\n", "\r\n")}:
        escaped = (json.dumps(whole, ensure_ascii=only_ascii)[1:-1] for only_ascii in (False, True))
        for spelling in (whole, *escaped):
            flat = " ".join(spelling.split())
            yield from (spelling, flat, flat.translate(_IN_A_HEADER))
    yield quote(text, safe="")


def _spans(text: str, spelling: str) -> Iterator[Span]:
    yield from _starts(text, spelling, _AFTER_A_PREFIX)
    if "…]" in text and spelling[-_PART_CHARS:] in text:
        for start, end in _starts(text[::-1], spelling[::-1], _BEFORE_A_SUFFIX):
            yield len(text) - end, len(text) - start


def _starts(text: str, whole: str, cut: re.Pattern[str]) -> Iterator[Span]:
    """Yields the span of each occurrence of `whole`, and of each prefix of it that is followed by the marker `cut`."""
    at = 0
    while (at := text.find(whole[:_PART_CHARS], at)) >= 0:
        end = at + _shared(text, at, whole)
        # The marker's first characters may happen to equal the next ones of `whole`, so also try a little earlier.
        ends = (each for each in range(end, max(end - 3, at + _PART_CHARS - 1), -1) if cut.match(text, each))
        if (cut_at := end if end - at == len(whole) else next(ends, None)) is not None:
            yield at, cut_at
        # A complete occurrence may begin inside a partial match.
        if end - at < len(whole) and (inside := text.find(whole, at + 1, end + len(whole) - 1)) >= 0:
            end = inside
        at = end


def _shared(text: str, at: int, whole: str) -> int:
    """Returns the length of the longest prefix of `whole` that occurs in the text at index `at`."""
    most = _PART_CHARS
    while most < len(whole) and text.startswith(whole[:most], at):
        most *= 2
    sizes = range(1, min(most, len(whole)) + 1)
    return bisect_left(sizes, True, key=lambda size: not text.startswith(whole[:size], at))
