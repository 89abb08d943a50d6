"""Follows a task up to the channels that it was opened from."""

from collections.abc import Iterator

from orchestra.store.rows import Reader
from orchestra.store.tables import Channel


def with_ancestors(db: Reader, channel: Channel) -> Iterator[Channel]:
    """Yields a channel, then the one that it was opened from, and so on."""
    yield channel
    while channel.parent_id:
        yield (channel := db.one(Channel, id=channel.parent_id))


def root_of(db: Reader, channel: Channel) -> Channel:
    """Returns the topmost channel that a task was opened from, or the channel itself if it is not a task."""
    return [*with_ancestors(db, channel)][-1]
