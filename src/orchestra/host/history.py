"""The host's cache of what the server has stored of an agent's history."""

import json
from bisect import bisect_right
from collections.abc import Iterable, Sequence
from itertools import groupby

from orchestra.core.text.sizes import estimate_tokens
from orchestra.protocol.history import WINDOWS_AT_HAND, Content, Entry, Prompt, Response, weight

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


def place_after(entries: Sequence[Entry], entry_id: int) -> int:
    return bisect_right(entries, entry_id, key=lambda entry: entry.id)


class HistoryCache:
    """Holds only entries that the server sent, so it never disagrees with the database."""

    def __init__(self, window: int) -> None:
        self._window = window
        self._entries: list[Entry] = []
        self._weights: list[int] = []

    def update(self, after: int, entries: Sequence[Entry]) -> Sequence[Entry]:
        """Returns a snapshot: later updates do not change what a running attempt sees."""
        kept = place_after(self._entries, after) if after else 0
        held = [*self._entries[:kept], *entries]
        weights = self._weights[:kept] + [weight(tokens_of([entry.content]), self._window) for entry in entries]
        excess, start = sum(weights) - WINDOWS_AT_HAND * self._window, 0
        for place in range(1, len(held)):
            if excess <= 0:
                break
            if held[place].turn != held[start].turn:
                excess, start = excess - sum(weights[start:place]), place
        self._entries, self._weights = held[start:], weights[start:]
        return self._entries
