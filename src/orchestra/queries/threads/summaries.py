"""Sums up threads, for the line under a root message, the board and agents."""

from dataclasses import dataclass
from datetime import datetime

from orchestra.core.text.sizes import one_line
from orchestra.core.threads import Stage, stage_of
from orchestra.core.turns.states import IN_FLIGHT, State
from orchestra.queries.access import ChannelAccess
from orchestra.queries.channels.messages import newest_first
from orchestra.store.rows import Reader
from orchestra.store.tables import Card, Channel, Message, Turn


@dataclass(frozen=True)
class ThreadSummary:
    """How a thread stands. It holds only what every member of the channel may see."""

    id: int
    name: str
    root_message_id: int
    # The start of the root message as one line of plain text, and its author.
    title: str
    started_by: str
    stage: Stage
    is_resolved: bool
    # The agents that have a turn in flight.
    working: tuple[str, ...]
    # What it waits for, such as "an approval". Empty if nothing.
    waits_for: str
    replies: int
    # The author of the newest reply, and its start as one line of plain text. Empty if there is none.
    latest_author: str
    latest_line: str
    active_at: datetime
    # The URLs of its pull requests.
    pull_requests: tuple[str, ...]


def summaries_of(db: Reader, parent: ChannelAccess, threads: list[Channel]) -> list[ThreadSummary]:
    """Sums up these threads of a channel, in the same order."""
    return [_summary(db, thread) for thread in threads]


def _summary(db: Reader, thread: Channel) -> ThreadSummary:
    root = db.one(Message, id=thread.root_message_id)
    turns = db.find(Turn, ended_at=None, channel_id=thread.id)
    cards = db.find(Card, ended_at=None, channel_id=thread.id)
    said = newest_first(db, thread.id, "front", after=0, before=thread.seq + 1, limit=1000)
    replies = [each for each in said if each.author_kind != "system" or each.source]
    working = tuple(turn.agent for turn in turns if turn.state in IN_FLIGHT)
    needs_human = bool(cards) or any(turn.state is State.HELD for turn in turns)
    return ThreadSummary(
        id=thread.id,
        name=thread.name,
        root_message_id=root.id,
        title=one_line(root.text),
        started_by=root.source or root.author,
        stage=stage_of(needs_human=needs_human, is_working=bool(working), has_unfinished_work=bool(turns)),
        is_resolved=thread.status != "open",
        working=working,
        waits_for={"approval": "an approval", "question": "an answer"}[cards[0].kind] if cards else "",
        replies=len(replies),
        latest_author=replies[0].author if replies else "",
        latest_line=one_line(replies[0].text) if replies else "",
        active_at=said[0].created_at if said else thread.created_at,
        pull_requests=tuple(dict.fromkeys(each.link for each in said if each.note == "published" and each.link)),
    )
