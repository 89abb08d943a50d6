"""Keeps open pages up to date with what another channel's events change: a channel's threads, and a thread's root.

Those events are not under the page's cursor, so each feed sends how things stand now whenever a tab connects.
"""

from collections.abc import Iterable
from dataclasses import dataclass, field

from orchestra.actions.context import Actions
from orchestra.core.people.permissions import Caller
from orchestra.live.notifier import Notification, events_of, threads_of
from orchestra.queries.channels.channel_list import attention_topic
from orchestra.queries.channels.channel_state import ChannelState, channel_state_of
from orchestra.queries.channels.entries import MessageEntry
from orchestra.queries.channels.thread_parts import count_busy_threads, followers_of
from orchestra.queries.streams.audience import ReaderGroup
from orchestra.queries.streams.broadcast import Broadcast, Subscriber
from orchestra.queries.threads.listing import has_threads
from orchestra.store.rows import Reader
from orchestra.web.channel.root_message import draw_root, root_entry_of
from orchestra.web.channel.socket_frames import encoded
from orchestra.web.markdown_renderer import Renderer
from orchestra.web.templating import render

_REST_S = 0.25
# Past this many changed threads, a tab is told that any may have changed.
_MOST_IDS = 200


@dataclass(eq=False)
class ChannelTab(Subscriber):
    is_new: bool = True
    # The threads that have changed since the tab was last told. None stands for any thread.
    changed: set[int | None] = field(default_factory=set)
    busy: int | None = None
    # Whether its reader may have read or unfollowed a thread since the tab was last told.
    has_read: bool = False


class ThreadChangesFeed(Broadcast[ChannelTab]):
    """Tells a channel's tabs which threads have changed, how many are busy, and when their reader has read one.

    It reads no summary. Only a tab knows which root messages it has loaded, and it asks for the lines of those.
    """

    least_rest_s = _REST_S

    def __init__(self, actions: Actions, channel_id: int, name: str) -> None:
        super().__init__(actions, channel_id)
        self._name = name
        self._has_threads = False

    def topics(self) -> Iterable[str]:
        return [threads_of(self.channel_id), *{attention_topic(tab.caller.handle) for tab in self.followers}]

    async def serve(self, notifications: set[Notification]) -> float:
        changed = {each.detail for each in notifications if each.topic == threads_of(self.channel_id)}
        for tab in self.followers if changed else ():
            tab.changed = both if len(both := tab.changed | changed) <= _MOST_IDS else {None}
        heard = {each.topic for each in notifications}
        for tab in self.followers if self._has_threads else ():
            tab.has_read |= attention_topic(tab.caller.handle) in heard
        return await super().serve(notifications)

    async def update(self, subscribers: list[ChannelTab]) -> None:
        for tab in (each for each in subscribers if each.has_read):
            tab.buffer.put(encoded({"read": True}))
            tab.has_read = False
        if not (tabs := [tab for tab in subscribers if tab.is_new or tab.changed]):
            return
        self._has_threads, busy = await self.read(tabs, self._read)
        activity = render("channel/thread-updates.html", busy=busy, channel=self._name)
        refused = await self.check_tokens()
        for tab in (each for each in tabs if each not in refused):
            if self._has_threads or tab.changed:
                ids = "all" if tab.is_new or None in tab.changed else sorted(filter(None, tab.changed))
                tab.buffer.put(encoded({"threads": ids} | ({"state": activity} if busy != tab.busy else {})))
                tab.busy = busy
            tab.is_new, tab.changed = False, set()

    def _read(self, db: Reader, _: list[ReaderGroup[ChannelTab]]) -> tuple[bool, int]:
        has_any = has_threads(db, self.channel_id)
        return has_any, count_busy_threads(db, self.channel_id) if has_any else 0


@dataclass(eq=False)
class ThreadTab(Subscriber):
    root: str = ""
    follows: bool | None = None


class ThreadTopFeed(Broadcast[ThreadTab]):
    """Sends a thread's tabs its root message, which is edited and redacted in the channel, and each one's Follow."""

    least_rest_s = _REST_S

    def __init__(self, actions: Actions, thread_id: int, home_id: int, renderer: Renderer) -> None:
        super().__init__(actions, thread_id)
        self._home_id, self._renderer, self._drafts = home_id, renderer, actions.drafts
        self._drawn_from: tuple[ChannelState, MessageEntry] | None = None
        # The root message as each reader sees it, since its buttons depend on who wrote it and who owns the channel.
        self._html: dict[Caller, str] = {}

    def topics(self) -> Iterable[str]:
        people = {attention_topic(tab.caller.handle) for tab in self.followers}
        return [*super().topics(), events_of(self._home_id), *people]

    async def update(self, subscribers: list[ThreadTab]) -> None:
        followers, changed = await self.read(subscribers, self._read)
        if changed:
            self._drawn_from, self._html = changed, {}
        if not self._drawn_from:
            return
        for reader in {tab.caller for tab in subscribers} - self._html.keys():
            self._html[reader] = await draw_root(self._renderer, *self._drawn_from, reader)
        refused = await self.check_tokens()
        for tab in (each for each in subscribers if each not in refused):
            follows, html = tab.caller.handle in followers, self._html[tab.caller]
            news = {"root": html} if tab.root != html else {}
            if frame := news | ({"follows": follows} if follows != tab.follows else {}):
                tab.buffer.put(encoded(frame))
            tab.root, tab.follows = html, follows

    def _read(
        self, db: Reader, groups: list[ReaderGroup[ThreadTab]]
    ) -> tuple[set[str], tuple[ChannelState, MessageEntry] | None]:
        """Returns the thread's followers and, if it has changed, what the root message is drawn from."""
        followers = followers_of(db, self.channel_id)
        if not groups:
            return followers, None
        root = root_entry_of(db, thread := groups[0].access.channel)
        if self._drawn_from and (self._drawn_from[0].home.owner, self._drawn_from[1]) == (thread.owner, root):
            return followers, None
        state = channel_state_of(db, groups[0].access, self._drafts, self.source.clock(), [root.author])
        return followers, (state, root)
