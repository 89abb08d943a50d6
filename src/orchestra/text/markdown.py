"""Renders Markdown as HTML that is safe to put in a page.

It uses the same parser and scan as the routing of mentions, so a name is highlighted exactly where it counts as one.
"""

import re
import time
from collections.abc import Collection, Iterator, Mapping, Sequence
from html import escape

import nh3
from markdown_it import MarkdownIt
from markdown_it.renderer import RendererHTML
from markdown_it.rules_core import StateCore, linkify
from markdown_it.token import Token
from markdown_it.utils import EnvType, OptionsDict
from pygments.lexers import get_lexer_by_name
from pygments.token import Comment, Generic, Keyword, Name, Number, String

from orchestra.core.messages.file_links import FileLink
from orchestra.core.messages.markdown import markdown_parser
from orchestra.core.messages.mentions import resolve, scan, spelling

# A regular expression holds the GIL while it runs, on any thread, and those of the lexers and the link finder are slow
# on crafted text. So they get only short inputs, and a time budget for each text.
_LONGEST_COLOURED = 12_000
_LONGEST_COLOURED_LINE = 400
LONGEST_LINKED = 3_000
_EXTRAS_S = 0.25

_LANGUAGES = frozenset(
    "bash c cpp csharp css diff docker dockerfile go html ini java javascript js json jsx kotlin php py python "  # noqa: SIM905
    "ruby rust sh shell sql swift toml ts tsx typescript xml yaml yml".split()
)
_COLOURS = {
    Comment: "comment",
    Keyword: "keyword",
    String: "string",
    Number: "number",
    Name.Function: "name",
    Name.Class: "name",
    Name.Tag: "name",
    Name.Builtin: "number",
    Generic.Inserted: "inserted",
    Generic.Deleted: "deleted",
}
_LANGUAGE_NAME = re.compile(r"[\w+#.-]*")
# Every bare URL has one of these. The link finder's own test takes longer than the whole parse.
_SCHEME = re.compile(r"//|mailto:", re.IGNORECASE)
_BOXES = {"[ ] ": "☐", "[x] ": "☑"}
_CLEANER = nh3.Cleaner(
    tags={"p", "br", "hr", "a", "em", "strong", "s", "code", "pre", "span", "blockquote", "ul", "ol", "li"}
    | {"h1", "h2", "h3", "h4", "h5", "h6", "table", "thead", "tbody", "tr", "th", "td"},
    attributes={"*": set(), "a": {"href", "title", "target"}, "ol": {"start"}, "li": {"value"}}
    | {"th": {"align"}, "td": {"align"}},
    allowed_classes={"span": {"mention", *_COLOURS.values()}},
    url_schemes={"http", "https", "mailto"},
    link_rel="noopener noreferrer nofollow",
)


def render_markdown(text: str, mentionable: Collection[str], files: Mapping[str, str] | None = None) -> str:
    """Renders a text. `files` has the address of the attachment for each link's target that has one."""
    tokens = _PARSER.parse(text)
    env = {"deadline": time.thread_time() + _EXTRAS_S}
    _keep_numbers(tokens)
    quotes = 0
    for place, token in enumerate(tokens):
        if token.tag == "blockquote":
            quotes += token.nesting
        elif style := token.attrs.pop("style", None):
            # The page's Content Security Policy allows no inline style.
            token.attrs["align"] = str(style).removeprefix("text-align:")
        elif token.children:
            if not quotes:
                token.children = list(_with_mentions(token.children, mentionable))
            token.children = _with_files(token.children, files or {})
            if tokens[place - 2].type == "list_item_open":
                _tick(token.children[0])
            may_link = len(token.content) <= LONGEST_LINKED and _SCHEME.search(token.content)
            if may_link and time.thread_time() < env["deadline"]:
                linkify(StateCore("", _LINKER, env, [token]))
    return _CLEANER.clean(_PARSER.renderer.render(tokens, _PARSER.options, env))


def render_code(code: str, language: str) -> str:
    """Renders a text as Markdown renders a block of code."""
    return _code_block(code, language, time.thread_time() + _EXTRAS_S)


def _keep_numbers(tokens: list[Token]) -> None:
    """Keeps the typed numbers of an ordered list that skips or counts down. A list that repeats a number counts up."""
    previous: dict[int, int] = {}
    for token in tokens:
        if token.type == "ordered_list_open":
            previous.pop(token.level + 1, None)
        elif token.type == "list_item_open" and token.info:
            number = int(token.info)
            if number - previous.get(token.level, number) not in (0, 1):
                token.attrs["value"] = number
            previous[token.level] = number


def _tick(first: Token) -> None:
    """Replaces the `[ ]` or `[x]` at the start of a task list's item with a checkbox character."""
    if first.type == "text" and (box := _BOXES.get(first.content[:4].lower())):
        first.content = box + first.content[3:]


def _with_mentions(tokens: list[Token], mentionable: Collection[str]) -> Iterator[Token]:
    spellings = [spelling(token) for token in tokens]
    prose = "".join(spellings)
    found = ((start, resolve(name, mentionable)) for name, start, _ in scan(prose))
    spans = [(start, start + 1 + len(handle)) for start, handle in found if handle in mentionable][::-1]
    # A handle with an escape in it, such as `@a\_b`, lies across several tokens.
    done = offset = 0
    for token, spelled in zip(tokens, spellings, strict=True):
        begin, offset = offset, offset + len(spelled)
        while spans and spans[-1][0] < offset:
            start, end = spans.pop()
            yield Token("text", "", 0, content=prose[max(begin, done) : start])
            yield Token("mention", "", 0, content=prose[start:end])
            done = end
        yield Token("text", "", 0, content=prose[done:offset]) if done > begin else token


def _with_files(tokens: list[Token], files: Mapping[str, str]) -> list[Token]:
    """Makes a link of each link to an attached file. Any other file is shown by its path, and leads nowhere."""
    opened: list[tuple[FileLink, int]] = []
    done: list[Token] = []
    links = 0
    for token in tokens:
        links += token.nesting if token.type in ("link_open", "link_close") else 0
        if token.type == "file_open":
            opened.append((token.meta["link"], len(done)))
        elif token.type == "file_close":
            link, start = opened.pop()
            if not (opened or links):
                done[start:] = _file(link, done[start:], files.get(link.target))
            elif not done[start:]:
                done.append(Token("text", "", 0, content=link.location))
        else:
            done.append(token)
    return done


def _file(link: FileLink, label: list[Token], address: str | None) -> list[Token]:
    path, words = link.location.removeprefix("/workspace/"), "".join(token.content for token in label).strip()
    if address:
        shown = label if words else [Token("text", "", 0, content=path.rpartition("/")[2])]
        return [Token("link_open", "a", 1, attrs={"href": address}), *shown, Token("link_close", "a", -1)]
    code = Token("code_inline", "code", 0, content=path)
    if words in link.location and all(token.type != "mention" for token in label):
        return [code]
    return [*label, Token("text", "", 0, content=" ("), code, Token("text", "", 0, content=")")]


def _mention(_: RendererHTML, tokens: Sequence[Token], index: int, options: OptionsDict, env: EnvType) -> str:
    return f'<span class="mention">{escape(tokens[index].content)}</span>'


def _link_open(renderer: RendererHTML, tokens: Sequence[Token], index: int, options: OptionsDict, env: EnvType) -> str:
    if not str(tokens[index].attrs["href"]).startswith("/channels/"):
        tokens[index].attrs["target"] = "_blank"
    return renderer.renderToken(tokens, index, options, env)


def _fence(_: RendererHTML, tokens: Sequence[Token], index: int, options: OptionsDict, env: EnvType) -> str:
    code, language = tokens[index].content, next(iter(tokens[index].info.lower().split()), "")
    if not _LANGUAGE_NAME.fullmatch(first_line := tokens[index].info.strip()):
        # Someone began their code, or named its file, right after the backticks.
        code = f"{first_line}\n{code}"
    return _code_block(code, language, env["deadline"])


def _code_block(code: str, language: str, deadline: float) -> str:
    is_short = len(code) <= _LONGEST_COLOURED and max(map(len, code.split("\n"))) <= _LONGEST_COLOURED_LINE
    coloured = _coloured(code, language, deadline) if is_short and language in _LANGUAGES else None
    return f"<pre><code>{coloured or escape(code)}</code></pre>\n"


def _coloured(code: str, language: str, deadline: float) -> str | None:
    parts = []
    for kind, text in get_lexer_by_name(language, stripnl=False, startinline=True).get_tokens(code):
        if time.thread_time() > deadline:
            return None
        colour = next((_COLOURS[family] for family in kind.split() if family in _COLOURS), None)
        parts.append(f'<span class="{colour}">{escape(text)}</span>' if colour else escape(text))
    return "".join(parts)


def _parser() -> MarkdownIt:
    parser = markdown_parser()
    parser.add_render_rule("text_special", RendererHTML.text)
    parser.add_render_rule("mention", _mention)
    parser.add_render_rule("link_open", _link_open)
    parser.add_render_rule("fence", _fence)
    return parser


def _linker() -> MarkdownIt:
    """Builds the parser that turns bare URLs into links.

    It runs only after the main parse, so that a URL cannot change what counts as prose.
    """
    linker = MarkdownIt("js-default", {"linkify": True})
    assert linker.linkify, "linkify-it-py is a dependency"
    # Otherwise `setup.py` and `README.md` would be links.
    linker.linkify.set({"fuzzy_link": False, "fuzzy_email": False})
    return linker


_PARSER, _LINKER = _parser(), _linker()
