"""Splits text into the terms that the search index holds.

Both databases index these terms as they are, so they find the same messages. SQLite can take a message out of its index
only if it is given the same terms again. So the tables are those of Unicode 3.2, which no upgrade of Python changes,
and a change to this file needs a migration that rebuilds the index.
"""

import re
from collections.abc import Callable, Iterator
from functools import lru_cache
from itertools import islice
from unicodedata import normalize
from unicodedata import ucd_3_2_0 as unicode

# A term, and where it starts and ends in its text.
Term = tuple[str, int, int]

_TERM_CHARS = 40
_PARTS = 12
_FOLLOWERS = 4
_SIGNS = "-+*/\\%=<>!&|^~?:#$@"
# Terms hold signs in their full-width forms, which neither database treats as syntax.
_WIDE = {ord(sign): ord(sign) + 0xFEE0 for sign in _SIGNS}
_PLAIN = str.maketrans({"ø": "o", "ł": "l", "đ": "d", "ħ": "h", "\u0131": "i", "æ": "ae", "œ": "oe"})
# Accents, Hebrew and Arabic vowel points, soft hyphens, joiners, and what only styles an emoji.
_SILENT = re.compile(
    "[\u0300-\u036f\u0591-\u05bd\u05bf\u05c1\u05c2\u0640\u064b-\u065f\u0670\xad\u200c-\u200f\u2060\ufeff"
    "\u20e3\ufe00-\ufe0f\U0001f3fb-\U0001f3ff\U000e0000-\U000e01ef]"
)
# Thai, Lao, Tibetan, Burmese, Khmer, Korean, Japanese and Chinese, where spaces do not say what a word is.
_UNSPACED = re.compile("[\u0e00-\u109f\u1100-\u115f\u1780-\u17ff\u2e80-\ud7af\uf900-\ufaff\U00020000-\U0003ffff]")

# These match a text's shape, which has one character for each of the text's: `a` for a small letter, `A` for a capital,
# `0` for a digit, `m` for a mark on the one before, `s` for one that is a term by itself, `+`, `#` or `=` for a sign,
# a space for white space and `.` for the rest.
_WORD = re.compile(r"[aA0][aA0m]*(?:(?<=[aA])(?:\+\+|#)(?![aA0]))?|sm*")
_PART = re.compile(r"(?<=[a0m])A|(?<=A)A(?=m*a)|(?<=[aA])0|(?<=0)a")
_OPERATOR = re.compile(r"[+#=]+")
_HASH = re.compile(r"(?=.*\d)[0-9a-f]{12,}")


class _Table(dict[int, str]):
    """A `str.translate` table that computes its entries on demand, and caches the first 20,000."""

    def __init__(self, rule: Callable[[str], str]) -> None:
        self._rule = rule

    def __missing__(self, code: int) -> str:
        answer = self._rule(chr(code))
        if len(self) < 20_000:
            self[code] = answer
        return answer


def _bare(character: str) -> str:
    return _SILENT.sub("", unicode.normalize("NFKD", unicode.normalize("NFKD", character).casefold())).translate(_PLAIN)


def _shape_of(character: str) -> str:
    if not (bare := _bare(character)):
        return "m"
    first, category = bare[0], unicode.category(bare[0])
    if first.isspace():
        return " "
    if first in _SIGNS:
        return first if first in "+#" else "="
    # The second range has the vowels and endings of Korean syllables.
    if category[0] == "M" or "\u1160" <= first <= "\u11ff":
        return "m"
    if category[0] in "LN":
        return "s" if _UNSPACED.match(first) else "0" if category[0] == "N" else "A" if character.isupper() else "a"
    # Most emoji are newer than the tables.
    return "s" if not first.isascii() and (category[0] == "S" or category == "Cn") else "."


_BARE = _Table(_bare)
_SHAPES = _Table(_shape_of)
_FOLDS = _Table(lambda each: "".join(c for c in _bare(each) if _shape_of(c) not in " .").translate(_WIDE))


def fold(text: str) -> str:
    """Returns the text without letter case, accents, white space or punctuation."""
    folded = text.translate(_FOLDS)
    return folded if folded.isascii() else normalize("NFC", folded)


def plain(text: str) -> str:
    """Returns the text without letter case or accents, and with single spaces. Punctuation stays."""
    return " ".join((text.lower() if text.isascii() else normalize("NFC", text.translate(_BARE))).split())


def words(text: str) -> list[Term]:
    return _terms(_WORD, text, text.translate(_SHAPES))


def operators(text: str) -> list[Term]:
    return _terms(_OPERATOR, text, text.translate(_SHAPES))


def runs(text: str) -> Iterator[list[Term]]:
    """Yields the sequences of terms under which a text is indexed. A phrase must match within one of them.

    The first has every word. The others hold the parts of compound identifiers, and operators.
    """
    shape = text.translate(_SHAPES)
    whole = _terms(_WORD, text, shape)
    yield whole
    if _PART.search(shape):
        for index, (term, start, end) in enumerate(whole):
            if _PART.search(shape, start + 1, end) and not _HASH.fullmatch(term):
                after = whole[index + 1 : index + 1 + _FOLLOWERS]
                yield from _parts(text, shape, start, end, [each for each in after if " " not in shape[end : each[1]]])
    for operator in _terms(_OPERATOR, text, shape):
        yield [operator]


def _parts(text: str, shape: str, start: int, end: int, followers: list[Term]) -> Iterator[list[Term]]:
    """Yields the term sequences for the parts of a compound identifier.

    `getUserById.ts` gives `userbyid ts`, `byid ts` and `id ts`, as well as `get`, `user` and `by`.
    """
    cuts = [cut.start() for cut in islice(_PART.finditer(shape, start + 1, end), _PARTS)]
    for before, cut in zip([start, *cuts], cuts, strict=False):
        yield [_term(text, cut, end), *followers]
        yield [_term(text, before, cut)]


def _terms(pattern: re.Pattern[str], text: str, shape: str) -> list[Term]:
    return [_term(text, start, end) for start, end in map(re.Match.span, pattern.finditer(shape))]


def _term(text: str, start: int, end: int) -> Term:
    return _folded(text[start:end][: 4 * _TERM_CHARS]), start, end


@lru_cache(maxsize=4096)
def _folded(word: str) -> str:
    return fold(word)[:_TERM_CHARS]
