"""Finds the handles that a text mentions.

The Markdown parser that renders messages also decides what is prose, so whatever looks like code or a quote mentions
nobody. Within prose, one linear scan skips URLs and e-mail addresses.
"""

import re
import unicodedata
from collections.abc import Collection, Iterator

from markdown_it.token import Token

from orchestra.core.messages.markdown import markdown_parser

_PARSER = markdown_parser()
_FULL_WIDTH = {code: code - 0xFEE0 for code in (0xFF20, 0xFF3F, 0xFF0D, *range(0xFF10, 0xFF1A))} | {
    code: code - 0xFEE0 for code in (*range(0xFF21, 0xFF3B), *range(0xFF41, 0xFF5B))
}
_SCAN = re.compile(
    r"""
      (?: :// | \bwww\. | \bmailto:
        | (?: \.[a-z]{2,24} | \blocalhost | \.\d{1,3}\.\d{1,3} | [a-z\]]:\d{2,5} ) (?::\d{1,5})? / )
      (?: [^\s<>"()\u3000-\u303f\uff01-\uff1f] | \( [^\s<>"()]* \)? )*+
    | @ (?P<name> [a-z][a-z0-9_-]* ) (?= (?P<domain> \.[a-z0-9] )? )
    """,
    re.VERBOSE | re.IGNORECASE,
)
# Text with none of these is prose from end to end, and needs no parser.
_MARKUP = re.compile(r"[`~<>\\*_\[&|\t]| {4}")


def may_mention(text: str) -> bool:
    return "@" in text or "＠" in text


def names_in(text: str) -> list[str]:
    """Returns the distinct names that follow an `@` in a text's prose, in lower case and in order."""
    if not may_mention(text):
        return []
    return list(dict.fromkeys(name for prose in _prose(text) for name, _, _ in scan(prose)))


def scan(prose: str) -> Iterator[tuple[str, int, int]]:
    """Yields the name, start and end of each mention in plain prose."""
    prose = prose.translate(_FULL_WIDTH)
    last_end = -1
    for match in _SCAN.finditer(prose):
        if not (name := match["name"]):
            continue
        start, end = match.span()
        before = prose[start - 1] if start else " "
        is_address = match["domain"] and (before.isalnum() or before in "._%+-")
        inside_a_word = (_is_latin(before) and start != last_end) or _is_latin(prose[end : end + 1])
        if not is_address and not inside_a_word:
            last_end = end
            yield name.lower(), start, end


def resolve(name: str, known: Collection[str]) -> str:
    """Returns the handle that a mentioned name means.

    Trailing dashes and underscores count as punctuation, unless a known handle includes them.
    """
    readings = (name, name.rstrip("-_"), name.partition("--")[0].rstrip("-_"))
    return next((reading for reading in readings if reading in known), readings[-1])


def _is_latin(character: str) -> bool:
    """Whether a character is a Latin letter or an ASCII digit.

    Other scripts may be written without spaces, so their letters end a word as punctuation does.
    """
    if character.isascii():
        return character.isalnum()
    return unicodedata.name(character, "").startswith("LATIN")


def _prose(text: str) -> Iterator[str]:
    if not _MARKUP.search(text):
        yield text
        return
    quotes = 0
    for token in _PARSER.parse(text):
        if token.tag == "blockquote":
            quotes += token.nesting
        elif token.children and not quotes:
            yield "".join(map(spelling, token.children))


def spelling(token: Token) -> str:
    if token.type == "text":
        return token.content
    if token.type == "text_special":
        # An escaped `@` starts no mention, whether or not its backslash is shown.
        return "\\" if token.content.endswith(("@", "＠")) else token.content
    # Emphasis separates two words, but does not end a URL that contains it.
    return "*" if token.tag in ("em", "strong", "s") else " "
