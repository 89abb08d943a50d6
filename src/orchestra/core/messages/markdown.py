"""Builds the Markdown parser that is used both to find mentions and to render messages.

A few characters can ask for millions of table cells, or for a search from every bracket. Mentions are read inside a
transaction, where that would hold up every Stop. So a parse has a budget of steps, which unlike a timeout gives the
same result everywhere. Text over the budget is parsed in one linear pass that still recognises code, quotes and
escapes.
"""

import re
from itertools import groupby

from markdown_it import MarkdownIt
from markdown_it.rules_block import StateBlock
from markdown_it.rules_core import StateCore
from markdown_it.rules_inline import StateInline
from markdown_it.token import Token
from markdown_it.utils import EnvType

from orchestra.core import limits
from orchestra.core.messages import markdown_rules
from orchestra.core.messages.file_links import FileLink, file_link_rule

# The step budget, once for block parsing and once for inline parsing. A message of ordinary Markdown at the size limit
# uses a quarter of each.
_STEPS = 30_000
# The deepest nesting allowed. The library drops anything nested deeper than 100.
_DEPTH = 90
_LINEAR = MarkdownIt("zero").enable(["newline", "escape", "backticks"])
_LINEAR.inline.ruler.at("escape", markdown_rules.escape)
_OPENING = re.compile(r"\s*(?:(?:[-*+]|\d+[.)]) +)?(?:(?P<fence>`{3,}(?!.*`)|~{3,})|(?P<quote>>(?!=) ?))?")


class _TooIntricate(Exception):
    pass


def markdown_parser() -> MarkdownIt:
    # Without `text_join`, an escaped `\@` stays a token of its own. With `reference`, a line such as
    # `[todo]: @ada` would vanish from the page.
    parser = MarkdownIt("js-default", {"breaks": True}).disable(["text_join", "reference", "image"])
    markdown_rules.install_markdown_rules(parser)
    parser.inline.ruler.before("link", "file_link", file_link_rule)
    parser.core.ruler.at("block", _blocks)
    parser.core.ruler.at("inline", _inlines)
    # `alt` makes the parser call the rule at each line of a paragraph or a table too.
    parser.block.ruler.before("table", "budget", _block_step, {"alt": ["paragraph", "blockquote", "list"]})
    parser.inline.ruler.before("text", "budget", _inline_step)
    return parser


def file_links_in(*texts: str) -> list[FileLink]:
    """Returns the first links and images in these texts that name a file, one for each target."""
    found: dict[str, FileLink] = {}
    for text in texts:
        for block in _FOR_LINKS.parse(text) if "](" in text else ():
            for link in (token.meta["link"] for token in block.children or () if token.type == "file_open"):
                if link.target not in found or link.is_image:
                    found[link.target] = link
    return list(found.values())[: limits.FILE_LINKS]


def _blocks(state: StateCore) -> None:
    try:
        state.md.block.parse(state.src, state.md, {"steps": 0}, state.tokens)
    except _TooIntricate:
        state.tokens[:] = _plain_blocks(state.src)


def _inlines(state: StateCore) -> None:
    env = {"steps": 0}
    for token in state.tokens:
        if token.type == "inline":
            try:
                token.children = state.md.inline.parse(token.content, state.md, env, [])
            except _TooIntricate:
                token.children = _LINEAR.inline.parse(token.content, _LINEAR, {}, [])


def _block_step(state: StateBlock, _start: int, _end: int, _silent: bool) -> bool:
    return _step(state.env, state.level, len(state.tokens))


def _inline_step(state: StateInline, _silent: bool) -> bool:
    return _step(state.env, state.level, 0)


def _step(env: EnvType, depth: int, tokens: int) -> bool:
    """Counts one parser step, and raises `_TooIntricate` past the budget. Returns False, so the rule never matches."""
    env["steps"] += 1
    if env["steps"] + tokens > _STEPS or depth > _DEPTH:
        raise _TooIntricate
    return False


def _plain_blocks(text: str) -> list[Token]:
    tokens = []
    for kind, group in groupby(_kinds_of_lines(text), key=lambda line: line[0]):
        content = "\n".join(line for _, line in group)
        inline = Token("inline", "", 0, content=content, children=[])
        paragraph = [Token("paragraph_open", "p", 1), inline, Token("paragraph_close", "p", -1)]
        if kind == "code":
            tokens.append(Token("fence", "code", 0, content=content + "\n"))
        elif kind == "quote":
            tokens += [
                Token("blockquote_open", "blockquote", 1),
                *paragraph,
                Token("blockquote_close", "blockquote", -1),
            ]
        else:
            tokens += paragraph
    return tokens


def _kinds_of_lines(text: str) -> list[tuple[str, str]]:
    lines, fence = [], ""
    for line in text.rstrip("\n").split("\n"):
        opening = _OPENING.match(line)
        assert opening, "every part of the pattern is optional"
        if fence and line.strip().startswith(fence) and not line.strip().strip(fence[0]):
            fence = ""
        elif fence:
            lines.append(("code", line))
        elif not (fence := opening["fence"] or ""):
            lines.append(("quote", line[opening.end() :]) if opening["quote"] else ("prose", line))
    return lines


_FOR_LINKS = markdown_parser()
