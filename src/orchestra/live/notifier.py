"""Tells readers that there is something new. A reader then reads from its own cursor."""

import asyncio
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import NamedTuple

from orchestra.store.rows import Reader


class Notification(NamedTuple):
    topic: str
    # Narrows down what to read. None means all that the topic covers.
    detail: int | None = None
    # The result of the listener's `read_ahead`. Only the node that made the commit has it.
    ahead: object = None


ReadAhead = Callable[[Reader, int], object]

# People, agents, channels' settings or tokens have changed.
DIRECTORY = "directory"
# Some channel has a new message. The detail is its id.
MESSAGES = "messages"


def events_of(channel_id: int) -> str:
    return f"events/{channel_id}"


def threads_of(channel_id: int) -> str:
    """Returns the topic for new events in any of a channel's threads. The detail is the thread's id."""
    return f"threads/{channel_id}"


def drafts_of(channel_id: int) -> str:
    """Returns the topic for changes to a channel's reply drafts. The detail is a turn's id."""
    return f"drafts/{channel_id}"


def orders_for(host_key: str) -> str:
    """Returns the topic for changes to a host's orders. The detail is a generation's id."""
    return f"orders/{host_key}"


def jobs_for(host_key: str) -> str:
    return f"jobs/{host_key}"


def requests_to(provider: str) -> str:
    """Returns the topic for a request leaving a provider's queue."""
    return f"requests/{provider}"


class Listener:
    def __init__(self) -> None:
        self._notifications: set[Notification] = set()
        self._notified = asyncio.Event()

    def hear(self, notification: Notification) -> None:
        self._notifications.add(notification)
        self._notified.set()

    async def wait(self, seconds: float | None = None) -> set[Notification]:
        """Waits for notifications, and returns all since the last wait. The set is empty if the time ran out first."""
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                await self._notified.wait()
        self._notified.clear()
        notifications, self._notifications = self._notifications, set()
        return notifications


class Notifier:
    """Passes notifications to the listeners of their topics. Use it on the event loop only."""

    def __init__(self) -> None:
        self._listeners: defaultdict[str, set[Listener]] = defaultdict(set)
        # Streams end when they see this, so that they do not hold up a shutdown.
        self.closed = False
        self.directory_changes = 0
        # Every commit increments this, even one that has no notifications.
        self.times_notified = 0
        self._read_ahead: dict[str, ReadAhead] = {}

    @contextmanager
    def listen(self, *topics: str, read_ahead: ReadAhead | None = None) -> Iterator[Listener]:
        """Collects the notifications of these topics. Listen first and read second, or one may fall between the two.

        `read_ahead` is what the listener would read on a notification with a detail. The action then reads that in its
        own transaction, and the notification carries the result. Only a topic's newest listener gets this.
        """
        self._read_ahead |= dict.fromkeys(topics, read_ahead) if read_ahead else {}
        listener = Listener()
        for topic in topics:
            self._listeners[topic].add(listener)
        try:
            yield listener
        finally:
            for topic in topics:
                self._listeners[topic].discard(listener)
                if not self._listeners[topic]:
                    del self._listeners[topic]
                if read_ahead and self._read_ahead.get(topic) is read_ahead:
                    del self._read_ahead[topic]

    def with_read_ahead(self, db: Reader, notification: Notification) -> Notification:
        """Adds what the topic's listener asked to have read. Unlike the other methods, it runs on a writer's thread."""
        topic, detail, _ = notification
        read = self._read_ahead.get(topic)
        return Notification(topic, detail, read(db, detail)) if read and detail is not None else notification

    def notify(self, notifications: Iterable[Notification]) -> None:
        self.times_notified += 1
        for notification in notifications:
            self.directory_changes += notification.topic == DIRECTORY
            for listener in self._listeners.get(notification.topic, ()):
                listener.hear(notification)

    def notify_all(self) -> None:
        self.notify([Notification(topic) for topic in {DIRECTORY, *self._listeners}])

    def close(self) -> None:
        self.closed = True
        self.notify_all()
