"""Tracks which parts of a text are copies of which messages.

A prompt or a transcript is put together from many people's messages. It is stored with the position of each copy, so
redacting a message removes exactly its own copies, and never the same words in another message.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple

from orchestra.core.text.sizes import cuts_for, left_out
from orchestra.core.types import MASK

# The start and end of a part of a text.
Span = tuple[int, int]
# What a `copies` column holds.
StoredCopies = list[list[Any]] | None


class Copy(NamedTuple):
    """The position in a text of one copy of a message, answer or input. It is stored as a three-item JSON list."""

    source: str
    start: int
    end: int


def message_source(message_id: int) -> str:
    return f"message:{message_id}"


def version_source(message_id: int, edits: int) -> str:
    return f"version:{message_id}:{edits}"


def answer_source(card_id: int) -> str:
    return f"answer:{card_id}"


def input_source(input_id: int) -> str:
    return f"input:{input_id}"


@dataclass(frozen=True)
class Passage:
    """A text with the positions of the copies that it contains."""

    text: str
    copies: tuple[Copy, ...] = ()

    @classmethod
    def stored(cls, text: str, copies: StoredCopies) -> "Passage":
        return cls(text, tuple(Copy(*copy) for copy in copies or ()))

    @classmethod
    def joined(cls, parts: Iterable["Passage | str"], separator: str = "\n\n") -> "Passage":
        texts: list[str] = []
        copies: list[Copy] = []
        offset = 0
        for part in parts:
            passage = cls(part) if isinstance(part, str) else part
            texts.append(passage.text)
            copies += [Copy(source, start + offset, end + offset) for source, start, end in passage.copies]
            offset += len(passage.text) + len(separator)
        return cls(separator.join(texts), tuple(copies))

    @property
    def column(self) -> StoredCopies:
        """The copies as a `copies` column holds them."""
        return [list(copy) for copy in self.copies] or None

    def copy_of(self, source: str) -> "Passage":
        """Returns the passage marked as one copy of `source`. Copies inside it, such as a quote, stay marked."""
        return Passage(self.text, (Copy(source, 0, len(self.text)), *self.copies))

    def copy_of_message(self, message_id: int, edits: int) -> "Passage":
        """Returns the passage marked as one copy of a message and, if that has been edited, of its current version."""
        return (self.copy_of(version_source(message_id, edits)) if edits else self).copy_of(message_source(message_id))

    def part(self, start: int, end: int) -> "Passage":
        clipped = (Copy(it.source, max(it.start, start) - start, min(it.end, end) - start) for it in self.copies)
        return Passage(self.text[start:end], tuple(copy for copy in clipped if copy.start < copy.end))

    def shortened(self, tokens: int) -> "Passage":
        pieces: list[Passage | str] = []
        place = 0
        for start, end in cuts_for(self.text, tokens):
            pieces += [self.part(place, start), left_out(end - start)]
            place = end
        return Passage.joined([*pieces, self.part(place, len(self.text))], "") if pieces else self

    def framed(self, frame: Callable[..., str], **header: str) -> "Passage":
        """Wraps the passage with a function from `text.envelopes`, which must add exactly one line after the text."""
        whole = frame(self.text, **header)
        end = whole.rindex("\n")
        return Passage.joined([whole[: end - len(self.text)], self, whole[end:]], "")

    def masked(self, spans: Iterable[Span]) -> "Passage":
        """Puts `MASK` in place of each span, and moves the copies' positions to match."""
        text, copies = self.text, self.copies
        for start, end in reversed(merged(spans)):
            text = text[:start] + MASK + text[end:]
            shift = start + len(MASK) - end
            copies = tuple(
                Copy(
                    copy.source,
                    copy.start + shift if copy.start >= end else min(copy.start, start),
                    max(copy.end, end) + shift if copy.end > start else copy.end,
                )
                for copy in copies
            )
        return Passage(text, copies)

    def spans_of(self, source: str | None) -> list[Span]:
        return [(copy.start, copy.end) for copy in self.copies if copy.source == source]

    def is_copied(self, span: Span) -> bool:
        """Whether any of the span is part of a message's copy."""
        return any(copy.start < span[1] and span[0] < copy.end for copy in self.copies)


def merged(spans: Iterable[Span]) -> list[Span]:
    """Sorts the spans and merges those that overlap."""
    result: list[Span] = []
    for start, end in sorted(spans):
        if result and start < result[-1][1]:
            result[-1] = (result[-1][0], max(end, result[-1][1]))
        else:
            result.append((start, end))
    return result
