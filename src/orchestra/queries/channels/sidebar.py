"""Chooses the channels that someone's sidebar lists, and reads their counts.

A sidebar has room for a fixed number, so that a page costs about the same for someone in any number of channels. Only
those that are chosen are counted one by one.
"""

from collections.abc import Hashable, Mapping, Set
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

from orchestra.core.people.permissions import Caller
from orchestra.queries.channels.channel_list import (
    Counts,
    ListedChannel,
    channel_names_among,
    direct_labels,
    joined_ids,
    total_of,
    with_counts,
)
from orchestra.queries.inbox.activity import Activity, activity_of, mentioned_in
from orchestra.queries.inbox.alerts import COUNT_CAP, HomeAlerts, alerts_by_home
from orchestra.queries.inbox.unread import unread_in_rest
from orchestra.store.rows import Reader

MOST_LISTED = 50
# The places that unread channels cannot take, or a channel would leave the list as soon as its reader left it.
_KEPT_FOR_READ = 10
# With this many, those that have no row reach the cap of their count, though a listed channel may be found twice.
_ENOUGH_MENTIONED = 2 * (MOST_LISTED + 1) + COUNT_CAP


@dataclass(frozen=True)
class Sidebar:
    # In the order in which they are shown. The channel in view is among them, even if an admin is not in it.
    listed: tuple[ListedChannel, ...]
    # The ids of the person's other channels, and what is new in those and in any that they see as an admin.
    unlisted: frozenset[int]
    rest: Counts
    # The ids of the channels in which they have inbox items, and of those in whose threads they have some.
    with_items: Set[int]
    with_items_in_threads: Set[int]
    direct_labels: Mapping[str, str]

    @cached_property
    def joined(self) -> frozenset[int]:
        return self.unlisted.union(each.id for each in self.listed if each.joined)

    @cached_property
    def open(self) -> list[ListedChannel]:
        return [each for each in self.listed if each.joined and not each.closed]

    @cached_property
    def closed(self) -> list[ListedChannel]:
        return [each for each in self.listed if each.joined and each.closed]

    @cached_property
    def total(self) -> Counts:
        return total_of([self.rest, *self.listed])

    @cached_property
    def without_a_row(self) -> Counts:
        return total_of([self.rest, *(each for each in self.listed if not each.joined)])

    @property
    def drawn(self) -> Hashable:
        """All that a page draws of it."""
        return self.listed, self.rest, len(self.unlisted)

    def recounted(self, unread: Mapping[int, int]) -> Self:
        """Returns the sidebar with these counts of unread messages, which are by channel id."""
        if all(unread.get(each.id, each.unread) == each.unread for each in self.listed):
            return self
        listed = (replace(each, unread=unread[each.id]) if each.id in unread else each for each in self.listed)
        return replace(self, listed=tuple(listed))


def sidebar_of(db: Reader, caller: Caller, in_view: str | None = None) -> Sidebar:
    """Reads the sidebar of a page. `in_view` is the name of the channel that the page belongs to."""
    alerts, joined = alerts_by_home(db, caller), joined_ids(db, caller.handle, MOST_LISTED + 1)
    activity, mentioned, in_threads = None, set[int](), set[int]()
    if len(joined) > MOST_LISTED:
        activity = activity_of(db, caller.handle)
        mentioned, in_threads = mentioned_in(db, caller.handle, _ENOUGH_MENTIONED)
        joined = _ranked(activity, alerts, mentioned)
    listed = with_counts(db, caller, channel_names_among(db, caller, joined[:MOST_LISTED], in_view), alerts)
    ids = {each.id for each in listed}
    rest = Counts(alerts=tuple(alert.id for home, here in alerts.items() if home not in ids for alert in here))
    if activity:
        listed.sort(key=lambda each: not each.needs_you)
        unread, replies, mentions = unread_in_rest(
            db, caller.handle, ids, activity.unread - ids, activity.with_unread_threads - ids
        )
        rest = replace(rest, unread=unread, unread_in_threads=replies, mentions=mentions)
    in_threads.update(home for home, here in alerts.items() if any(alert.channel_id != home for alert in here))
    return Sidebar(
        listed=tuple(listed),
        unlisted=frozenset(joined) - ids,
        rest=rest,
        with_items=mentioned.union(alerts, (each.id for each in listed if each.mentions)),
        with_items_in_threads=in_threads.union(each.id for each in listed if each.has_items_in_threads),
        direct_labels=direct_labels(db, caller),
    )


def _ranked(activity: Activity, alerts: HomeAlerts, mentioned: Set[int]) -> list[int]:
    """Orders channels by their claim to a place in the list. Equal claims are ordered by the newest message."""
    has_card = {home for home, here in alerts.items() if any(alert.card_id for alert in here)}
    has_news = activity.unread | activity.with_unread_threads
    asking, needing, unread, read, closed = [list[int]() for _ in range(5)]
    for id in activity.newest_first:
        if id in mentioned or id in alerts:
            (asking if id in has_card else needing).append(id)
        else:
            (closed if id in activity.closed else unread if id in has_news else read).append(id)
    return [*asking, *needing, *read[:_KEPT_FOR_READ], *unread, *read[_KEPT_FOR_READ:], *closed]
