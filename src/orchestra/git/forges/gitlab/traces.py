"""Turns a job's trace, which is written for a terminal, into plain text."""

import re

# A runner may begin each line with a time and a stream. After a `+`, the line continues the one before it.
_STAMP = r"\d{4}-\d\d-\d\dT[\d:.]{8,18}Z [0-9a-f]{2}[OE]"
_STAMPS = re.compile(rf"(?:\A|\n){_STAMP}\+|^{_STAMP} ", re.MULTILINE)
_TERMINAL_CODE = re.compile(r"\x1b\[[0-?]*[ -/]*[@-~]")
_SECTION_MARK = re.compile(r"section_(?:start|end):\d+:[\w.-]+(?:\[[^\]\r\n]{0,200}\])?\r")


def plain_text(trace: str) -> str:
    """Of a line that was drawn several times, as a progress bar is, it keeps the last."""
    text = _SECTION_MARK.sub("", _TERMINAL_CODE.sub("", _STAMPS.sub("", trace)))
    return "\n".join(line.rstrip("\r").rpartition("\r")[2] for line in text.split("\n"))
