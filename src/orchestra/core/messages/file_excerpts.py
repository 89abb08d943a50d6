"""Decides how much of a text file goes in a prompt. Every later request pays for it again."""

import codecs
import csv
import io
from contextlib import suppress
from dataclasses import dataclass

from orchestra.core.text.encodings import encoding_of, with_plain_line_ends

# A file of up to this size comes whole. A message's files share twice as much.
WHOLE_BYTES = 6_000
FIRST_LINES = 10
FIRST_CHARS = 1_500
_TABLES = (".csv", ".tsv")


@dataclass(frozen=True)
class Excerpt:
    # The whole file, or its first whole lines. It is empty if even the first line is too long.
    text: str
    is_whole: bool
    lines: int
    # Whether `lines` is worked out from the start of the file alone.
    is_estimate: bool = False
    # 0 unless the first lines are plainly a table.
    columns: int = 0


def excerpt_of(head: bytes, size: int, name: str, *, among: int = 1) -> Excerpt | None:
    """Returns the excerpt of a file that starts with `head`, or None if it is binary.

    `among` is the number of files in its message. Raises `UnicodeDecodeError` if it is text in an unknown encoding.
    """
    encoding = encoding_of(head, None)
    if not encoding.mark and b"\0" in head:
        return None
    is_all = len(head) >= size
    decoder = codecs.getincrementaldecoder(encoding.name)()
    text = with_plain_line_ends(decoder.decode(head.removeprefix(encoding.mark), final=is_all))
    if "\0" in text:
        return None
    lines = text.count("\n") + (text[-1:] not in ("", "\n"))
    share = 2 * WHOLE_BYTES // among
    if is_all and len(text) <= WHOLE_BYTES and len(text.encode()) <= min(WHOLE_BYTES, share):
        return Excerpt(text, is_whole=True, lines=lines)
    first = text[: min(FIRST_CHARS, share)].split("\n")[:-1][:FIRST_LINES]
    is_table = name.strip().lower().endswith(_TABLES)
    # A row goes on past a line end that is inside quotes.
    while is_table and sum(line.count('"') for line in first) % 2:
        first.pop()
    start = "".join(f"{line}\n" for line in first)
    total = lines if is_all else int(float(f"{lines * size / max(len(head), 1):.2g}"))
    return Excerpt(start, is_whole=False, lines=total, is_estimate=not is_all, columns=_columns(start) * is_table)


def _columns(rows: str) -> int:
    """Returns the number of columns, if exactly one separator gives every row the same number."""
    found: list[int] = []
    for separator in ",;\t|":
        with suppress(csv.Error):
            widths = {len(row) for row in csv.reader(io.StringIO(rows), delimiter=separator) if row}
            found += widths - {1} if len(widths) == 1 else ()
    return found[0] if len(found) == 1 else 0
