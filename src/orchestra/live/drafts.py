"""Holds replies in progress, in memory only. After a restart, hosts send the text so far again."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace

from orchestra.core import limits
from orchestra.core.secrets.secret_masking import InstallationMasks
from orchestra.core.types import Lane


@dataclass(frozen=True)
class ReplyDraft:
    channel_id: int
    turn: int
    attempt: int
    generation: int
    agent: str
    lane: Lane
    # `text` has secrets masked and is safe to show. `unmasked` is as the host sent it.
    text: str = ""
    unmasked: str = field(default="", repr=False)
    # The number of the link that the text came over, and whether that is on another node.
    link: int = 0
    is_copy: bool = False

    @property
    def source(self) -> tuple[int, int]:
        """The attempt and link that the text came from. Text from a higher source replaces text from a lower one."""
        return self.attempt, self.link


class Drafts:
    """The reply drafts of the turns in flight, written on the event loop and read from any thread.

    A draft may outlive its turn by a moment.
    """

    def __init__(self) -> None:
        self._by_turn: dict[int, ReplyDraft] = {}

    def open(self, draft: ReplyDraft) -> None:
        if (known := self.get(draft.turn)) is None or known.attempt < draft.attempt:
            self._by_turn[draft.turn] = draft

    def write(self, draft: ReplyDraft, offset: int, text: str, masks: InstallationMasks, link: int = 0) -> bool:
        """Replaces a draft's text from `offset` on. Returns False for an older link, or if it would leave a gap."""
        if link < draft.link or offset > (len(draft.unmasked) if link == draft.link else 0):
            return False
        unmasked = (draft.unmasked[:offset] + text)[: limits.MESSAGE_CHARS]
        shown = masks.mask_streaming(unmasked)
        self._by_turn[draft.turn] = replace(draft, text=shown, unmasked=unmasked, link=link, is_copy=False)
        return True

    def copy(self, change: ReplyDraft, offset: int) -> bool:
        """Applies another node's masked text from `offset` on. Returns False if it is out of date or leaves a gap."""
        known = self.get(change.turn)
        begun = known.text if known and known.source == change.source else ""
        if (known and known.source > change.source) or offset > len(begun):
            return False
        self._by_turn[change.turn] = replace(change, text=begun[:offset] + change.text)
        return True

    def close(self, turns: Iterable[int]) -> None:
        for turn in turns:
            self._by_turn.pop(turn, None)

    def get(self, turn: int) -> ReplyDraft | None:
        return self._by_turn.get(turn)

    def text(self, turn: int, attempt: int) -> str:
        return draft.text if (draft := self.get(turn)) and draft.attempt == attempt else ""

    def turns(self) -> set[int]:
        return set(self._by_turn)
