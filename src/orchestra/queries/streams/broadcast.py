"""Feeds one channel's subscribers. Each round checks access in one snapshot, and reads once for each reader group.

Every reader has a cursor of its own, so catching up and keeping up are the same thing. Those who keep up have the same
cursor, and so share the work. Those who are behind take turns at joining a round until they reach it too.
"""

import time
from abc import abstractmethod
from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import TypeVar

from orchestra.core.errors import NotFound
from orchestra.live.notifier import DIRECTORY, Notification, events_of
from orchestra.queries.streams.audience import ReaderGroup, reader_groups_of
from orchestra.queries.streams.feeds import PERIODIC_RECHECK, Feed, FeedSource, Follower
from orchestra.store.rows import Reader

# How many cursors a round serves, besides the one at which most readers keep up.
_OTHER_CURSORS = 2
# The estimated time to write to one connection. It counts as a round's work, though it happens after the round.
_SENDING_S = 0.00005
_LONGEST_REST_S = 0.25
# How much work may be done without pausing afterwards. It lets the end of a stopped turn be sent without waiting out a
# pause for rendering the stop.
_CREDIT_S = 0.1


@dataclass(eq=False)
class Subscriber(Follower):
    cursor: int
    # The last round that served this subscriber, and whether that round brought it up to date.
    round: int = 0
    keeps_up: bool = False


S = TypeVar("S", bound=Subscriber)
T = TypeVar("T")


class Broadcast(Feed[S]):
    # The shortest pause after any round, and the shortest in the long run after a round that read new events.
    least_rest_s = usual_rest_s = 0.0

    def __init__(self, source: FeedSource, channel_id: int) -> None:
        super().__init__(source)
        self.channel_id = channel_id
        self.round = 0
        # The time at which the feed will have paused for as long as it has worked.
        self._rested_at = 0.0
        # The last rounds that began with a notification: of any kind, for events or the directory, and for the
        # directory.
        self._notified_round = self.events_notified_round = self.directory_notified_round = 1

    @abstractmethod
    async def update(self, subscribers: list[S]) -> None:
        """Sends each subscriber what is new since its cursor."""

    def topics(self) -> Iterable[str]:
        return [events_of(self.channel_id)]

    async def serve(self, notifications: set[Notification]) -> float:
        """Runs one round, and returns the seconds to pause before the next.

        In the long run the feed pauses for as long as it works, so a crowd cannot take all of the server's time.
        """
        began = time.monotonic()
        self.round += 1
        if notifications:
            self._notified_round = self.round
        if Notification(DIRECTORY) in notifications or PERIODIC_RECHECK in notifications:
            self.events_notified_round = self.directory_notified_round = self.round
        elif Notification(events_of(self.channel_id)) in notifications:
            self.events_notified_round = self.round
        await self.check_tokens()
        if subscribers := self._next_up():
            await self.update(subscribers)
        now = time.monotonic()
        worked = now - began + _SENDING_S * len(subscribers)
        owed = max(worked, self.usual_rest_s if self.events_notified_round == self.round else 0)
        self._rested_at = min(max(self._rested_at, began) + worked + owed, now + _CREDIT_S + _LONGEST_REST_S)
        return max(self._rested_at - now - _CREDIT_S, self.least_rest_s)

    async def read(self, subscribers: list[S], query: Callable[[Reader, list[ReaderGroup[S]]], T]) -> T:
        """Runs a query on the subscribers' reader groups, and disconnects those who may no longer see the channel."""

        def checked(db: Reader) -> tuple[T, list[S]]:
            groups, refused = reader_groups_of(db, self.channel_id, subscribers)
            return query(db, groups), refused

        result, refused = await self.source.database.read(checked)
        for subscriber in refused:
            subscriber.buffer.end(NotFound("you are no longer in this channel"))
        return result

    def request_another_round(self, subscribers: list[S]) -> None:
        """Asks for another round at once for subscribers that have more to be sent, since no notification will come."""
        for subscriber in subscribers:
            subscriber.keeps_up = False
        self.hurry()

    def _next_up(self) -> list[S]:
        by_cursor: defaultdict[int, list[S]] = defaultdict(list)
        for subscriber in self.followers:
            if not subscriber.buffer.is_open_to_more:
                subscriber.buffer.when_drained(self.wake)
            elif subscriber.round < self._notified_round or not subscriber.keeps_up:
                by_cursor[subscriber.cursor].append(subscriber)
        # A lone reader who keeps up never waits behind those who catch up, however many they are.
        ranks = {at: (sum(each.keeps_up for each in group), len(group), at) for at, group in by_cursor.items()}
        chosen = by_cursor.pop(max(ranks, key=ranks.__getitem__)) if ranks else []
        others = sorted(by_cursor.values(), key=lambda group: min(each.round for each in group))
        chosen += [each for group in others[:_OTHER_CURSORS] for each in group]
        if others[_OTHER_CURSORS:]:
            self.hurry()
        for subscriber in chosen:
            subscriber.round, subscriber.keeps_up = self.round, True
        return chosen
