"""Runs feeds, which are loops that read once for many open connections. Each runs while it has a follower."""

import asyncio
import logging
import time
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Callable, Hashable, Iterable
from contextlib import asynccontextmanager
from contextvars import Context
from dataclasses import dataclass
from datetime import datetime
from typing import Any, Generic, Protocol, TypeVar

from orchestra.core.errors import Unauthenticated, Unavailable
from orchestra.core.people.permissions import Caller
from orchestra.live.notifier import DIRECTORY, Listener, Notification, Notifier
from orchestra.queries.streams.audience import valid_token_holders
from orchestra.queries.streams.send_buffer import SendBuffer
from orchestra.store.database import Database
from orchestra.store.outages import outage_of

log = logging.getLogger(__name__)

_WOKEN = Notification("stirred")
# Each feed gives itself this notification periodically, because some changes send it none, such as what another channel
# spends of a shared budget.
PERIODIC_RECHECK = Notification("review")
_REVIEW_S = 20


class FeedSource(Protocol):
    """The part of a server that a feed reads from."""

    @property
    def database(self) -> Database: ...
    @property
    def notifier(self) -> Notifier: ...
    @property
    def clock(self) -> Callable[[], datetime]: ...


class ShuttingDown(Exception):
    """Raised to a follower when the server is stopping, which means that its client should connect again."""


@dataclass(eq=False)
class Follower:
    buffer: SendBuffer
    caller: Caller


F = TypeVar("F", bound=Follower)


class Feed(ABC, Generic[F]):
    # How long the feed collects further notifications before it acts on the first.
    gather_s = 0.0

    def __init__(self, source: FeedSource) -> None:
        self.source = source
        self.followers: set[F] = set()
        self._listener = Listener()
        # The followers whose token has not been checked since the directory last changed.
        self._unchecked: set[F] = set()
        self._directory_changes = source.notifier.directory_changes
        self._is_behind = False

    @abstractmethod
    def topics(self) -> Iterable[str]:
        """Returns the notification topics to listen to besides `DIRECTORY`. It is called before each round."""

    @abstractmethod
    async def serve(self, notifications: set[Notification]) -> float:
        """Runs one round, and returns the seconds to pause before the next."""

    def gathering_s(self, notifications: set[Notification]) -> float:
        """Returns how long after the first of these notifications the round starts. A later one may shorten that."""
        return self.gather_s

    def add(self, follower: F) -> None:
        self.followers.add(follower)
        self._unchecked.add(follower)
        self.wake()

    def remove(self, follower: F) -> None:
        self.followers.remove(follower)
        self._unchecked.discard(follower)

    def wake(self) -> None:
        """Asks for another round."""
        self._listener.hear(_WOKEN)

    def hurry(self) -> None:
        """Asks for another round, with no pause before it."""
        self._is_behind = True

    @property
    def is_directory_unchanged(self) -> bool:
        """Whether people, agents, settings and tokens are unchanged since the followers' tokens were last checked."""
        return self._directory_changes == self.source.notifier.directory_changes

    async def check_tokens(self) -> set[F]:
        """Rechecks followers' tokens where needed, and returns the followers whose session ended or whose role changed.

        Call it last before sending, and send nothing to the followers that it returns.
        """
        if not self.is_directory_unchanged:
            self._directory_changes, self._unchecked = self.source.notifier.directory_changes, set(self.followers)
        if not self._unchecked:
            return set()
        checked, self._unchecked, changed = self._unchecked, set(), set()
        digests = {follower.buffer.digest for follower in checked}
        holders = await self.source.database.read(valid_token_holders, digests, self.source.clock())
        for follower in checked:
            was = follower.caller
            if holder := holders.get(follower.buffer.digest):
                follower.caller, follower.buffer.expires_at = holder
            else:
                follower.buffer.end(Unauthenticated("your session has ended; sign in again"))
            if not holder or follower.caller != was:
                changed.add(follower)
                self.wake()
        return changed

    async def run(self) -> None:
        ending: Callable[[], Exception] = ShuttingDown
        try:
            await self._serve_until_closed()
        except Exception as error:
            if not (cause := outage_of(error)):
                log.exception("A live feed failed, and its readers will connect again")
            ending = lambda: Unavailable(cause or "the feed failed")  # noqa: E731
        for follower in self.followers:
            follower.buffer.end(ending())

    async def _serve_until_closed(self) -> None:
        notifier, notifications = self.source.notifier, set[Notification]()
        review_at = time.monotonic() + _REVIEW_S
        while not notifier.closed:
            if time.monotonic() >= review_at:
                review_at, self._unchecked = time.monotonic() + _REVIEW_S, set(self.followers)
                notifications.add(PERIODIC_RECHECK)
            # Nothing is awaited between one round's last wait and the next round's `listen`, so no notification is
            # lost.
            with notifier.listen(DIRECTORY, *self.topics()) as self._listener:
                self._is_behind = False
                rest_s = await self.serve(notifications)
                if self._is_behind:
                    notifications = await self._listener.wait(0)
                    continue
                await asyncio.sleep(rest_s)
                notifications = await self._listener.wait(review_at - time.monotonic())
                notified_at = time.monotonic()
                while (left_s := notified_at + self.gathering_s(notifications) - time.monotonic()) > 0:
                    notifications |= await self._listener.wait(left_s)


class Feeds:
    """Holds a server's running feeds. A feed is one loop of reads that serves many connections."""

    def __init__(self) -> None:
        self._running: dict[Hashable, tuple[Feed[Any], asyncio.Task[None]]] = {}

    def disconnect_all(self, cause: str) -> None:
        """Ends every connection, so that its client connects again."""
        for feed, _ in self._running.values():
            for follower in feed.followers:
                follower.buffer.end(Unavailable(cause))

    @asynccontextmanager
    async def following(self, key: Hashable, make: Callable[[], Feed[F]], follower: F) -> AsyncIterator[None]:
        """Adds a follower to the feed with this key. The first to join starts it, and the last to leave ends it."""
        if key not in self._running or self._running[key][1].done():
            feed = make()
            # Use an empty context, because the feed is no part of the request that happened to start it.
            self._running[key] = feed, asyncio.create_task(feed.run(), context=Context())
        feed, task = running = self._running[key]
        feed.add(follower)
        try:
            yield
        finally:
            feed.remove(follower)
            if not feed.followers:
                if self._running.get(key) is running:
                    del self._running[key]
                task.cancel()
                await asyncio.wait([task])
