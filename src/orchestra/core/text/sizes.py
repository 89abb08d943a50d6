"""Measures and shortens text for a model's context window."""

from collections.abc import Sequence
from functools import cached_property
from itertools import pairwise

from orchestra.core.text.tagged_parts import Part, Rank, tagged_parts

# Tokenizers average about four bytes a token on English and three on code or Chinese. Three errs on the safe side.
BYTES_PER_TOKEN = 3
_NOTICE_TOKENS = 14
_LEAST_BODY_TOKENS = 30
# Orchestra's own tags nest less deeply, as in a file in a quoted message. Deeper ones are someone's text.
_DEEPEST_TAG = 6


def estimate_tokens(text: str) -> int:
    return len(text.encode()) // BYTES_PER_TOKEN + 1


def shorten(text: str, tokens: int) -> str:
    """Fits text to about that many tokens by making the cuts of `cuts_for`, and says how much went at each."""
    return MeasuredText(text).shortened(tokens)


def left_out(chars: int) -> str:
    return f"\n[… {chars:,} characters left out …]\n"


def cuts_for(text: str, tokens: int) -> list[tuple[int, int]]:
    """Returns the start and end of each stretch to take out of a text, in order.

    Plain text loses its middle. A cut never crosses a tag that names an author, or what follows it would pass for
    another's words. So each tagged part is shortened inside its tags, or goes as a whole.
    """
    return MeasuredText(text).cuts(tokens)


class MeasuredText:
    """A text that is read through only once, however many lengths it is shortened to."""

    def __init__(self, text: str, depth: int = _DEEPEST_TAG) -> None:
        self.text, self.tokens, self._depth = text, estimate_tokens(text), depth

    def shortened(self, tokens: int) -> str:
        text, pieces, place = self.text, list[str](), 0
        for start, end in self.cuts(tokens):
            pieces += [text[place:start], left_out(end - start)]
            place = end
        return "".join([*pieces, text[place:]]) if pieces else text

    def cuts(self, tokens: int) -> list[tuple[int, int]]:
        if self.tokens <= tokens:
            return []
        if not self._bodies:
            each_end = max(0, len(self.text) * tokens // self.tokens - 40) // 2
            return [(each_end, len(self.text) - each_end)]
        shares = _shares(self._wholes, {part: body.tokens for part, body in self._bodies.items()}, tokens)
        cuts: list[tuple[int, int]] = []
        for part, body in self._bodies.items():
            if part in shares:
                cuts += [(part.body_start + start, part.body_start + end) for start, end in body.cuts(shares[part])]
            else:
                cuts.append((cuts.pop()[0] if cuts and cuts[-1][1] == part.start else part.start, part.end))
        return cuts

    @cached_property
    def _bodies(self) -> dict[Part, "MeasuredText"]:
        """The body of each part, in order. A text without tags has none."""
        parts = tagged_parts(self.text) if self._depth else []
        if not any(part.is_tagged for part in parts):
            return {}
        return {part: MeasuredText(self.text[part.body_start : part.body_end], self._depth - 1) for part in parts}

    @cached_property
    def _wholes(self) -> dict[Part, int]:
        """The tokens of each part, with its tags."""
        return {part: estimate_tokens(self.text[part.start : part.end]) for part in self._bodies}


def _shares(wholes: dict[Part, int], bodies: dict[Part, int], tokens: int) -> dict[Part, int]:
    """Returns the parts to keep, with the tokens for the body of each. A rank leaves a quarter to those after it."""
    parts = list(bodies)
    tags = {part: wholes[part] - bodies[part] + 1 for part in parts}
    for part, following in pairwise(parts):
        # The next part may go while this one stays, and then its notice takes room too.
        if (part.rank, not part.is_tagged) < (following.rank, not following.is_tagged):
            tags[part] += _NOTICE_TOKENS
    shares: dict[Part, int] = {}
    for rank in Rank:
        if not (ranked := [part for part in parts if part.rank == rank]):
            continue
        tokens -= _NOTICE_TOKENS
        spare = min(sum(bodies[part] + tags[part] for part in parts if part.rank > rank), max(tokens, 0) // 4)
        # Those at both ends are kept first, and a message before a heading.
        inwards = dict.fromkeys(part for ends in zip(ranked[::-1], ranked, strict=True) for part in ends)
        kept, left = list[Part](), tokens - spare
        for part in sorted(inwards, key=lambda part: not part.is_tagged):
            if (left := left - tags[part] - min(bodies[part], _LEAST_BODY_TOKENS)) < 0 and (kept or shares):
                break
            kept.append(part)
        tokens -= sum(tags[part] for part in kept)
        for done, part in enumerate(sorted(kept, key=bodies.__getitem__)):
            shares[part] = min(bodies[part], max((tokens - spare) // (len(kept) - done), _LEAST_BODY_TOKENS))
            tokens -= shares[part]
    return shares


def listed(names: Sequence[str]) -> str:
    """Joins the first few of some files' names. A name may hold bytes that are not UTF-8, as `os.fsdecode` gives."""
    shown = ", ".join(
        one_line(name.encode(errors="surrogateescape").decode(errors="replace"), 60) for name in names[:5]
    )
    return f"{shown} and {len(names) - 5:,} more" if len(names) > 5 else shown


def quoted(text: str) -> str:
    """Marks every line, so that nobody's words can pass for another person's or for Orchestra's."""
    return "\n".join(f"> {line}" for line in text.splitlines())


def one_line(text: str, chars: int = 200) -> str:
    flat = " ".join(text.split())
    return flat if len(flat) <= chars else flat[: chars - 1] + "…"
