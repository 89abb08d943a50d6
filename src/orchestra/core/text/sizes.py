"""Measures and shortens text for a model's context window."""

# Tokenizers average about four bytes a token on English and three on code or Chinese. Three errs on the safe side.
BYTES_PER_TOKEN = 3


def estimate_tokens(text: str) -> int:
    return len(text.encode()) // BYTES_PER_TOKEN + 1


def shorten(text: str, tokens: int) -> str:
    """Fits text to about that many tokens by taking out its middle, and says how much went."""
    if (cut := middle_to_cut(text, tokens)) is None:
        return text
    start, end, notice = cut
    return text[:start] + notice + text[end:]


def middle_to_cut(text: str, tokens: int) -> tuple[int, int, str] | None:
    """Gives the start and end of what `shorten` takes out, and what it puts there. None if the text fits."""
    if (size := estimate_tokens(text)) <= tokens:
        return None
    each_end = max(0, len(text) * tokens // size - 40) // 2
    return each_end, len(text) - each_end, f"\n[… {len(text) - 2 * each_end:,} characters left out …]\n"


def one_line(text: str, chars: int = 200) -> str:
    flat = " ".join(text.split())
    return flat if len(flat) <= chars else flat[: chars - 1] + "…"
