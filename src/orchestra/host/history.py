"""Caches on the host the history that the server has stored for an agent, and estimates its tokens."""

import json
from bisect import bisect_right
from collections.abc import Iterable, Sequence
from itertools import groupby

from orchestra.core.text.sizes import estimate_tokens
from orchestra.protocol.history import WINDOWS_AT_HAND, Content, Entry, Summary, weight

# The tokens that a provider adds around each message or call.
_FRAMING_TOKENS = 8
# The tokens of the line that tells the agent where an attached file is.
_FILE_TOKENS = 40


def tokens_of(contents: Iterable[Content]) -> int:
    return sum(estimate_tokens(content.text) + tokens_beside_text(content) for content in contents)


def tokens_beside_text(content: Content) -> int:
    """Returns the tokens that a content takes however short its text is."""
    if content.kind != "response":
        return _FRAMING_TOKENS + sum(file.image_tokens + _FILE_TOKENS for file in content.attachments)
    calls = sum(estimate_tokens(call.name + call.arguments) + _FRAMING_TOKENS for call in content.calls)
    return _FRAMING_TOKENS + calls + (estimate_tokens(json.dumps(content.native)) if content.native else 0)


def by_turn(entries: Iterable[Entry]) -> list[list[Entry]]:
    return [list(turn) for _, turn in groupby(entries, lambda entry: entry.turn)]


def place_after(entries: Sequence[Entry], entry_id: int) -> int:
    """Returns the index of the first entry whose id is greater than `entry_id`."""
    return bisect_right(entries, entry_id, key=lambda entry: entry.id)


class HistoryCache:
    """Caches an agent's recent history. It holds only entries that the server sent, so it agrees with the database."""

    def __init__(self, window: int) -> None:
        self._window = window
        self._entries: list[Entry] = []
        self._weights: list[int] = []

    def update(self, after: int, entries: Sequence[Entry], summary: Summary | None = None) -> Sequence[Entry]:
        """Replaces the entries after the id `after`, and returns the history.

        It evicts what the summary covers, and old turns beyond the limit. The result is a snapshot: later updates do
        not change what a running attempt sees.
        """
        kept = place_after(self._entries, after) if after else 0
        held = [*self._entries[:kept], *entries]
        weights = self._weights[:kept] + [weight(tokens_of([entry.content]), self._window) for entry in entries]
        start = place_after(held, summary.up_to) if summary else 0
        excess = sum(weights[start:]) - WINDOWS_AT_HAND * self._window
        for place in range(start + 1, len(held)):
            if excess <= 0:
                break
            if held[place].turn != held[start].turn:
                excess, start = excess - sum(weights[start:place]), place
        self._entries, self._weights = held[start:], weights[start:]
        return self._entries
