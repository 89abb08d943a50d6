"""Template filters that show tool arguments, quoted messages, channels' names and links to pull requests."""

import json
import re

from markupsafe import Markup
from pydantic_core import from_json

from orchestra.core.messages.plain_text import first_words
from orchestra.queries.channels.sidebar import Sidebar
from orchestra.store.tables import Message

_KEY_ARGUMENTS = ("command", "path", "file_path", "url")
# More than fits on a line, so that the page marks the cut.
_GIST_CHARS = 200

_WEB_ADDRESS = re.compile(r"https?://[!-~]+")
# Only a whole address in ASCII with no user name, so that none can look like another host's or hide a part of itself.
_ADDRESS_IN_TEXT = re.compile(
    r"""(?<![^\s(<\["'])(https?://[\w.:-]{1,260}?(?:[/?#][\w!#$%&*+,./:;=?@~-]{0,2000}?)??)"""
    r"""(?=[.,:;!?]{0,3}(?:[\s)>\]"']|\Z))""",
    re.ASCII,
)
_PULL = re.compile(r"/(?:pulls?|merge_requests)/(\d{1,9})$")


def named(arguments: str) -> dict[str, str]:
    """Parses a tool call's arguments into text by name. Anything but a JSON object becomes a single argument."""
    try:
        given = from_json(arguments.strip() or "{}")
    except ValueError:
        given = None
    if not isinstance(given, dict):
        return {"arguments": arguments}
    return {name: it if isinstance(it, str) else json.dumps(it, ensure_ascii=False) for name, it in given.items()}


def gist(arguments: str) -> str:
    """Summarises a tool call's arguments in one line that tells it from other calls of the same tool."""
    given = named(arguments)
    summary = next((given[name] for name in _KEY_ARGUMENTS if name in given), ", ".join(given.values()))
    return " ".join(summary.split())[:_GIST_CHARS]


def quoted_line(original: Message) -> str:
    """Returns the excerpt that a quote of a message shows: its first words, or else the name of its first file."""
    if original.redacted_by:
        return "This message was redacted."
    return first_words(original.text) or next((str(file["name"]) for file in original.attachments or ()), "")


def channel_label(name: str, sidebar: Sidebar) -> str:
    """Returns what the reader's sidebar calls a channel: `@agent` for a direct conversation of theirs, or `#name`."""
    return sidebar.direct_labels.get(name, f"#{name}")


def is_web_address(link: str | None) -> bool:
    return bool(link and _WEB_ADDRESS.fullmatch(link))


def with_addresses(text: str) -> Markup:
    """Turns each web address in plain text into a link that shows exactly where it leads."""
    link = Markup('<a href="{0}" target="_blank" rel="noopener noreferrer">{0}</a>')
    pieces = enumerate(_ADDRESS_IN_TEXT.split(text))
    return Markup().join(link.format(piece) if index % 2 else piece for index, piece in pieces)


def pull_request_title(link: str) -> str:
    """Returns the label for a link to a pull request.

    Without a token for the forge's API, the link leads to the form that opens one.
    """
    if number := _PULL.search(link):
        return f"Pull request #{number[1]}"
    return "Open the pull request" if "/compare/" in link or "/merge_requests/new?" in link else "Pull request"
