"""Finds the parts of one text that another repeats word for word."""

import re
from collections import defaultdict

from orchestra.core.erasure.occurrences import is_long_enough

# Scripts without spaces count by the character. A word keeps the symbols inside it, as a password has them.
_UNSPACED = "\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff"
_WORD = re.compile(rf"[{_UNSPACED}]|[^\W{_UNSPACED}](?:(?:[^\W{_UNSPACED}]|[-.@/+!#$%&*^~])*[^\W{_UNSPACED}])?")
# The weight at which a run of words counts as a repeat: three words, six Chinese characters, or one long word with a
# digit.
_ENOUGH = 6
# These keep the work in proportion to the length of the texts.
_PLACES_OF_A_WORD = 20
_CHARS = 20_000


class RepeatFinder:
    def __init__(self, text: str) -> None:
        self._text = text.strip()
        self._words = list(_WORD.finditer(self._text, 0, _CHARS))
        self._places: defaultdict[str, list[int]] = defaultdict(list)
        for place, word in enumerate(self._words):
            self._places[word[0]].append(place)

    def repeated_in(self, other: str) -> list[str]:
        """Returns the longest runs of words that occur in both texts, except those short enough to be chance."""
        if is_long_enough(self._text) and self._text in other:
            return [self._text]
        found, taken = [], 0
        for word in _WORD.finditer(other, 0, _CHARS):
            if word.start() >= taken:
                starts = self._places.get(word[0], [])[:_PLACES_OF_A_WORD]
                run = max((self._run(start, other, word.start()) for start in starts), key=len, default=[])
                if sum(_weight(each[0]) for each in run) >= _ENOUGH:
                    found.append(self._text[run[0].start() : run[-1].end()])
                    taken = word.start() + len(found[-1])
        return list(dict.fromkeys(found))

    def _run(self, start: int, other: str, at: int) -> list[re.Match[str]]:
        """Returns the words from index `start` that also occur at `at` in the other text, with the same gaps."""
        end, offset, matched = start, at - self._words[start].start(), self._words[start].start()
        while end < len(self._words):
            word = self._words[end]
            theirs = _WORD.match(other, word.start() + offset)
            gap = self._text[matched : word.start()]
            if not (theirs and theirs[0] == word[0] and other.startswith(gap, matched + offset)):
                break
            end, matched = end + 1, word.end()
        return self._words[start:end]


def _weight(word: str) -> int:
    if len(word) >= 6 and any(map(str.isdigit, word)):
        return _ENOUGH
    return 1 if re.match(f"[{_UNSPACED}]", word) else 2
