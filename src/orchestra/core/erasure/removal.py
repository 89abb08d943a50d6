"""Describes what one redaction or erasure removes from a channel's text, and applies it to passages."""

import json
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property

from orchestra.core.erasure.copies import Passage, Span
from orchestra.core.erasure.occurrences import Occurrences
from orchestra.core.types import MASK

# The tools that post one of their arguments as a message, with the name of that argument.
MESSAGE_ARGUMENTS = {"dispatch": "instruction", "task_create": "prompt", "task_close": "reason"}
# Orchestra repeats a message after a colon or in quotes, and puts nothing after it on that line.
_ENDS_A_REPEAT = re.compile(r'\Z|["…\n]|\\n')


@dataclass(frozen=True)
class Removal:
    # Exact texts to remove wherever they occur.
    texts: Sequence[str] = ()
    # The message or answer whose copies are removed, as `core/erasure/copies.py` names it, and the ids of its files.
    source: str | None = None
    files: Sequence[int] = ()
    # If an agent or Orchestra wrote the message: its text, and the turn that produced it if that is in this channel.
    words: str = ""
    turn_id: int | None = None
    # Whether Orchestra repeats `words` in notices and headers, as it does an instruction, goal, report or cause.
    is_repeated: bool = False
    # Whether a channel manager asked for the removal, which then also covers memories that the owner wrote by hand.
    by_a_manager: bool = False
    # Further sources whose copies are removed: a deleted thread's messages and answers, another channel's messages, or
    # the messages that passed on one of `files`, since a prompt has a part of a file inside its message.
    deleted_sources: Sequence[str] = ()

    @cached_property
    def sources(self) -> frozenset[str]:
        return frozenset(filter(None, [self.source, *self.deleted_sources]))

    @cached_property
    def exact(self) -> Occurrences:
        return Occurrences(self.texts)

    @cached_property
    def repeats(self) -> Occurrences:
        return Occurrences([self.words] if self.is_repeated else [])

    def for_other_threads(self) -> "Removal":
        """Returns what to remove from the rest of a channel and its threads, where the message's turn did not run."""
        return replace(self, words="", turn_id=None, is_repeated=False) if self.turn_id else self

    def is_own_words(self, text: str | None, turn_id: int | None) -> bool:
        """Whether a text that the given turn produced is the one from which the removed message was made."""
        is_its_turn = self.turn_id in (None, turn_id)
        return bool(self.words and text and is_its_turn and _tidy(text) == _tidy(self.words))

    def cleaned(self, passage: Passage, *, in_orchestras_words: bool) -> Passage:
        """Masks the source's copies and the texts. Where Orchestra wrote the passage, it also masks repeats."""
        copied = self.sources.intersection(copy.source for copy in passage.copies)
        spans = [*(span for source in copied for span in passage.spans_of(source)), *self.exact.spans(passage.text)]
        if in_orchestras_words:
            spans += [span for span in self._repeats_in(passage.text) if not passage.is_copied(span)]
        return passage.masked(spans)

    def cleaned_notice(self, text: str) -> str:
        return self.cleaned(Passage(text), in_orchestras_words=True).text

    def cleaned_arguments(self, tool: str, arguments: str, turn_id: int) -> str:
        """Masks the texts in a tool call's arguments, and the argument that the message was made from."""
        if self.words and (name := MESSAGE_ARGUMENTS.get(tool)):
            with suppress(ValueError, RecursionError, LookupError, TypeError, AttributeError):
                if self.is_own_words((given := json.loads(arguments))[name], turn_id):
                    arguments = json.dumps(given | {name: MASK})
        return self.exact.masked_json(arguments)

    def may_have_made_it(self, tool: object, turn_id: object) -> bool:
        """Whether a call of this tool in that turn could be the one that made the message."""
        return self.is_repeated and tool in MESSAGE_ARGUMENTS and self.turn_id in (None, turn_id)

    def _repeats_in(self, text: str) -> list[Span]:
        return [
            (start, end)
            for start, end in self.repeats.spans(text)
            if text.endswith((": ", '"', "\\n"), 0, start) and _ENDS_A_REPEAT.match(text, end)
        ]


def _tidy(text: str) -> str:
    return text.replace("\r\n", "\n").strip()
