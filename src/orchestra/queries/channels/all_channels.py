"""Reads a page of all the channels that someone may see, with those first that need them."""

from dataclasses import dataclass
from typing import Literal, get_args

from orchestra.core.people.permissions import Caller
from orchestra.queries.channels.channel_list import ChannelName, ListedChannel, channel_names, with_counts
from orchestra.queries.inbox.activity import activity_of, mentioned_in
from orchestra.queries.inbox.alerts import alerts_by_home
from orchestra.store.rows import Reader

Group = Literal["waiting", "unread", "joined", "other"]
_GROUPS: tuple[Group, ...] = get_args(Group)


@dataclass(frozen=True)
class ChannelPage:
    groups: dict[Group, list[ListedChannel]]
    # The number of channels on all the pages.
    matches: int
    next: int | None


def channel_page(db: Reader, caller: Caller, typed: str, after: int, limit: int) -> ChannelPage:
    """Reads a page of the channels whose label holds `typed`. The cursor is an index into them."""
    alerts, activity = alerts_by_home(db, caller), activity_of(db, caller.handle)
    mentioned, _ = mentioned_in(db, caller.handle)

    def group_of(channel: ChannelName | ListedChannel) -> Group:
        if channel.id in alerts or channel.id in mentioned:
            return "waiting"
        if channel.id in activity.unread or channel.id in activity.with_unread_threads:
            return "unread"
        return "joined" if channel.joined else "other"

    found = [each for each in channel_names(db, caller) if typed in each.label]
    found.sort(key=lambda each: _GROUPS.index(group_of(each)))
    groups: dict[Group, list[ListedChannel]] = {}
    for each in with_counts(db, caller, found[after : after + limit], alerts):
        groups.setdefault(group_of(each), []).append(each)
    return ChannelPage(groups, len(found), after + limit if found[after + limit :] else None)
