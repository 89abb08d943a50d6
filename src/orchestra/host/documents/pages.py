"""Cuts a long text into pages for an agent."""

from orchestra.host.documents.errors import Unreadable

# A page stays in the agent's history, so it is well under the limit of a tool's result.
PAGE_CHARS = 24_000


def page_of(text: str, offset: int = 0) -> str:
    """Returns the page at a character offset, with a last line that says where it is and how to go on.

    A page holds whole lines, unless one line is longer than a page. An offset inside a line goes back to its start.
    """
    if not text:
        return "[The file is empty.]"
    if offset >= len(text):
        raise Unreadable(f"The text has only {len(text):,} characters, so offset={offset} is past its end.")
    start = text.rfind("\n", 0, offset := max(offset, 0)) + 1
    if offset - start >= PAGE_CHARS:
        start = offset
    end = start + PAGE_CHARS
    if end < len(text):
        end = text.rfind("\n", start, end) + 1 or end
    elif not start:
        return text
    page, total = text[start:end].removesuffix("\n"), text.count("\n") + (not text.endswith("\n"))
    first = text.count("\n", 0, start) + 1
    last = first + page.count("\n")
    if end >= len(text):
        onward = "That is the end."
    else:
        onward = ("" if text[end - 1] == "\n" else "The line goes on. ") + f"Read on with offset={end}."
    return f"{page}\n[Lines {first:,} to {last:,} of {total:,}. {onward}]"
