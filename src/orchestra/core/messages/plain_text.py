"""Turns the start of a message into one line of plain text."""

from collections.abc import Sequence
from functools import lru_cache

from orchestra.core.messages.markdown import markdown_parser
from orchestra.core.messages.mentions import names_in, scan
from orchestra.core.text.sizes import one_line

_PARSER = markdown_parser()
# Enough for a line, even with long links in it.
_PARSED_CHARS = 1_000
# A page of threads has two lines for each, and parsing them all would take longer than all its queries.
_KEPT_LINES = 2_000


def first_words(markdown: str) -> str:
    """Returns the beginning of a text as one line, without its Markdown."""
    return _plain_line(markdown[:_PARSED_CHARS])


def with_you_named(line: str, text: str, notified: Sequence[str]) -> str:
    """Replaces the first `@you` in a line from an agent's text with the people whom it reached.

    Away from the talk that it answers, each reader would take `@you` to mean them.
    """
    if not (span := next(((start, end) for name, start, end in scan(line) if name == "you"), None)):
        return line
    named = names_in(text[:_PARSED_CHARS])
    if "you" not in named or not (meant := [each for each in notified if each not in named] or notified):
        return line
    return line[: span[0]] + " ".join(f"@{each}" for each in meant) + line[span[1] :]


@lru_cache(_KEPT_LINES)
def _plain_line(start: str) -> str:
    blocks = [
        "".join(" " if piece.tag == "br" else piece.content for piece in block.children or [block])
        for block in _PARSER.parse(start)
    ]
    return one_line(" ".join(blocks))
