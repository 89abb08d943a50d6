"""Marks the comments that Orchestra writes on a forge, so that they never wake the crew.

The author cannot tell, because the project's token may be that of a person who also reviews.
"""

_MARK = "<!-- orchestra -->"


def mark_as_own(body: str) -> str:
    return f"{body.rstrip()}\n\n{_MARK}"


def is_own(body: str) -> bool:
    """A person's answer that quotes the mark has `>` before it."""
    return body.rstrip().splitlines()[-1:] == [_MARK]
