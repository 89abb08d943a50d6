"""The host's cache of what the server has stored of an agent's history."""

import json
from collections.abc import Iterable, Sequence
from itertools import groupby

from orchestra.core.sizes import estimate_tokens
from orchestra.protocol.history import Content, Entry, Prompt, Response

# What a provider wraps around each message or call.
_FRAMING_TOKENS = 8
# The line that says where a file is.
_FILE_TOKENS = 40


def tokens_of(contents: Iterable[Content]) -> int:
    total = 0
    for content in contents:
        total += estimate_tokens(content.text) + _FRAMING_TOKENS
        if isinstance(content, Prompt):
            total += sum(file.image_tokens + _FILE_TOKENS for file in content.attachments)
        elif isinstance(content, Response):
            total += sum(estimate_tokens(call.name + call.arguments) + _FRAMING_TOKENS for call in content.calls)
            total += estimate_tokens(json.dumps(content.native)) if content.native else 0
    return total


def by_turn(entries: Iterable[Entry]) -> list[list[Entry]]:
    return [list(turn) for _, turn in groupby(entries, lambda entry: entry.turn)]


class HistoryCache:
    """Holds only entries that the server sent, so it never disagrees with the database."""

    def __init__(self, tokens: int) -> None:
        self._tokens = tokens
        self._sized: list[tuple[Entry, int]] = []

    def update(self, after: int, entries: Sequence[Entry]) -> Sequence[Entry]:
        """Returns a snapshot: later updates do not change what a running attempt sees."""
        sized = [(entry, size) for entry, size in self._sized if after and entry.id <= after]
        sized += [(entry, tokens_of([entry.content])) for entry in entries]
        excess, start = sum(size for _, size in sized) - self._tokens, 0
        if excess > 0:
            for turn in by_turn(entry for entry, _ in sized)[:-1]:
                excess -= sum(size for _, size in sized[start : start + len(turn)])
                start += len(turn)
                if excess <= 0:
                    break
        self._sized = sized[start:]
        return [entry for entry, _ in self._sized]
