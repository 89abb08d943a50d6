"""The one Markdown parser, which both routes mentions and draws the page.

A few characters can ask for millions of table cells, or for a search from every bracket. Mentions are read inside a
transaction, where that would hold up every Stop. So a parse has a budget of steps, and a text that spends it is
plain text. Steps, unlike time, give the same answer to everyone who asks.
"""

from markdown_it import MarkdownIt
from markdown_it.rules_block import StateBlock
from markdown_it.rules_inline import StateInline
from markdown_it.token import Token
from markdown_it.utils import EnvType

# A longest message of ordinary Markdown takes about a quarter of this.
_STEPS = 40_000
# At 100 the library drops whatever lies deeper.
_DEPTH = 90


class _TooIntricate(Exception):
    pass


class _Bounded(MarkdownIt):
    def parse(self, src: str, env: EnvType | None = None) -> list[Token]:
        try:
            return super().parse(src, {"steps": 0, "blocks": 0})
        except _TooIntricate:
            lines = [(Token("softbreak", "br", 0), Token("text", "", 0, content=line)) for line in src.splitlines()]
            inline = Token("inline", "", 0, content=src, children=[token for line in lines for token in line][1:])
            return [Token("paragraph_open", "p", 1), inline, Token("paragraph_close", "p", -1)]


def markdown_parser() -> MarkdownIt:
    # Without `text_join`, an escaped `\@` stays a token of its own. With `reference`, a line such as
    # `[todo]: @ada` would vanish from the page.
    parser = _Bounded("js-default", {"breaks": True}).disable(["text_join", "reference", "image"])
    # `alt` has it asked at each line of a paragraph or a table too.
    parser.block.ruler.before("table", "budget", _block_step, {"alt": ["paragraph", "blockquote", "list"]})
    parser.inline.ruler.before("text", "budget", _inline_step)
    return parser


def _block_step(state: StateBlock, _start: int, _end: int, _silent: bool) -> bool:
    state.env["blocks"] = len(state.tokens)
    return _step(state.env, state.level)


def _inline_step(state: StateInline, _silent: bool) -> bool:
    return _step(state.env, state.level)


def _step(env: EnvType, depth: int) -> bool:
    """A rule that never matches."""
    env["steps"] += 1
    if env["steps"] + env["blocks"] > _STEPS or depth > _DEPTH:
        raise _TooIntricate
    return False
