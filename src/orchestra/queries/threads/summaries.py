"""Sums up threads, for the line under a root message, the board and agents."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime

import sqlalchemy as sa

from orchestra.core.messages.plain_text import first_words, with_you_named
from orchestra.core.threads import Stage, Standing, standing_of
from orchestra.queries.access import ChannelAccess
from orchestra.queries.threads.replies import IS_REPLY
from orchestra.queries.threads.work import Work, work_in_progress
from orchestra.store.rows import Reader
from orchestra.store.tables import Channel, Message, table_of

_MESSAGE = table_of(Message).c
_IN_THREADS = _MESSAGE.channel_id.in_(sa.bindparam("ids", expanding=True))
_REPLIES = (
    sa.select(_MESSAGE.channel_id, sa.func.count(), sa.func.max(_MESSAGE.id))
    .where(_IN_THREADS, IS_REPLY, _MESSAGE.redacted_by.is_(None))
    .group_by(_MESSAGE.channel_id)
)
_PULL_REQUESTS = (
    sa.select(_MESSAGE.channel_id, _MESSAGE.link)
    .where(_IN_THREADS, _MESSAGE.lane == "front", _MESSAGE.note == "published", _MESSAGE.link != "")
    .order_by(_MESSAGE.channel_id, _MESSAGE.seq)
)


@dataclass(frozen=True)
class ThreadSummary:
    """How a thread stands. It holds only what every member of the channel may see."""

    id: int
    name: str
    root_message_id: int
    # The start of the root message as one line of plain text, and its author. The title is never empty.
    title: str
    started_by: str
    stage: Stage
    is_resolved: bool
    # The agents whose turn is running. One that waits for a card or a place is not among them.
    working: tuple[str, ...]
    # What it waits for, such as "an approval". Empty if nothing.
    waits_for: str
    replies: int
    # The author of the newest reply that is not redacted, and its start as one line of plain text. Empty if there is
    # none.
    latest_author: str
    latest_line: str
    active_at: datetime
    # The URLs of its pull requests.
    pull_requests: tuple[str, ...]


def summaries_of(db: Reader, parent: ChannelAccess, threads: list[Channel]) -> list[ThreadSummary]:
    """Sums up these threads of a channel, in the same order. The number of queries does not depend on theirs."""
    assert all(thread.parent_id == parent.channel.id for thread in threads), (
        "access to a channel covers its own threads"
    )
    return summarise(db, threads, work_in_progress(db)) if threads else []


def summarise(db: Reader, threads: Sequence[Channel], work: Mapping[int, Work]) -> list[ThreadSummary]:
    """Sums up threads of any channels. The caller must have checked the access to each."""
    ids = {"ids": [thread.id for thread in threads]}
    replies = {thread_id: (count, newest) for thread_id, count, newest in db.connection.execute(_REPLIES, ids)}
    wanted = (*(thread.root_message_id or 0 for thread in threads), *(newest for _, newest in replies.values()))
    messages = {message.id: message for message in db.find(Message, id=wanted)}
    links: defaultdict[int, dict[str, None]] = defaultdict(dict)
    for thread_id, link in db.connection.execute(_PULL_REQUESTS, ids):
        links[thread_id][link] = None

    def summary(thread: Channel) -> ThreadSummary:
        count, newest = replies.get(thread.id, (0, 0))
        root, latest = messages[thread.root_message_id or 0], messages.get(newest)
        stage, waits_for = standing_in(thread, own := work.get(thread.id, Work()))
        return ThreadSummary(
            id=thread.id,
            name=thread.name,
            root_message_id=root.id,
            title=_title(root),
            started_by=root.source or root.author,
            stage=stage,
            is_resolved=thread.status != "open",
            working=tuple(sorted(own.working)),
            waits_for=waits_for,
            replies=count,
            latest_author=latest.source or latest.author if latest else "",
            latest_line=_line(latest) if latest else "",
            active_at=latest.created_at if latest else thread.created_at,
            pull_requests=tuple(links[thread.id]),
        )

    return [summary(thread) for thread in threads]


def standing_in(thread: Channel, work: Work) -> Standing:
    return standing_of(work.activities, thread.unanswered)


def titles_of(db: Reader, channels: Sequence[Channel]) -> dict[int, str]:
    """Returns the title of each of these that is a thread, by its id."""
    threads = {channel.root_message_id: channel.id for channel in channels if channel.root_message_id}
    return {threads[root.id]: _title(root) for root in db.find(Message, id=tuple(threads))} if threads else {}


def _title(root: Message) -> str:
    return "A redacted message" if root.redacted_by else _line(root) or "A message with no text"


def _line(message: Message) -> str:
    line = first_words(message.text)
    if message.author_kind == "agent":
        line = with_you_named(line, message.text, message.routing.get("notified", ()))
    return line or next((str(file["name"]) for file in message.attachments or ()), "")
