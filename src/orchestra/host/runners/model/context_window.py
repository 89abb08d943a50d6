"""Fits an agent's history to its model's context window."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import dropwhile
from typing import Self

from orchestra.core.text.sizes import MeasuredText, shorten
from orchestra.host.history import by_turn, place_after, tokens_of
from orchestra.host.runners.interface import AttemptInput
from orchestra.host.runners.model.long_turns import LEAST_TEXT, Measured, squeezed, with_text
from orchestra.protocol.history import Content, Entry, Prompt, Summary

REPLY_TOKENS = 32_000
LEAST_ROOM = 256
# No less than the opening of the envelope in which the server wraps a summary.
_DELIMITER_CHARS = 250
# The share of the window that stays filled when old turns are dropped. Providers cache a request's prefix, and dropping
# a turn changes all of it, so many turns are dropped at once and then none for a long time.
KEPT_AFTER_A_DROP = 0.5


@dataclass(frozen=True)
class _Earlier:
    """Caches earlier turns in the form in which they are sent, so that a request measures only the new ones."""

    entries: Sequence[Entry] = ()
    contents: Sequence[Content] = ()
    tokens: int = 0
    summary: Summary | None = None


@dataclass(frozen=True)
class _Current:
    """Caches the current turn with its results capped, so that a request measures only its new steps."""

    given: Sequence[Content] = ()
    contents: Sequence[Content] = ()
    tokens: int = 0
    measured: Measured = field(default_factory=dict)


@dataclass(frozen=True)
class _Squeeze:
    """Caches the shortened form of an attempt's first `count` contents, once that attempt alone exceeds the window."""

    attempt: tuple[int, int]
    count: int
    contents: Sequence[Content]
    tokens: int


@dataclass(frozen=True)
class HistoryToSummarise:
    """The history for one summary request, with the ids of the first and last entries that the summary covers."""

    history: Sequence[Content]
    first: int
    up_to: int


@dataclass(frozen=True)
class ContextWindow:
    """Chooses the part of an agent's history that each request sends.

    `room` is the number of tokens that history may take, and `dropped` is the id of the last entry that is no longer
    sent.
    """

    room: int
    dropped: int = 0
    _earlier: _Earlier = field(default=_Earlier(), repr=False)
    _current: _Current = field(default=_Current(), repr=False)
    _squeeze: _Squeeze | None = field(default=None, repr=False)

    @classmethod
    def of(cls, context_tokens: int, preamble_and_tools: int, max_output_tokens: int | None = None) -> Self:
        reply = max_output_tokens or min(context_tokens // 4, REPLY_TOKENS)
        if reply > context_tokens * 3 // 4:
            # A limit that no request could keep room for was not chosen for this window.
            reply = context_tokens // 2
        return cls(max(context_tokens - reply - preamble_and_tools, LEAST_ROOM))

    def fit(self, wake: AttemptInput, scratch: Sequence[Content]) -> tuple[Self, list[Content]]:
        """Returns the window to use next, and the history to send. `scratch` is what the attempt has added so far."""
        summary, dropped = self._summary(wake), max(self.dropped, _summarised(wake))
        room, now = self.room - tokens_of(summary), _start_of_turn(wake)
        opening = _from_a_prompt([entry.content for entry in wake.history[now:]]) or [Prompt(text=wake.prompt)]
        current = self._continued([*opening, *scratch])
        earlier = self._grown(wake, wake.history[place_after(wake.history, dropped) : now])
        size, contents, squeeze = current.tokens, current.contents, self._squeeze
        if earlier.entries and earlier.tokens + size > room:
            total, count = earlier.tokens + size, 0
            for turn in by_turn(earlier.entries):
                if total <= room * KEPT_AFTER_A_DROP:
                    break
                total, count, dropped = total - tokens_of(self._sent(turn, wake)), count + len(turn), turn[-1].id
            earlier = self._grown(wake, earlier.entries[count:])
        if size > room:
            squeeze = self._squeezed_once(wake, current, room)
            contents = [*squeeze.contents, *contents[squeeze.count :]]
        window = replace(self, dropped=dropped, _earlier=earlier, _current=current, _squeeze=squeeze)
        return window, [*summary, *earlier.contents, *contents]

    def between_turns(self) -> Self:
        """Returns the window without what it has cached of an attempt, which can be many times its size."""
        return replace(self, _current=_Current())

    def leaving(self, wake: AttemptInput, requests: int) -> HistoryToSummarise | None:
        """Returns the oldest dropped turns that no summary covers yet, for the first of `requests` summary requests.

        If that many requests cannot hold all such turns, the oldest are skipped. Turns that stay in the window are
        included while they fit, because the provider has that whole prefix cached from the previous request.
        """
        summary = self._summary(wake)
        room, start = self.room - tokens_of(summary), place_after(wake.history, _summarised(wake))
        split, spare = place_after(wake.history, self.dropped), room * requests
        gone: list[tuple[Sequence[Entry], list[Content]]] = []
        for turn in reversed(by_turn(wake.history[start:split])):
            if tokens_of(sent := self._sent(turn, wake)) > room:
                sent = squeezed(sent, room, 1, {})
            if (spare := spare - tokens_of(sent)) < 0 and gone:
                break
            if sent:
                gone.append((turn, sent))
        if not gone:
            return None
        history: list[Content] = []
        first, up_to = gone[-1][0][0].id, 0
        for entries, sent in reversed(gone):
            if (room := room - tokens_of(sent)) < 0 and history:
                return HistoryToSummarise([*summary, *history], first, up_to)
            history, up_to = history + sent, entries[-1].id
        for turn in by_turn(wake.history[split : _start_of_turn(wake)]):
            if (room := room - tokens_of(sent := self._sent(turn, wake))) < 0:
                break
            history += sent
        return HistoryToSummarise([*summary, *history], first, wake.history[split - 1].id)

    def halved(self, refused: Sequence[Content]) -> Self | None:
        """Returns a window half the size of a history that the provider found too long, or None at the minimum size."""
        size = min(self.room, tokens_of(refused))
        return type(self)(max(size // 2, LEAST_ROOM), self.dropped) if size > LEAST_ROOM else None

    def _summary(self, wake: AttemptInput) -> list[Content]:
        """Returns the stored summary as a prompt, if there is one.

        One that was written for a far larger window loses its middle. It is left out only if that would cut its
        delimiters too.
        """
        summary: list[Content] = [Prompt(text=wake.summary.text)] if wake.summary and wake.summary.text else []
        if tokens_of(summary) <= self.room // 2:
            return summary
        # Counted in characters, since a cut by tokens would keep less of the delimiters around denser text.
        text, kept = summary[0].text, self.room // 2
        while kept >= _DELIMITER_CHARS:
            if tokens_of(cut := [Prompt(text=f"{text[:kept]}\n[… left out …]\n{text[-kept:]}")]) <= self.room // 2:
                return list(cut)
            kept = kept * 3 // 4
        return []

    def _grown(self, wake: AttemptInput, entries: Sequence[Entry]) -> _Earlier:
        known = self._earlier
        if known.summary != wake.summary or entries[: len(known.entries)] != known.entries:
            known = _Earlier()
        added = [content for turn in by_turn(entries[len(known.entries) :]) for content in self._sent(turn, wake)]
        return _Earlier(entries, [*known.contents, *added], known.tokens + tokens_of(added), wake.summary)

    def _continued(self, given: list[Content]) -> _Current:
        known = self._current
        if given[: len(known.given)] != known.given:
            known = _Current()
        added = self._capped(given[len(known.given) :])
        measured = {**known.measured, **{content.text: MeasuredText(content.text) for content in added}}
        return _Current(given, [*known.contents, *added], known.tokens + tokens_of(added), measured)

    def _squeezed_once(self, wake: AttemptInput, current: _Current, room: int) -> _Squeeze:
        """Shortens an attempt that exceeds the window, with room to spare so that later steps keep the same prefix."""
        last, attempt, contents = self._squeeze, (wake.turn, wake.attempt), list(current.contents)
        if last and last.attempt == attempt and last.tokens + tokens_of(contents[last.count :]) <= room:
            return last
        fitted = squeezed(contents, room, KEPT_AFTER_A_DROP, current.measured)
        return _Squeeze(attempt, len(contents), fitted, tokens_of(fitted))

    def _sent(self, turn: Sequence[Entry], wake: AttemptInput) -> list[Content]:
        contents = _from_a_prompt([entry.content for entry in turn])
        if wake.summary and turn[-1].id < wake.summary.written_at:
            # Anthropic signs reasoning together with all that came before it, and refuses it once that has changed.
            contents = [it.model_copy(update={"native": None}) if it.kind == "response" else it for it in contents]
        return self._capped(contents)

    def _capped(self, contents: Sequence[Content]) -> list[Content]:
        cap = max(self.room // 4, LEAST_TEXT)
        return [with_text(it, shorten(it.text, cap)) if it.kind == "tool_result" else it for it in contents]


def _summarised(wake: AttemptInput) -> int:
    return wake.summary.up_to if wake.summary else 0


def _start_of_turn(wake: AttemptInput) -> int:
    place = len(wake.history)
    while place and wake.history[place - 1].turn == wake.turn:
        place -= 1
    return place


def _from_a_prompt(contents: Sequence[Content]) -> list[Content]:
    """Returns the contents from the first prompt on, so that no tool result is sent without its call."""
    # An empty prompt only marks where a held turn was resumed.
    sent = (it for it in contents if not (isinstance(it, Prompt) and it.resumes and not it.text))
    return list(dropwhile(lambda content: not isinstance(content, Prompt), sent))
