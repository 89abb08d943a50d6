"""Renders text that a reader must be able to trust, such as a command to approve, so that nothing in it is hidden.

Nothing is cut. A character that would be invisible, pass for a space or move its neighbours is shown as its code point.
The page's styles do the rest: they number lines, so that a wrapped one is not taken for two, and lay every character
out from left to right.
"""

import re
import unicodedata
from functools import lru_cache
from html import escape

from markupsafe import Markup

_UNUSUAL = re.compile(r"[^ -~\t\n]+")
_NOT_PRINTABLE_ASCII = re.compile(r"[^ -~]+")
# Letters, marks and symbols by their category, which fonts nevertheless draw as nothing.
_BLANK = re.compile(
    "[\u034f\u115f\u1160\u17b4\u17b5\u180b-\u180f\u2800\u3164\ufe00-\ufe0f\uffa0\ufffc\U0001d159\U000e0100-\U000e01ef]"
)
# More accents than this on one letter can be piled up to cover other text.
_MOST_MARKS = 2
_DIFF = {"+": "inserted", "-": "deleted", "@": "hunk"}


def revealed(text: str) -> Markup:
    return Markup(_UNUSUAL.sub(_unusual, escape(text)))


def one_row(text: str) -> Markup:
    """Renders a name like `revealed`, but also shows line breaks and tabs as code points."""
    return Markup(_NOT_PRINTABLE_ASCII.sub(_unusual, escape(text)))


# Cached, because a pending card is rendered again for each of its readers at each event in its channel.
@lru_cache(maxsize=16)
def lines(text: str, *, is_diff: bool = False) -> Markup:
    """Renders a text as one element per line, with unusual characters and trailing spaces made visible."""
    drawn = []
    for line in text.removesuffix("\n").split("\n"):
        words = line.rstrip(" \t")
        # After a backslash, a space that nobody sees changes what the shell does.
        tail = f'<span class="trailing">{line[len(words) :]}</span>' if words and words != line else line[len(words) :]
        colour = _DIFF.get(line[:1], "") if is_diff else ""
        drawn.append(f'<span class="line {colour}">{revealed(words)}{tail}\n</span>')
    return Markup("".join(drawn))


def _unusual(run: re.Match[str]) -> str:
    drawn, marks = [], 0
    for character in run[0]:
        family = unicodedata.category(character)[0]
        marks = marks + 1 if family == "M" else 0
        is_hidden = family in "CZ" or marks > _MOST_MARKS or _BLANK.match(character)
        drawn.append(f'<span class="unseen">U+{ord(character):04X}</span>' if is_hidden else character)
    # Mark the whole run, because many visible characters look just like an ASCII letter or sign.
    return f'<span class="foreign">{"".join(drawn)}</span>'
