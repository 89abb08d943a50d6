"""Keeps the list of channels, and its counts, up to date in every open tab.

A new message changes only its channel's unread counts, which are read for all members at once. Any other change, such
as a reply in a thread, causes the whole list to be read again, for each person whom it may concern.
"""

import asyncio
from collections.abc import Iterable
from dataclasses import dataclass, replace
from itertools import islice

from orchestra.core.people.permissions import Caller
from orchestra.live.notifier import DIRECTORY, MESSAGES, Notification, events_of, threads_of
from orchestra.queries.channels.ancestors import home_id
from orchestra.queries.channels.channel_list import ListedChannel, attention_topic, channel_list
from orchestra.queries.erasure.pending import ERASED
from orchestra.queries.streams.audience import unread_in
from orchestra.queries.streams.feeds import Feed, FeedSource, Follower
from orchestra.store.rows import Reader
from orchestra.store.tables import Channel
from orchestra.web.board_updates import OpenBoards
from orchestra.web.channel.socket_frames import encoded
from orchestra.web.templating import render

_REST_S = 0.2
_LISTS_PER_ROUND = 50

_List = tuple[ListedChannel, ...]


@dataclass(eq=False)
class Sidebar(Follower):
    path: str
    shown: _List | None = None


class UnreadCountsFeed(Feed[Sidebar]):
    # Wait so that the message itself is sent first. A tab that shows it has often marked it read by then, so no count
    # changes.
    gather_s = 0.1

    def __init__(self, source: FeedSource) -> None:
        super().__init__(source)
        self._lists: dict[Caller, _List] = {}
        # The people whose lists must be read again, in order.
        self._due: dict[Caller, None] = {}
        # The topics of the channels in which each person has inbox items. Any event there may settle one, such as a
        # decision, a stop or a redaction.
        self._watched: dict[Caller, set[str]] = {}
        # The id of every channel that a follower is in, and possibly of others.
        self._joined: set[int] = set()
        self._boards = OpenBoards(self.wake)

    def add(self, follower: Sidebar) -> None:
        """Adds a tab and schedules a fresh read, because its page may be newer than the person's cached list."""
        super().add(follower)
        self._due[follower.caller] = None

    def topics(self) -> Iterable[str]:
        inboxes = {attention_topic(each.caller.handle) for each in self.followers}
        return inboxes.union([MESSAGES, ERASED], self._boards.topics, *self._watched.values())

    async def serve(self, notifications: set[Notification]) -> float:
        # Copy the list before any await, because the topics of followers who arrive later are not listened to yet.
        sidebars = list(self.followers)
        await self.check_tokens()
        self._take_note(notifications, {each.caller for each in sidebars})
        spoken_in = {notification.detail for notification in notifications if notification.topic == MESSAGES}
        callers = list(islice((each for each in self._due if each in self._lists), _LISTS_PER_ROUND))
        for caller in callers:
            del self._due[caller]
        await self._read(callers, self._joined & spoken_in)
        await self._send([each for each in sidebars if each.caller not in self._due])
        await self._tell_of_erasures(sidebars, {each.detail for each in notifications if each.topic == ERASED})
        self._boards.update({each: (each.path, self._lists.get(each.caller, ())) for each in sidebars}, notifications)
        if self._due:
            self.hurry()
        return _REST_S

    def _take_note(self, notifications: set[Notification], callers: set[Caller]) -> None:
        topics = {each.topic for each in notifications}
        present = callers | {each.caller for each in self.followers}
        self._due = {caller: None for caller in self._due if caller in present}
        self._watched = {caller: watched for caller, watched in self._watched.items() if caller in callers}
        for caller in callers:
            is_notified = topics & {attention_topic(caller.handle), *self._watched.get(caller, ())}
            if is_notified or DIRECTORY in topics or caller not in self._lists:
                self._due[caller] = None
        self._lists = {caller: self._lists.get(caller, ()) for caller in callers}

    async def _tell_of_erasures(self, sidebars: list[Sidebar], channel_ids: set[int | None]) -> None:
        """Tells every tab of a channel's readers to refresh after an erasure, since any page may show its text."""
        if ids := tuple(filter(None, channel_ids)):
            channel_ids |= set(map(home_id, await self.source.database.read(lambda db: db.find(Channel, id=ids))))
        for sidebar in sidebars if channel_ids else ():
            joined = (each.id for each in self._lists.get(sidebar.caller, ()))
            if sidebar.caller.admin or None in channel_ids or not channel_ids.isdisjoint(joined):
                sidebar.buffer.put(encoded({"erased": True}))

    async def _read(self, callers: list[Caller], channels: set[int]) -> None:
        def read(db: Reader) -> tuple[list[_List], dict[int, dict[str, int]]]:
            return [tuple(channel_list(db, each)) for each in callers], {each: unread_in(db, each) for each in channels}

        if not (callers or channels):
            return
        lists, unread = await self.source.database.read(read)
        for caller, listed in self._lists.items() if unread else ():
            if any(caller.handle in counts for counts in unread.values()):
                self._lists[caller] = tuple(_recounted(each, unread.get(each.id, {}), caller) for each in listed)
        for caller, listed in zip(callers, lists, strict=True):
            self._lists[caller] = listed
            self._joined.update(each.id for each in listed if each.joined)
            had, watched = self._watched.pop(caller, set()), {events_of(each.id) for each in listed if each.needs_you}
            watched |= {threads_of(each.id) for each in listed if each.has_items_in_threads}
            if watched:
                self._watched[caller] = watched
            # The list was read before the new topics were listened to, so read it again.
            if not watched <= had:
                self._due[caller] = None

    async def _send(self, sidebars: list[Sidebar]) -> None:
        frames: dict[tuple[_List, str], str] = {}
        ready = []
        for sidebar in sidebars:
            if (listed := self._lists.get(sidebar.caller)) is None or listed == sidebar.shown:
                continue
            if not sidebar.buffer.is_open_to_more:
                sidebar.buffer.when_drained(self.wake)
                continue
            if (key := (listed, sidebar.path)) not in frames:
                html = render("shared/channel-list.html", channels=listed, path=sidebar.path)
                frames[key] = encoded({"channels": html})
                # Hundreds of these in a row would hold up everything else.
                await asyncio.sleep(0)
            ready.append((sidebar, listed, frames[key]))
        changed = await self.check_tokens()
        for sidebar, listed, frame in ready:
            if sidebar not in changed:
                sidebar.shown = listed
                sidebar.buffer.put(frame)


def _recounted(channel: ListedChannel, counts: dict[str, int], caller: Caller) -> ListedChannel:
    unread = counts.get(caller.handle, channel.unread)
    return channel if unread == channel.unread else replace(channel, unread=unread)
