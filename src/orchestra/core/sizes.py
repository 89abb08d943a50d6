"""Measuring and shortening text for a model's context window."""

# Tokenizers average about four bytes a token on English and three on code or Chinese. Three errs on the safe side.
BYTES_PER_TOKEN = 3


def estimate_tokens(text: str) -> int:
    return len(text.encode()) // BYTES_PER_TOKEN + 1


def shorten(text: str, tokens: int) -> str:
    """Fits text to about that many tokens by taking out its middle, and says how much went."""
    size = estimate_tokens(text)
    if size <= tokens:
        return text
    each_end = max(0, len(text) * tokens // size - 40) // 2
    left_out = len(text) - 2 * each_end
    return f"{text[:each_end]}\n[… {left_out:,} characters left out …]\n{text[len(text) - each_end :]}"


def one_line(text: str, chars: int = 200) -> str:
    flat = " ".join(text.split())
    return flat if len(flat) <= chars else flat[: chars - 1] + "…"
