"""Turns a job's trace, which is written for a terminal, into plain text."""

import re

from orchestra.core.text.terminal import as_last_drawn, without_terminal_codes

# A runner may begin each line with a time and a stream. After a `+`, the line continues the one before it.
_STAMP = r"\d{4}-\d\d-\d\dT[\d:.]{8,18}Z [0-9a-f]{2}[OE]"
_STAMPS = re.compile(rf"(?:\A|\n){_STAMP}\+|^{_STAMP} ", re.MULTILINE)
_SECTION_MARK = re.compile(r"section_(?:start|end):\d+:[\w.-]+(?:\[[^\]\r\n]{0,200}\])?\r")


def plain_text(trace: str) -> str:
    return as_last_drawn(_SECTION_MARK.sub("", without_terminal_codes(_STAMPS.sub("", trace))))
