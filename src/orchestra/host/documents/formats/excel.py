"""Reads a workbook with openpyxl, as CSV with row numbers for each sheet. Numbers are never rounded for display."""

import io
import re
from collections import defaultdict
from datetime import datetime, time, timedelta
from functools import cache
from typing import Any

from lxml import etree
from openpyxl.cell.rich_text import CellRichText, TextBlock
from openpyxl.reader.excel import ExcelReader
from openpyxl.utils import get_column_letter

from orchestra.core.text.counts import counted
from orchestra.host.documents.formats.sheet_details import SheetDetails
from orchestra.host.documents.formats.wording import csv_line

# The parts of a number format that are shown as they are, or that set a colour or a currency.
_LITERAL = re.compile(r'"[^"]*"|\\.|\[[^]]*]|[_*].')
_UNIT = re.compile(r'"[^"]*[^"\s][^"]*"|\[\$[^]-]|[$£¥€]|\\[^\W\d]')


def read(data: bytes) -> str:
    reader = ExcelReader(io.BytesIO(data), read_only=True, data_only=True, keep_links=False, rich_text=True)
    reader.read()
    settings = etree.fromstring(reader.archive.read(reader.parser.workbook_part_name)).find("{*}calcPr")
    is_uncalculated = settings is not None and settings.get("fullCalcOnLoad") in ("1", "true")
    shapes, texts = [], []
    for entry, link in reader.parser.find_sheets():
        title = f'"{entry.name}"' + " (hidden)" * (entry.state != "visible")
        if "chartsheet" in link.Type:
            shapes.append(f"{title}, a chart, which is not read")
            continue
        details = SheetDetails(reader.archive, link.target, is_uncalculated=is_uncalculated)
        shape, lines = _sheet(reader.wb[entry.name], details)
        shapes.append(f"{title}, {shape}")
        texts.append("\n".join([f"[Sheet {title}]", *lines]))
    return "\n\n".join([f"[Excel workbook, {counted(len(shapes), 'sheet')}: {'; '.join(shapes)}.]", *texts])


def _sheet(sheet: Any, details: SheetDetails) -> tuple[str, list[str]]:
    """Returns a sheet's size in words, and its lines."""
    # Some programs write a wrong size, and openpyxl would drop every cell outside it.
    sheet.reset_dimensions()
    rows, width, units = [], 0, defaultdict[str, set[int]](set)
    for number, row in enumerate(sheet.iter_rows(), 1):
        cells = ["" if cell.value is None else _shown(cell, units) for cell in row]
        for column, formula in details.uncalculated.get(number, {}).items():
            cells[column - 1 : column] = [f"[formula with no saved value{formula and f': ={formula}'}]"]
        while cells and not cells[-1]:
            cells.pop()
        if cells:
            rows.append(csv_line([number, *cells]))
            width = max(width, len(cells))
    formats = (f"{code} in {', '.join(map(get_column_letter, sorted(columns)))}" for code, columns in units.items())
    notes = details.notes() + [f"[Number formats: {'; '.join(formats)}]"] * bool(units)
    if not rows:
        return "empty", notes
    heading = csv_line(["row", *map(get_column_letter, range(1, width + 1))])
    return f"{counted(len(rows), 'row')} by {counted(width, 'column')}", [*notes, heading, *rows]


def _shown(cell: Any, units: defaultdict[str, set[int]]) -> str:
    """Returns a cell's value as text. If its format shows a currency or a unit, it adds the column to `units`."""
    match value := cell.value:
        case bool():
            return str(value).upper()
        case int() | float():
            if _UNIT.search(code := cell.number_format):
                units[code].add(cell.column)
            return _number(value, code)
        case datetime():
            return value.date().isoformat() if value.time() == time() else value.isoformat(" ")
        case timedelta():
            minutes, seconds = divmod(round(abs(value.total_seconds()), 3), 60)
            return f"{'-' * (value.days < 0)}{minutes // 60:.0f}:{minutes % 60:02.0f}:{seconds:02g}"
        case CellRichText():
            value = "".join(map(_run, value))
    # Excel stores a carriage return in this form.
    return str(value).replace("_x000D_", "")


def _run(run: Any) -> str:
    """Returns a styled part of a cell's text. A raised number gets ^ before it, or ten squared would read as 102."""
    is_raised = isinstance(run, TextBlock) and run.font.vertAlign == "superscript"
    return f"^{run}" if is_raised and re.match(r"[-\u2212]?\d", str(run)) else str(run)


def _number(value: float, code: str) -> str:
    is_percent, digits = _meaning(code)
    if is_percent:
        return f"{value * 100:.15g}%"
    # Excel keeps 15 digits. The rest is the noise of binary fractions.
    is_whole = isinstance(value, int) or (value.is_integer() and abs(value) < 1e15)
    return str(int(value)).zfill(digits) if is_whole else f"{value:.15g}"


@cache
def _meaning(code: str) -> tuple[bool, int]:
    """Returns whether a number format is a percentage, and to how many digits it pads with zeros."""
    plain = _LITERAL.sub("", code).partition(";")[0]
    return "%" in plain, plain.count("0") if re.fullmatch(r"[0#() -]+", plain) else 0
