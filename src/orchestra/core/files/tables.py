"""Reads the first lines of a CSV or TSV file as a table. Cells stay as they were written."""

import csv
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice

from orchestra.core.errors import Invalid

ROWS = 500
COLUMNS = 50
# Where two fit equally well, the earlier wins: `1,5;2,5` has two numbers with decimal commas.
SEPARATORS = {"\t": "tabs", ";": "semicolons", ",": "commas", "|": "bars"}

# Excel reads a first line of this form as the name of the separator.
_STATED = re.compile(r'"?sep=([\t;,|])"? *', re.IGNORECASE)
# A line of a file that has one column of numbers, whose commas then separate nothing.
_NUMBER = re.compile(r"(-?\d+(,\d+)?)?\s*")
_JUDGED_ROWS = 50


@dataclass(frozen=True)
class Table:
    # All of one length.
    rows: list[list[str]]
    # What the cells were split at, as in "commas". None if the file has one column.
    separated_by: str | None
    has_more_rows: bool
    hidden_columns: int


def table_of(lines: Sequence[str], *, is_whole: bool) -> Table:
    """Splits lines into cells. Raises `Invalid` if their quotes do not pair up, since cells would then run together."""
    stated = _STATED.fullmatch(lines[0]) if lines else None
    body = [f"{line}\n" for line in lines[bool(stated) :]]
    separator = stated[1] if stated else _separator_of(body)
    # No text has a NUL, so that splits nothing.
    reader = csv.reader(body, delimiter=separator or "\0", skipinitialspace=True, strict=True)
    rows: list[list[str]] = []
    done = 0
    try:
        for row in reader:
            done = reader.line_num
            if filled := _without_empty_end(row):
                rows.append(filled)
    except csv.Error:
        # The preview's own cut may fall inside a cell of several lines.
        if is_whole or reader.line_num < len(body) or not rows:
            raise Invalid(f"the row on line {done + 1 + bool(stated):,} has a quote out of place") from None
    width = max(map(len, rows[:ROWS]), default=0)
    shown = [(row + [""] * COLUMNS)[: min(width, COLUMNS)] for row in rows[:ROWS]]
    return Table(shown, SEPARATORS.get(separator or ""), len(rows) > ROWS or not is_whole, max(0, width - COLUMNS))


def _separator_of(lines: list[str]) -> str | None:
    """Returns the separator that splits the most rows into the same number of cells."""
    if not any(separator in "".join(lines[:1]) for separator in SEPARATORS) and all(map(_NUMBER.fullmatch, lines[1:])):
        return None
    fits = {separator: _fit(lines, separator) for separator in SEPARATORS}
    best = max(fits, key=fits.__getitem__)
    return best if fits[best] else None


def _fit(lines: list[str], separator: str) -> int:
    rows = islice(filter(None, csv.reader(lines, delimiter=separator, skipinitialspace=True)), _JUDGED_ROWS)
    widths = Counter(map(len, rows))
    # A few rows with a comma in their text do not make a list of one column a table.
    single = widths.pop(1, 0)
    return max(widths.values(), default=0) if widths.total() > single else 0


def _without_empty_end(row: list[str]) -> list[str]:
    while row and not row[-1].strip():
        row.pop()
    return row
