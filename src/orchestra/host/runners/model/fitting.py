"""Fitting an agent's history to its model's context window."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import dropwhile
from typing import Self

from orchestra.core.sizes import shorten
from orchestra.host.history import by_turn, tokens_of
from orchestra.host.runners.interface import Wake
from orchestra.protocol.history import Content, Prompt, Response, ToolResult

REPLY_TOKENS = 32_000
LEAST_ROOM = 256
LEAST_TEXT = 64
# Providers cache a request's prefix, and dropping a turn changes all of it. So drop many, and then none for long.
KEPT_AFTER_A_DROP = 0.6


@dataclass(frozen=True)
class Window:
    """The tokens that history may take, and the id of the oldest entry that is still sent."""

    room: int
    start: int = 0

    @classmethod
    def of(cls, context_tokens: int, preamble_and_tools: int) -> Self:
        reply = min(context_tokens // 4, REPLY_TOKENS)
        return cls(max(context_tokens - reply - preamble_and_tools, LEAST_ROOM))

    def fit(self, wake: Wake, scratch: Sequence[Content]) -> tuple[Self, list[Content]]:
        """The history to send, and the window to use next. `scratch` is what the attempt has added so far."""
        turns = by_turn(wake.history)
        stored = turns.pop() if turns and turns[-1][0].turn == wake.turn else []
        opening = _from_a_prompt([entry.content for entry in stored]) or [Prompt(text=wake.prompt)]
        current = self._capped([*opening, *scratch])
        earlier = [
            (turn[0].id, self._capped(_from_a_prompt([entry.content for entry in turn])))
            for turn in turns
            if turn[0].id >= self.start
        ]
        sizes = [tokens_of(contents) for _, contents in earlier]
        total, dropped = sum(sizes) + tokens_of(current), 0
        if total > self.room:
            while dropped < len(earlier) and total > self.room * KEPT_AFTER_A_DROP:
                total -= sizes[dropped]
                dropped += 1
        if total > self.room:
            current = _squeezed(current, self.room)
        window = replace(self, start=earlier[dropped - 1][0] + 1) if dropped else self
        return window, [content for _, contents in earlier[dropped:] for content in contents] + current

    def halved(self, refused: Sequence[Content]) -> Self | None:
        """After the provider found that history too long. None if there is no less to send."""
        size = min(self.room, tokens_of(refused))
        return replace(self, room=max(size // 2, LEAST_ROOM)) if size > LEAST_ROOM else None

    def _capped(self, contents: Sequence[Content]) -> list[Content]:
        return _shortened(contents, max(self.room // 4, LEAST_TEXT), ToolResult)


def _from_a_prompt(contents: Sequence[Content]) -> list[Content]:
    """History that starts in the middle of a turn could open with a result whose call is gone."""
    return list(dropwhile(lambda content: not isinstance(content, Prompt), contents))


def _squeezed(turn: list[Content], room: int) -> list[Content]:
    """For a turn that is too large alone. Its prompts and its newest step are the last to give way."""
    turn = _with_fewer_images(turn, room * 3 // 4)
    steps = [place for place, content in enumerate(turn) if isinstance(content, Response)]
    split = steps[-1] if steps else len(turn)
    older, newest = turn[:split], turn[split:]
    older = _shrunk(older, room - tokens_of(newest), ToolResult)
    older = _without_oldest_steps(older, room - tokens_of(newest))
    return _shrunk(older + newest, room, Prompt, ToolResult, Response)


def _with_fewer_images(turn: list[Content], room: int) -> list[Content]:
    """The newest that fit are still shown."""
    kept: list[Content] = []
    for content in reversed(turn):
        if not isinstance(content, Prompt):
            kept.append(content)
            continue
        files = []
        for file in reversed(content.attachments):
            room -= file.image_tokens
            files.append(file if room >= 0 else file.model_copy(update={"image_tokens": 0}))
        kept.append(content.model_copy(update={"attachments": files[::-1]}))
    return kept[::-1]


def _without_oldest_steps(contents: list[Content], room: int) -> list[Content]:
    excess, dropped, dropping = tokens_of(contents) - room, 0, False
    if excess > 0:
        excess += tokens_of([_left_out(len(contents))])
    kept: list[Content] = []
    for content in contents:
        if isinstance(content, Response):
            dropping = excess > 0
            dropped += dropping
        if dropping and not isinstance(content, Prompt):
            excess -= tokens_of([content])
        else:
            kept.append(content)
    if dropped:
        kept.insert(1, _left_out(dropped))
    return kept


def _left_out(steps: int) -> Prompt:
    return Prompt(text=f"[Your first {steps} tool steps in this turn are done, and left out for room.]")


def _shrunk(contents: list[Content], room: int, *kinds: type[Content]) -> list[Content]:
    """Shortens the longest texts of those kinds until all fits, or they are as short as is any use."""
    fitted, cap = contents, room
    while tokens_of(fitted) > room:
        cap = max(cap * 3 // 4, LEAST_TEXT)
        fitted = _shortened(contents, cap, *kinds)
        if cap == LEAST_TEXT:
            break
    return fitted


def _shortened(contents: Sequence[Content], tokens: int, *kinds: type[Content]) -> list[Content]:
    return [
        content.model_copy(update={"text": text})
        if isinstance(content, kinds) and (text := shorten(content.text, tokens)) is not content.text
        else content
        for content in contents
    ]
