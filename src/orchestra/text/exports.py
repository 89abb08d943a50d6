"""Formats a transcript as a file. In every format, what people and agents wrote cannot alter the file's structure."""

import csv
import io
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import cache

from jinja2 import Environment, FileSystemLoader, StrictUndefined, Template

from orchestra.bundled import TEMPLATES
from orchestra.core.types import Lane
from orchestra.schemas.search import Format
from orchestra.schemas.views import MessageView
from orchestra.text.cards import caption, details
from orchestra.text.markdown import render_markdown

_TIME = "%Y-%m-%d %H:%M:%S UTC"
_COLUMNS = (
    "id seq channel lane created_at author author_kind text recipients attachments reply_to turn_id source redacted_by"
    " kind state tool options edited_at"
)
# Matches a cell that needs a leading apostrophe, because a spreadsheet would run it as a formula, or turn it into a
# number or a date that reads differently. A cell that starts with an apostrophe gets another, so that taking one off
# always gives the text back.
_NOT_KEPT = re.compile(
    r"[\t\r\n']|[\s\ufeff\u200b]*[-=+@\uff0b\uff0d\uff1d\uff20]|(?![1-9]\d{0,10}\Z|0\Z)[\d\s.,:/%$eE+-]+\Z"
)
_MARKUP = re.compile(r"[\\`*_\[\]<>&~|#$]")
_BACKTICKS = re.compile(r"`{3,}")
# Matches text that Markdown would render as one plain paragraph, so that rendering can be skipped.
_PLAIN = re.compile(r"[^\W\d_](?:[^\W_]|[ ,.;!?'\"()@-])*")


@dataclass(frozen=True)
class Heading:
    channel: str
    lanes: Sequence[Lane]
    by: str
    at: datetime

    @property
    def summary(self) -> str:
        lanes = "both lanes" if "backstage" in self.lanes else "the front lane"
        return f"Exported by {self.by} at {self.at:{_TIME}}, with {lanes}."


@dataclass(frozen=True)
class Layout:
    media_type: str
    opening: Callable[[Heading], str]
    entry: Callable[[MessageView], str]
    closing: str = ""
    # The heading of a thread, given its name and title. The other formats name the thread in each row.
    thread: Callable[[str, str], str] = lambda _name, _title: ""

    def entries(self, messages: Iterable[MessageView], titles: Mapping[str, str]) -> Iterator[str]:
        """Formats messages, with a heading before the first of each thread that is in `titles`."""
        waiting = dict(titles)
        for message in messages:
            if message.channel in waiting:
                yield self.thread(message.channel, waiting.pop(message.channel))
            yield self.entry(message)


def _json_line(message: MessageView) -> str:
    """Formats a message as one line of JSON, escaping three Unicode characters at which some readers split lines."""
    line = message.model_dump_json()
    return line.replace("\x85", r"\u0085").replace("\u2028", r"\u2028").replace("\u2029", r"\u2029") + "\n"


def _csv_row(message: MessageView) -> str:
    fields = vars(message) | {
        "created_at": message.created_at.isoformat(),
        "edited_at": message.edited_at and message.edited_at.isoformat(),
        "recipients": " ".join(message.recipients),
        "attachments": "\n".join(file.name for file in message.attachments),
        "state": message.card and message.card.state,
        "tool": message.card and message.card.tool,
        "options": message.card and "\n".join(message.card.options),
    }
    cells = (fields[name] for name in _COLUMNS.split())
    row = io.StringIO()
    # With quotes around all text, a spreadsheet that splits at semicolons still keeps it in one piece.
    csv.writer(row, quoting=csv.QUOTE_NONNUMERIC).writerow(
        f"'{cell}" if isinstance(cell, str) and _NOT_KEPT.match(cell) else cell for cell in cells
    )
    return row.getvalue()


def _identity(message: MessageView) -> list[str]:
    if (card := message.card) is None:
        return [f"message {message.id}", f"in reply to message {message.reply_to}" if message.reply_to else ""]
    asked = "question" if message.kind in ("question", "answer") else "approval"
    return [caption(message), f"{'in reply to ' if message.reply_to else ''}{asked} {card.id}"]


def _remarks(message: MessageView) -> list[str]:
    remarks = [
        message.author_kind,
        f"{message.created_at:{_TIME}}",
        *_identity(message),
        message.lane == "backstage" and "backstage",
        message.source and f"from {message.source}",
        message.recipients and f"to {', '.join(message.recipients)}",
        message.author_kind == "agent" and message.notified and f"mentions {', '.join(message.notified)}",
        message.thread and f"starts the thread {message.thread}",
        message.edited_at and f"edited {message.edited_at:{_TIME}}",
        message.redacted_by and f"redacted by {message.redacted_by}",
    ]
    return [remark for remark in remarks if isinstance(remark, str) and remark]


def _inline(text: str) -> str:
    return _MARKUP.sub(r"\\\g<0>", " ".join(text.split()))


def _markdown_section(message: MessageView) -> str:
    blocks = [f"## {_inline(message.author)}", _inline(" · ".join(_remarks(message)))]
    if message.text:
        fence = max(_BACKTICKS.findall(message.text), default="``") + "`"
        blocks.append(f"{fence}text\n{message.text}\n{fence}")
    blocks += [f"{name}: {_inline(text)}" for name, text in details(message)]
    blocks += [f"Attached: {_inline(file.name)} ({file.size:,} B)" for file in message.attachments]
    blocks += [f"Source: {_inline(f'{each.title} {each.url}'.strip())}" for each in message.sources]
    return "".join(f"\n{block}\n" for block in blocks)


def _markdown_thread(name: str, title: str) -> str:
    return f"\n# {_inline(': '.join(filter(None, [f'Thread {name}', title])))}\n"


def _html_article(message: MessageView) -> str:
    is_plain = message.author_kind == "system" or message.card or _PLAIN.fullmatch(message.text)
    prose = None if is_plain else render_markdown(message.text, ())
    return _template("message.html").render(
        message=message, remarks=_remarks(message), prose=prose, details=details(message)
    )


@cache
def _template(name: str) -> Template:
    loader = FileSystemLoader(TEMPLATES / "exports")
    return Environment(loader=loader, autoescape=True, undefined=StrictUndefined, trim_blocks=True).get_template(name)


LAYOUTS: dict[Format, Layout] = {
    "jsonl": Layout("application/x-ndjson", lambda _: "", _json_line),
    "md": Layout(
        "text/markdown",
        lambda it: f"# {_inline(it.channel)}\n\n{_inline(it.summary)}\n",
        _markdown_section,
        thread=_markdown_thread,
    ),
    # Without the byte order mark, Excel does not read the file as UTF-8.
    "csv": Layout("text/csv", lambda _: f"\ufeff{_COLUMNS.replace(' ', ',')}\r\n", _csv_row),
    "html": Layout(
        "text/html",
        lambda it: _template("opening.html").render(heading=it),
        _html_article,
        "<footer>End of the transcript.</footer>\n</main>\n</body>\n</html>\n",
        lambda name, title: _template("thread.html").render(name=name, title=title),
    ),
}
