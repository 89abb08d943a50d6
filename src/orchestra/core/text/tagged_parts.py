"""Splits a prompt or a tool's result at the outermost tags that `text/envelopes.py` has put in it."""

import re
from bisect import bisect_left
from collections import defaultdict
from dataclasses import dataclass
from enum import IntEnum

# The headings above the messages of a prompt that are not addressed to the agent.
SAID_BEFORE = "Said in the channel since your last turn:"
SAID_AFTER = "Said in the channel after that:"
SAID_BEFORE_THREAD = "Said in the channel before this thread. It is background, and asks nothing of you:"

_TAG = r"message(?:-[0-9a-f]{8})?|automated-[0-9a-f]{8}"
_OPENING = re.compile(rf"^<({_TAG})(?: [^\n<>]{{1,1000}})?>\n(?:Written by [^\n]{{1,300}}\n\n(?!</))?", re.MULTILINE)
_CLOSING = re.compile(rf"\n</({_TAG})>")


class Rank(IntEnum):
    """How much a part matters when there is no room for all. The lowest matters most."""

    # Messages to the agent, and text outside any tag.
    SAID = 0
    AUTOMATED = 1
    BACKLOG = 2


@dataclass(frozen=True)
class Part:
    start: int
    # What its tags enclose. For text outside any tag, that is all of it.
    body_start: int
    body_end: int
    end: int
    rank: Rank

    @property
    def is_tagged(self) -> bool:
        return self.start < self.body_start


def tagged_parts(text: str) -> list[Part]:
    """Returns parts that cover the whole text, in order. Whitespace between two tags belongs to the first."""
    closings: dict[str, list[int]] = defaultdict(list)
    for closing in _CLOSING.finditer(text):
        closings[closing[1]].append(closing.start())
    parts: list[Part] = []
    place, is_backlog = 0, False
    for opening in _OPENING.finditer(text) if closings else ():
        tag, start = opening[1], opening.start()
        if start < place or (index := bisect_left(closings[tag], opening.end())) == len(closings[tag]):
            continue
        if place < start:
            parts.append(Part(place, place, start, start, Rank.SAID))
            is_backlog = text[place:start].rstrip().endswith((SAID_BEFORE, SAID_AFTER, SAID_BEFORE_THREAD))
        body_end = closings[tag][index]
        place = body_end + len(f"\n</{tag}>")
        place += 2 if text.startswith("\n\n", place) else text.startswith("\n", place)
        rank = Rank.BACKLOG if is_backlog else Rank.AUTOMATED if tag.startswith("automated") else Rank.SAID
        parts.append(Part(start, opening.end(), body_end, place, rank))
    return [*parts, Part(place, place, len(text), len(text), Rank.SAID)] if place < len(text) else parts
