"""Turns the start of a message into one line of plain text."""

import re

from orchestra.core.messages.markdown import markdown_parser
from orchestra.core.text.sizes import one_line

_PARSER = markdown_parser()
# Enough for a line, even with long links in it.
_PARSED_CHARS = 1_000
# One line that starts with a letter or a mention, and has no character that Markdown gives a meaning to.
_PLAIN = re.compile(r"(?:[^\W\d_]|@)[^\\`*_~<\[&|\x00-\x1f]*")


def first_words(markdown: str) -> str:
    """Returns the beginning of a text as one line, without its Markdown."""
    start = markdown[:_PARSED_CHARS]
    if _PLAIN.fullmatch(start):
        return one_line(start)
    blocks = [
        "".join(" " if piece.tag == "br" else piece.content for piece in block.children or [block])
        for block in _PARSER.parse(start)
    ]
    return one_line(" ".join(blocks))
