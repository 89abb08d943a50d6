"""Builds the regular expressions and keywords with which agents' searches match text in any script."""

import re
from itertools import pairwise

import regex  # type: ignore[import-untyped]

from orchestra.core.search.terms import plain

_PATTERN_PART = re.compile(
    r"""
      \\Q (?P<quoted> .*? ) (?: \\E | \Z )
    | \\k< (?P<group> \w+ ) >
    | \\[pPNx] \{ [^}]* \} | \\.
    | \[ \^? \]? (?: \[:\^?\w+:\] | \\. | [^]\\] )*+ \]
    | \{ (?: \d+ ,? \d* | ,\d+ ) \} | \{
    """,
    re.VERBOSE | re.DOTALL,
)
_CODE_POINT = re.compile(r"\\x\{([0-9a-fA-F]{1,6})\}|\\.", re.DOTALL)
# `\<` and `\>` are the ends of a word to grep, and plain brackets to Perl. Both are found.
# Unescaped, the `regex` library would read the braces in `print(f"{e}")` as a request for fuzzy matching.
_RESPELLED = {r"\<": r"(?:<|\m)", r"\>": r"(?:>|\M)", "{": r"\{"}

_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\u30fc\p{Hangul}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibetan}"
_QUERY_PART = regex.compile(rf"(?P<unspaced>[{_UNSPACED}]+)|[^\W{_UNSPACED}]{{2,}}")


def translate_pattern(pattern: str) -> str:
    """Rewrites a pattern for the `regex` library, where it differs from Perl, RE2 or `grep -E`."""

    def respell(part: re.Match[str]) -> str:
        if part["quoted"] is not None:
            return re.escape(part["quoted"])
        if part["group"]:
            return f"(?P={part['group']})"
        return _RESPELLED.get(part[0]) or _CODE_POINT.sub(lambda x: rf"\U{x[1]:0>8}" if x[1] else x[0], part[0])

    return _PATTERN_PART.sub(respell, pattern)


def in_any_case(text: str) -> str:
    """Returns a pattern for the text in any letter case, which Python and PostgreSQL read alike."""

    def either(character: str) -> str:
        cases = {each for each in (character, character.lower(), character.upper()) if len(each) == 1}
        return f"[{''.join(sorted(cases))}]" if len(cases) > 1 else re.escape(character)

    return "".join(map(either, text))


def keywords(query: str) -> set[str]:
    """Returns the pieces of a query to look for in `plain` text. The more of them a text holds, the better it fits.

    They are what stands between spaces, the words within that, and in a script without spaces each two neighbouring
    characters, since most of its words are about that long.
    """
    query = plain(query)
    found = set(query.split())
    for part in _QUERY_PART.finditer(query):
        found.add(part[0])
        found.update(map("".join, pairwise(regex.findall(r"\X", part["unspaced"] or ""))))
    return found
