"""Turns what a program wrote for a terminal into plain text."""

import re

_TERMINAL_CODE = re.compile(r"\x1b\[[0-?]*[ -/]*[@-~]")


def without_terminal_codes(output: str) -> str:
    return _TERMINAL_CODE.sub("", output)


def as_last_drawn(output: str) -> str:
    """Of a line that was drawn several times, as a progress bar is, keeps the last state."""
    return "\n".join(line.rstrip().rpartition("\r")[2] for line in output.split("\n"))
