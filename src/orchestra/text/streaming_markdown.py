"""Renders a reply while it is written, doing as little as it can for each new piece of text.

Blocks that no further text can change are rendered only once. Plain words at the end of the last block need no parser.
"""

import re
from dataclasses import dataclass, replace

from orchestra.core.messages.markdown import markdown_parser
from orchestra.core.messages.markdown_rules import LONE_MATH_OPENER
from orchestra.text.markdown import LONGEST_LINKED, render_markdown

_BLOCKS = markdown_parser().disable("inline")
_LINE_BREAK = re.compile(r"\r\n?|\n")
# Matches a character after a blank line that cannot turn out to continue a list or a block of indented code.
_FRESH_START = re.compile(r"(?<=\n\n)[^\s\d*+-]")
# Characters that are the same in HTML, and that neither begin nor complete any markup, link or mention.
_PLAIN = re.compile(r"""(?:[ A-Za-z0-9,.;:!?'"-]|[^\x00-\xa0\s\ud800-\udfff＠])*+""")
# No rule looks ahead past a space, and a letter settles what kind of block its line is.
_WORD_START = re.compile(r"(?<![^ \n])[^\W\d_]")
_CLOSING_TAG = re.compile(r"</(?:p|li|ul|ol|blockquote|h[1-6])>\n")


@dataclass(frozen=True)
class RenderedDraft:
    text: str = ""
    mentionable: frozenset[str] = frozenset()
    # The HTML, in pieces of whole top-level elements. Only the last piece can change as the text grows.
    blocks: tuple[str, ...] = ("",)
    # The offset in the text at which the last piece starts.
    settled: int = 0
    # The tags that close the last piece, if plain words may be inserted before them.
    closing: str = ""

    def is_of(self, text: str, mentionable: frozenset[str]) -> bool:
        return (self.text, self.mentionable) == (text, mentionable)


def append_words(draft: RenderedDraft, text: str, mentionable: frozenset[str]) -> RenderedDraft | None:
    """Returns the rendering of `text` if it only adds plain words to the draft's, or else None. It parses nothing."""
    if mentionable != draft.mentionable or not text.startswith(draft.text):
        return None
    if not (draft.closing and _PLAIN.fullmatch(text, len(draft.text))):
        return None
    # A paragraph loses its automatic links when it grows too long.
    if len(text) - draft.settled > LONGEST_LINKED and "<a " in draft.blocks[-1]:
        return None
    words = text[len(draft.text.rstrip(" ")) :].rstrip(" ")
    last = draft.blocks[-1].removesuffix(draft.closing) + words + draft.closing
    return replace(draft, text=text, blocks=(*draft.blocks[:-1], last))


def render_draft(draft: RenderedDraft, text: str, mentionable: frozenset[str]) -> RenderedDraft:
    """Renders `text`, and reuses the settled blocks of an earlier draft if it still starts with them."""
    if mentionable != draft.mentionable or not text.startswith(draft.text):
        draft = RenderedDraft()
    blocks, rest = draft.blocks[:-1], text[draft.settled :]
    if cut := _last_fresh_block(rest):
        blocks, rest = (*blocks, render_markdown(rest[:cut], mentionable)), rest[cut:]
    html = render_markdown(rest, mentionable)
    return RenderedDraft(text, mentionable, (*blocks, html), len(text) - len(rest), _closing_tags(rest, html))


def _closing_tags(text: str, html: str) -> str:
    """Returns the tags that end the HTML if the text ends with plain words that stand right before them, or else ""."""
    plain = _PLAIN.match(text[::-1])
    assert plain, "the pattern matches an empty string"
    if not (word := _WORD_START.search(text, len(text) - plain.end())):
        return ""
    end = len(html)
    while _CLOSING_TAG.fullmatch(html, start := html.rfind("<", 0, end), end):
        end = start
    return html[end:] if html.endswith(text[word.start() :].rstrip(" "), 0, end) else ""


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
