"""Parses a search query, and highlights its matches in a text. No input is a syntax error."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import groupby

from orchestra.core.search.terms import Term, fold, operators, runs, words

_QUOTE = '"“”„«»「」『』\uff02'
_PIECE = re.compile(f"[{_QUOTE}]([^{_QUOTE}]*)[{_QUOTE}]|([^\\s\0{_QUOTE}]+)")
_SHORTEST_PREFIX = 3
# Words that are never matched as a prefix. Nobody who types "the" or "and" wants "theory" or "android".
_WHOLE = frozenset({"the", "and", "for", "you", "not", "are", "but", "can", "was", "has", "that", "this", "with"})
_SNIPPET_CHARS = 240
_LEAD_CHARS = 60
_STRETCH_CHARS = 2_000
_SPACE = re.compile(r"[\s\x00-\x1f\x7f-\x9f]+")


@dataclass(frozen=True)
class Phrase:
    """A sequence of terms that must occur next to each other."""

    terms: tuple[str, ...]
    # Whether the last term is matched as a prefix.
    is_open: bool


# A message is found if it holds one phrase of each group.
Query = tuple[tuple[Phrase, ...], ...]
# A text in segments, each with whether it is highlighted.
Marked = list[tuple[str, bool]]


def parse(typed: str) -> Query:
    """Parses a search query, in which only quotes and `OR` are syntax.

    `NOT` and a leading `-` are ordinary text, as in `IS NOT NULL` and `rm -rf`.
    """
    pieces = _PIECE.findall(typed)
    has_words = bool(words(typed))
    groups: list[list[Phrase]] = []
    joins = False
    for index, (quoted, bare) in enumerate(pieces):
        if bare in ("OR", "AND") and groups and index + 1 < len(pieces):
            joins = bare == "OR"
        elif phrase := _phrase(quoted or bare, is_quoted=not bare, among_words=has_words):
            groups.append([*groups.pop(), phrase] if joins else [phrase])
            joins = False
    return tuple(dict.fromkeys(tuple(dict.fromkeys(group)) for group in groups))


def _phrase(piece: str, *, is_quoted: bool, among_words: bool) -> Phrase | None:
    if terms := tuple(term for term, _, _ in words(piece)):
        may_go_on = len(terms[-1]) >= _SHORTEST_PREFIX and terms[-1] not in _WHOLE
        return Phrase(terms, not is_quoted and (may_go_on or piece.endswith("*")))
    # A lone sign between words is punctuation.
    signs = [term for term, _, _ in operators(piece) if is_quoted or not among_words or len(term) > 1]
    return Phrase((signs[0],), is_open=False) if signs else None


def marked(text: str, query: Query) -> Marked:
    inside = {place for start, end in set(_spans(text, query)) for place in range(start, end)}
    stretches = groupby(enumerate(text), key=lambda each: each[0] in inside)
    return [(_SPACE.sub(" ", "".join(each for _, each in stretch)), is_marked) for is_marked, stretch in stretches]


def snippet(text: str, query: Query) -> Marked:
    """Returns a line or two of the text around its first match, with the matches highlighted."""
    first = _first_match(text, query) if len(text) > _SNIPPET_CHARS else 0
    start = _between_words(text, max(0, min(first - _LEAD_CHARS, len(text) - _SNIPPET_CHARS)))
    end = _between_words(text, start + _SNIPPET_CHARS)
    return marked(f"{'…' if start else ''}{text[start:end].strip()}{'…' if text[end:] else ''}", query)


def _between_words(text: str, place: int) -> int:
    """Moves an index back to the nearest white space, if there is any within 20 characters."""
    space = _SPACE.search(text[max(0, place - 20) : place + 1][::-1]) if 0 < place < len(text) else None
    return place - space.start() if space else place


def _first_match(text: str, query: Query) -> int:
    """Returns the index of the query's first match in the text, or 0.

    Splitting a long text into terms is slow, so only the stretches that contain the query's letters are split.
    """
    phrases = [phrase for group in query for phrase in group]
    for offset in range(0, len(text), _STRETCH_CHARS):
        start = _between_words(text, offset)
        stretch = text[start : offset + _STRETCH_CHARS + _SNIPPET_CHARS]
        letters = fold(stretch)
        is_likely = any(all(term in letters for term in phrase.terms) for phrase in phrases)
        if is_likely and (span := min(_spans(stretch, query), default=None)):
            return start + span[0]
    return 0


def _spans(text: str, query: Query) -> Iterator[tuple[int, int]]:
    for run in runs(text):
        for phrase in (phrase for group in query for phrase in group):
            for index, (term, start, _) in enumerate(run):
                if term.startswith(phrase.terms[0]) and _fits(found := run[index : index + len(phrase.terms)], phrase):
                    yield start, found[-1][2]


def _fits(found: list[Term], phrase: Phrase) -> bool:
    *most, last = (term for term, _, _ in found)
    return (*most, last[: len(phrase.terms[-1])] if phrase.is_open else last) == phrase.terms
