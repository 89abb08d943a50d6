"""What a tool that ran on the host has to say."""

from dataclasses import dataclass

from orchestra.core import limits


@dataclass(frozen=True)
class Outcome:
    text: str
    is_error: bool = False


class ToolFailed(Exception):
    """The message is for the agent, and says what to do differently."""


def fitted(text: str, chars: int = limits.RESULT_CHARS) -> str:
    """Takes out the middle. Mask secrets first: half of one no longer matches."""
    if len(text) <= chars:
        return text
    each_end = (chars - 60) // 2
    return f"{text[:each_end]}\n[… {len(text) - 2 * each_end:,} characters left out …]\n{text[-each_end:]}"
