"""Keeps the list of channels, and its counts, up to date in every open tab. A tab is sent only the parts that changed.

A new message in a listed channel changes only its unread counts, which are read for all members at once. Any other
change, such as a reply in a thread, causes the sidebar to be read again, for each person whom it may concern.
"""

import asyncio
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from itertools import islice

from orchestra.core.people.permissions import Caller
from orchestra.live.notifier import DIRECTORY, MESSAGES, Notification, events_of, threads_of
from orchestra.queries.channels.ancestors import home_id
from orchestra.queries.channels.channel_list import attention_topic
from orchestra.queries.channels.sidebar import Sidebar, sidebar_of
from orchestra.queries.erasure.pending import ERASED
from orchestra.queries.streams.audience import unread_in
from orchestra.queries.streams.feeds import Feed, FeedSource, Follower
from orchestra.store.rows import Reader
from orchestra.store.tables import Channel
from orchestra.web.board_updates import OpenBoards
from orchestra.web.channel.socket_frames import encoded
from orchestra.web.shell import channel_in
from orchestra.web.templating import render

_REST_S = 0.2
_LISTS_PER_ROUND = 50
# These pages show more than a sidebar holds, and load again with each frame. So they get one after every read.
_SHOWING_MORE = ("/inbox", "/channels")

# Whose sidebar it is, and the name of the channel in view.
_View = tuple[Caller, str | None]


@dataclass(eq=False)
class SidebarTab(Follower):
    path: str
    shown: Sidebar | None = None

    @cached_property
    def in_view(self) -> str | None:
        return channel_in(self.path)

    @property
    def view(self) -> _View:
        return self.caller, self.in_view


class UnreadCountsFeed(Feed[SidebarTab]):
    # Wait so that the message itself is sent first. A tab that shows it has often marked it read by then, so no count
    # changes.
    gather_s = 0.1

    def __init__(self, source: FeedSource) -> None:
        super().__init__(source)
        self._sidebars: dict[_View, Sidebar] = {}
        # The sidebars that must be read again, in order.
        self._due: dict[_View, None] = {}
        # The topics of the channels in which each person has inbox items. Any event there may settle one, such as a
        # decision, a stop or a redaction.
        self._watched: dict[_View, set[str]] = {}
        # The id of every channel that a follower's sidebar lists, and possibly of others.
        self._listed: set[int] = set()
        self._boards = OpenBoards(self.wake)

    def add(self, follower: SidebarTab) -> None:
        """Adds a tab and schedules a fresh read, because its page may be newer than the person's cached sidebar."""
        super().add(follower)
        self._due[follower.view] = None

    def topics(self) -> Iterable[str]:
        inboxes = {attention_topic(each.caller.handle) for each in self.followers}
        return inboxes.union([MESSAGES, ERASED], self._boards.topics, *self._watched.values())

    async def serve(self, notifications: set[Notification]) -> float:
        # Copy the list before any await, because the topics of followers who arrive later are not listened to yet.
        tabs = list(self.followers)
        await self.check_tokens()
        spoken_in = {notification.detail for notification in notifications if notification.topic == MESSAGES}
        views = {each.view for each in tabs}
        self._take_note({each.topic for each in notifications}, spoken_in, views)
        due = list(islice((each for each in self._due if each in views), _LISTS_PER_ROUND))
        for view in due:
            del self._due[view]
        await self._read(due, self._listed & spoken_in)
        await self._send([each for each in tabs if each.view not in self._due])
        await self._tell_of_erasures(tabs, {each.detail for each in notifications if each.topic == ERASED})
        known = [(tab, tab.path, self._sidebars[tab.view]) for tab in tabs if tab.view in self._sidebars]
        self._boards.update(known, notifications)
        if self._due:
            self.hurry()
        return _REST_S

    def _take_note(self, topics: set[str], spoken_in: set[int | None], views: set[_View]) -> None:
        present = views | {each.view for each in self.followers}
        self._due = {view: None for view in self._due if view in present}
        self._watched = {view: watched for view, watched in self._watched.items() if view in views}
        self._sidebars = {view: sidebar for view, sidebar in self._sidebars.items() if view in views}
        for view in views:
            sidebar = self._sidebars.get(view)
            is_notified = attention_topic(view[0].handle) in topics or topics & self._watched.get(view, set())
            if is_notified or DIRECTORY in topics or sidebar is None or spoken_in & sidebar.unlisted:
                self._due[view] = None

    async def _tell_of_erasures(self, tabs: list[SidebarTab], channel_ids: set[int | None]) -> None:
        """Tells every tab of a channel's readers to refresh after an erasure, since any page may show its text."""
        if ids := tuple(filter(None, channel_ids)):
            channel_ids |= set(map(home_id, await self.source.database.read(lambda db: db.find(Channel, id=ids))))
        for tab in tabs if channel_ids else ():
            sidebar = self._sidebars.get(tab.view)
            if tab.caller.admin or None in channel_ids or (sidebar and channel_ids & sidebar.joined):
                tab.buffer.put(encoded({"erased": True}))

    async def _read(self, views: list[_View], channels: set[int]) -> None:
        def read(db: Reader) -> tuple[list[Sidebar], dict[int, dict[str, int]]]:
            return [sidebar_of(db, *each) for each in views], {each: unread_in(db, each) for each in channels}

        if not (views or channels):
            return
        sidebars, unread = await self.source.database.read(read)
        for view, sidebar in self._sidebars.items() if unread else ():
            if theirs := {id: counts[view[0].handle] for id, counts in unread.items() if view[0].handle in counts}:
                self._sidebars[view] = sidebar.recounted(theirs)
        for view, sidebar in zip(views, sidebars, strict=True):
            self._sidebars[view] = sidebar
            self._listed.update(each.id for each in sidebar.listed if each.joined)
            had = self._watched.get(view, set())
            self._watched[view] = {*map(events_of, sidebar.with_items), *map(threads_of, sidebar.with_items_in_threads)}
            # The sidebar was read before the new topics were listened to, so read it again.
            if not self._watched[view] <= had:
                self._due[view] = None

    async def _send(self, tabs: list[SidebarTab]) -> None:
        frames: dict[object, str] = {}
        ready = []
        for tab in tabs:
            if (sidebar := self._sidebars.get(tab.view)) is None or sidebar is tab.shown:
                continue
            if (now := sidebar.drawn) == (before := tab.shown and tab.shown.drawn) and tab.path not in _SHOWING_MORE:
                tab.shown = sidebar
                continue
            if not tab.buffer.is_open_to_more:
                tab.buffer.when_drained(self.wake)
                continue
            if (key := (before, now, tab.path, tab.caller.admin)) not in frames:
                frames[key] = _frame(tab, sidebar)
                # Hundreds of these in a row would hold up everything else.
                await asyncio.sleep(0)
            ready.append((tab, sidebar, frames[key]))
        changed = await self.check_tokens()
        for tab, sidebar, frame in ready:
            if tab not in changed:
                tab.shown = sidebar
                tab.buffer.put(frame)


def _frame(tab: SidebarTab, sidebar: Sidebar) -> str:
    """Returns the frame that brings a tab from the sidebar that it shows to this one."""
    before = tab.shown
    had = set(before.listed if before else ())
    rows = [each for each in sidebar.listed if each.joined and each not in had]
    values = {"before": before, "channels": sidebar, "rows": rows, "path": tab.path, "is_admin": tab.caller.admin}
    frame: dict[str, object] = {"channels": render("shared/channel-list.html", **values)}
    if before is None or _order(before) != _order(sidebar):
        frame["order"] = _order(sidebar)
    return encoded(frame)


def _order(sidebar: Sidebar) -> dict[str, list[int]]:
    return {"channel-list": [each.id for each in sidebar.open], "closed-list": [each.id for each in sidebar.closed]}
