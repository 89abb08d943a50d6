"""Reads someone's list of channels."""

from dataclasses import dataclass

from orchestra.core.access import Caller
from orchestra.feed.directory import visits_of
from orchestra.store.rows import Reader


@dataclass(frozen=True)
class Listed:
    id: int
    name: str
    # An admin sees every channel, and has no marks in those that they are not in.
    joined: bool
    unread: bool
    # A message mentions them, or a card has asked for them.
    mentioned: bool
    closed: bool


def channel_list(db: Reader, caller: Caller) -> list[Listed]:
    listed = [
        Listed(
            visit.channel.id,
            visit.channel.name,
            joined=(mine := visit.membership) is not None,
            unread=mine is not None and mine.read_seq < visit.channel.front_seq,
            mentioned=mine is not None and mine.read_seq < mine.mentioned_seq,
            closed=visit.channel.status != "open",
        )
        for visit in visits_of(db, caller)
    ]
    return sorted(listed, key=lambda channel: (channel.closed, not channel.joined, channel.name))
