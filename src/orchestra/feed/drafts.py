"""Replies in progress. They live in memory only: after a restart, hosts send the text so far again."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace

from orchestra.core import limits
from orchestra.core.masking import Masks
from orchestra.core.words import Lane


@dataclass(frozen=True)
class Draft:
    channel_id: int
    turn: int
    attempt: int
    generation: int
    agent: str
    lane: Lane
    # Fit to show, and as the host sent it.
    text: str = ""
    unmasked: str = field(default="", repr=False)


class Drafts:
    """Written on the event loop, and read from any thread. A draft may outlive its turn by a moment."""

    def __init__(self) -> None:
        self._by_turn: dict[int, Draft] = {}

    def open(self, draft: Draft) -> None:
        if (known := self.get(draft.turn)) is None or known.attempt != draft.attempt:
            self._by_turn[draft.turn] = draft

    def write(self, draft: Draft, offset: int, text: str, masks: Masks) -> bool:
        """Replaces the text from `offset`. Refuses a write that would leave a gap."""
        if offset > len(draft.unmasked):
            return False
        unmasked = (draft.unmasked[:offset] + text)[: limits.MESSAGE_CHARS]
        self._by_turn[draft.turn] = replace(draft, text=masks.growing(unmasked), unmasked=unmasked)
        return True

    def close(self, turns: Iterable[int]) -> None:
        for turn in turns:
            self._by_turn.pop(turn, None)

    def get(self, turn: int) -> Draft | None:
        return self._by_turn.get(turn)

    def text(self, turn: int, attempt: int) -> str:
        return draft.text if (draft := self.get(turn)) and draft.attempt == attempt else ""

    def turns(self) -> set[int]:
        return set(self._by_turn)
