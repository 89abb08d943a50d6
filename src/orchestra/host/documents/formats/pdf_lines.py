"""Puts a PDF page's characters in lines, so that tables keep their columns.

PDFium's own text has one space between cells, which would move a number into the empty cell before it.
"""

import math
import sys
import unicodedata
from typing import NamedTuple

import pypdfium2 as pdfium
from pypdfium2 import raw

# The width that one character of the output stands for.
_COLUMN_POINTS = 5
_MOST_COLUMNS = 400
_EXPONENT = "0123456789-\u2212"
# PDFium's mark for a hyphen at the end of a line.
_BROKEN_WORD = 2


class _Box(NamedTuple):
    """Where a character is, on a page that is turned so that the character is upright."""

    left: float
    bottom: float
    right: float
    top: float

    @property
    def height(self) -> float:
        return self.top - self.bottom

    def follows(self, other: "_Box") -> bool:
        overlap = min(self.top, other.top) - max(self.bottom, other.bottom)
        return self.left > other.left and overlap > min(self.height, other.height) / 2

    def is_raised_after(self, other: "_Box") -> bool:
        return self.height < other.height * 0.8 and self.bottom > other.bottom + other.height / 4


def text_of(page: pdfium.PdfPage) -> str:
    """Returns a page's text in PDFium's reading order."""
    letters, bounds = page.get_textpage(), page.get_mediabox()
    lines, line, gap, before, turns = [], "", "\n", None, 0
    for index in range(letters.count_chars()):
        if (letter := _letter(raw.FPDFText_GetUnicode(letters, index))).isspace():
            gap += letter
            continue
        if gap:
            turns = round(raw.FPDFText_GetCharAngle(letters, index) / (math.pi / 2)) % 4
        box = _upright(letters.get_charbox(index, loose=True), turns, bounds)
        # PDFium also ends a line after a raised character, and between the cells of a turned table.
        if before is None or ("\n" in gap and not box.follows(before)):
            lines.append(line)
            line = ""
        elif box.left - before.right > before.height:
            line = f"{line}  ".ljust(min(round(box.left / _COLUMN_POINTS), _MOST_COLUMNS))
        elif letter in _EXPONENT and box.is_raised_after(before):
            line += "^"
        elif " " in gap or (gap and box.left - before.right > before.height / 8):
            line += " "
        line, before, gap = line + letter.rstrip(), box, "\n" * letter.endswith("\n")
    # PDFium gives a character outside the basic plane as two halves.
    return "\n".join([*lines[1:], line]).encode("utf-16-le", "surrogatepass").decode("utf-16-le", "replace")


def _upright(box: tuple[float, ...], turns: int, page: tuple[float, ...]) -> _Box:
    """Returns the box of a character that is drawn with this many quarter turns, clockwise."""
    left, bottom, right, top = box
    width, height = page[2:]
    for _ in range(turns):
        left, bottom, right, top = height - top, left, height - bottom, right
        width, height = height, width
    return _Box(left, bottom, right, top)


def _letter(code: int) -> str:
    if code == _BROKEN_WORD:
        return "-\n"
    letter = chr(code) if code <= sys.maxunicode else "\ufffd"
    if letter.isspace():
        return "\n" if letter in "\r\n" else " "
    return "\ufffd" if unicodedata.category(letter) == "Cc" else letter
