"""Describes a channel's open threads for `people_list`."""

from orchestra.actions.channels.locked_channel import LockedChannel
from orchestra.core.erasure.copies import Passage, message_source
from orchestra.core.people.permissions import OPERATOR
from orchestra.core.text.sizes import estimate_tokens, one_line
from orchestra.queries.access import ChannelAccess
from orchestra.queries.channels.ancestors import home_of
from orchestra.queries.threads.scope import other_open_threads
from orchestra.queries.threads.summaries import ThreadSummary, summaries_of
from orchestra.text import envelopes
from orchestra.text.open_requests import listed
from orchestra.text.times import stamp

_LISTED = 20
_TITLE_CHARS = 120
_PULL_REQUESTS = 3


def open_threads(locked: LockedChannel, tokens: int) -> list[Passage]:
    """Returns a paragraph of about that many tokens on the other open threads, or nothing if there are none."""
    if not (threads := other_open_threads(locked.db, locked.channel, _LISTED + 1)):
        return []
    home = ChannelAccess(OPERATOR, home_of(locked.db, locked.channel), None)
    lines: list[Passage | str] = []
    for line in map(_line, summaries_of(locked.db, home, threads[:_LISTED])):
        if (tokens := tokens - estimate_tokens(line.text)) < 0 and lines:
            break
        lines.append(line)
    if len(lines) < len(threads):
        lines.append("More threads are open. read_transcript searches them all.")
    about = "open threads, each with work of its own that is not for this turn"
    return [Passage.joined(lines, "\n").framed(envelopes.envelope, author="Orchestra, quoting requests", about=about)]


def _line(thread: ThreadSummary) -> Passage:
    facts = [
        thread.stage.replace("needs_human", "needs a human"),
        f"{listed(thread.working)} at work" if thread.working else "",
        f"waits for {thread.waits_for}" if thread.waits_for else "",
        f"{thread.replies:,} {'reply' if thread.replies == 1 else 'replies'}",
        f"last active {stamp(thread.active_at)}",
        *(f"pull request {one_line(link)}" for link in thread.pull_requests[:_PULL_REQUESTS]),
    ]
    title = Passage(one_line(thread.title, _TITLE_CHARS)).copy_of(message_source(thread.root_message_id))
    return Passage.joined([f"{thread.name} ({', '.join(filter(None, facts))}), from {thread.started_by}: ", title], "")
