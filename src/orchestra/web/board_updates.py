"""Tells each tab that shows a board when to load it again."""

import re
from collections.abc import Callable, Iterable

from orchestra.live.notifier import Notification, threads_of
from orchestra.queries.channels.channel_list import attention_topic
from orchestra.queries.channels.sidebar import Sidebar
from orchestra.queries.streams.feeds import Follower
from orchestra.web.channel.socket_frames import encoded

_BOARD = re.compile(r"(?:/channels/([^/]+))?/board")


class OpenBoards:
    """The tabs of a feed that show a board, each with the topics on which its board may change."""

    def __init__(self, wake: Callable[[], None]) -> None:
        self._wake = wake
        self._topics: dict[Follower, frozenset[str]] = {}
        # The tabs that are to be told in the feed's next round.
        self._owed: set[Follower] = set()

    @property
    def topics(self) -> set[str]:
        return set().union(*self._topics.values())

    def update(self, tabs: Iterable[tuple[Follower, str, Sidebar]], notifications: set[Notification]) -> None:
        """Ends a round of the feed. `tabs` has each tab with its path and its sidebar."""
        heard = {notification.topic for notification in notifications}
        before, owed, self._owed = self._topics, self._owed, set()
        self._topics = {tab: topics for tab, path, sidebar in tabs if (topics := _topics(tab, path, sidebar))}
        for tab, topics in self._topics.items():
            if topics != before.get(tab):
                # The new topics are listened to from the next round. A board that loads sooner could miss a change.
                self._owed.add(tab)
                self._wake()
            elif tab in owed or not heard.isdisjoint(topics):
                self._tell(tab)

    def _tell(self, tab: Follower) -> None:
        if tab.buffer.is_open_to_more:
            tab.buffer.put(encoded({"board": True}))
        else:
            self._owed.add(tab)
            tab.buffer.when_drained(self._wake)


def _topics(tab: Follower, path: str, sidebar: Sidebar) -> frozenset[str]:
    if not (board := _BOARD.fullmatch(path)):
        return frozenset()
    shown = [each.id for each in sidebar.listed if each.name == board[1]] if board[1] else sidebar.joined
    return frozenset([attention_topic(tab.caller.handle), *map(threads_of, shown)])
