"""Renders a reply while it is written. Blocks that no further text can change are rendered only once."""

import re
import time

from orchestra.core.messages.markdown import markdown_parser
from orchestra.core.messages.markdown_rules import LONE_MATH_OPENER
from orchestra.text.markdown import render_markdown

_BLOCKS = markdown_parser().disable("inline")
_LINE_BREAK = re.compile(r"\r\n?|\n")
# Matches a character after a blank line that cannot turn out to continue a list or a block of indented code.
_FRESH_START = re.compile(r"(?<=\n\n)[^\s\d*+-]")


class StreamingMarkdown:
    def __init__(self) -> None:
        # The CPU time that the last call of `render` took.
        self.took_s = 0.0
        self._mentionable: frozenset[str] = frozenset()
        self._settled = self._settled_html = ""

    def render(self, text: str, mentionable: frozenset[str]) -> str:
        began = time.thread_time()
        if not text.startswith(self._settled) or mentionable != self._mentionable:
            self._mentionable, self._settled, self._settled_html = mentionable, "", ""
        rest = text[len(self._settled) :]
        if cut := _last_fresh_block(rest):
            self._settled += rest[:cut]
            self._settled_html += render_markdown(rest[:cut], mentionable)
        html = self._settled_html + render_markdown(rest[cut:], mentionable)
        self.took_s = time.thread_time() - began
        return html


def _last_fresh_block(text: str) -> int:
    """Returns the offset of the last block that is independent of the text before it, or 0 if there is none.

    This needs the parser, because only it knows whether a blank line is inside a code fence.
    """
    if not _FRESH_START.search(text):
        return 0
    lines = [0, *(found.end() for found in _LINE_BREAK.finditer(text))]
    starts = []
    for token in _BLOCKS.parse(text):
        if token.level == 0 and token.map:
            starts.append(lines[token.map[0]])
        # A math block that has not been closed may still absorb the blocks after it.
        if token.type == "inline" and not token.meta.get("is_math") and LONE_MATH_OPENER.search(token.content):
            break
    return max((start for start in starts if _FRESH_START.match(text, start)), default=0)
