"""Extends someone's access to channels to a few of those channels' threads."""

from collections.abc import Iterable, Sequence

from orchestra.queries.access import AccessById, ChannelAccess
from orchestra.queries.channels.ancestors import home_id
from orchestra.store.rows import Reader
from orchestra.store.tables import Channel, Membership


def with_threads(db: Reader, accesses: Sequence[ChannelAccess], ids: Iterable[int]) -> AccessById:
    """Returns one person's accesses by id, with one more for each of `ids` that is a thread of those channels."""
    found = {access.channel.id: access for access in accesses}
    if accesses and (wanted := tuple(set(ids) - found.keys())):
        caller = accesses[0].caller
        followed = {row.channel_id: row for row in db.find(Membership, channel_id=wanted, human=caller.handle)}
        for thread in db.find(Channel, id=wanted, deleted_at=None):
            if home := found.get(home_id(thread)):
                found[thread.id] = ChannelAccess(caller, thread, followed.get(thread.id), home.is_member)
    return found
