"""Decides how much of a text file goes in a prompt. Every later request pays for it again."""

from contextlib import suppress
from dataclasses import dataclass

from orchestra.core.errors import Invalid
from orchestra.core.files.documents import is_document
from orchestra.core.files.previews import form_of
from orchestra.core.files.tables import table_of
from orchestra.core.text.encodings import start_as_text, with_plain_line_ends

# A file of up to this size comes whole. A message's files share twice as much.
WHOLE_BYTES = 6_000
FIRST_LINES = 10
FIRST_CHARS = 1_500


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
    """Returns the excerpt of a file that starts with `head`, or None if it is a document or binary.

    `among` is the number of files in its message. Raises `UnicodeDecodeError` if it is text in an unknown encoding.
    """
    is_all = len(head) >= size
    if is_document(head, name) or (text := start_as_text(head, is_whole=is_all)) is None:
        return None
    text = with_plain_line_ends(text)
    lines = text.count("\n") + (text[-1:] not in ("", "\n"))
    share = 2 * WHOLE_BYTES // among
    if is_all and len(text) <= WHOLE_BYTES and len(text.encode()) <= min(WHOLE_BYTES, share):
        return Excerpt(text, is_whole=True, lines=lines)
    first = text[: min(FIRST_CHARS, share)].split("\n")[:-1][:FIRST_LINES]
    is_table = form_of(name) == "table"
    # A row goes on past a line end that is inside quotes.
    while is_table and sum(line.count('"') for line in first) % 2:
        first.pop()
    start = "".join(f"{line}\n" for line in first)
    total = lines if is_all else int(float(f"{lines * size / max(len(head), 1):.2g}"))
    return Excerpt(start, is_whole=False, lines=total, is_estimate=not is_all, columns=_columns(first) * is_table)


def _columns(lines: list[str]) -> int:
    """Returns the number of columns that the file's preview has in these lines, or 0 if it has no separator."""
    with suppress(Invalid):
        if (table := table_of(lines, is_whole=False)).separated_by and table.rows:
            return len(table.rows[0]) + table.hidden_columns
    return 0
