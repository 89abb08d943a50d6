"""Shortens a turn that is too large for the context window by itself.

A long turn is shortened again every few steps. So each of its texts is measured once, and the work of shortening goes
by the size of the window, not by that of the turn.
"""

from collections.abc import Mapping, Sequence
from itertools import accumulate

from orchestra.core.text.sizes import MeasuredText, estimate_tokens
from orchestra.host.history import tokens_beside_text, tokens_of
from orchestra.protocol.history import Content, Prompt, Response, ToolResult

LEAST_TEXT = 64

# The texts that have been measured already.
Measured = Mapping[str, MeasuredText]


def squeezed(turn: list[Content], room: int, share: float, measured: Measured) -> list[Content]:
    """Fits a turn to `room`. Its older steps get `share` of the room that its prompts and its newest step leave."""
    turn = _with_fewer_images(turn, room * 3 // 4)
    steps = [place for place, content in enumerate(turn) if isinstance(content, Response)]
    split = steps[-1] if steps else len(turn)
    older, newest = turn[:split], turn[split:]
    needed = tokens_of([*(content for content in older if isinstance(content, Prompt)), *newest])
    for_older = room - tokens_of(newest) - int(max(room - needed, 0) * (1 - share))
    older = _without_oldest_steps(_shrunk(older, for_older, measured, ToolResult), for_older)
    return _shrunk(older + newest, room, measured, Prompt, ToolResult, Response)


def _with_fewer_images(turn: list[Content], room: int) -> list[Content]:
    """Keeps the newest images that fit in `room`, and marks the others as not to be shown."""
    kept: list[Content] = []
    for content in reversed(turn):
        if content.kind == "response" or not content.attachments:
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


def _shrunk(contents: list[Content], room: int, measured: Measured, *kinds: type[Content]) -> list[Content]:
    """Shortens the longest texts of the given kinds until the contents fit or the texts reach the minimum length."""
    texts: dict[int, MeasuredText] = {}
    for_texts = room
    for place, content in enumerate(contents):
        text = measured.get(content.text) or MeasuredText(content.text)
        for_texts -= tokens_beside_text(content)
        if type(content) in kinds:
            texts[place] = text
        else:
            for_texts -= text.tokens
    if sum(text.tokens for text in texts.values()) <= for_texts:
        return contents
    cap = max(room * 3 // 4, LEAST_TEXT)
    while cap > LEAST_TEXT and (for_texts < 0 or _exceed(list(texts.values()), cap, for_texts)):
        cap = max(cap * 3 // 4, LEAST_TEXT)
    return [with_text(it, texts[place].shortened(cap)) if place in texts else it for place, it in enumerate(contents)]


def _exceed(texts: Sequence[MeasuredText], cap: int, room: int) -> bool:
    """Returns whether texts that are shortened to `cap` exceed `room`. It stops at the first one that does not fit."""
    return any(total > room for total in accumulate(estimate_tokens(text.shortened(cap)) for text in texts))


def with_text(content: Content, text: str) -> Content:
    return content if text == content.text else content.model_copy(update={"text": text})
