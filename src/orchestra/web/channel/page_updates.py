"""Keeps every open page of one channel up to date, reading and rendering once for each kind of reader."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import partial

from orchestra.actions.context import Actions
from orchestra.live.notifier import DIRECTORY, Notification, drafts_of, events_of
from orchestra.queries.channels.channel_state import ChannelState, channel_state_of
from orchestra.queries.channels.entries import Entry, MessageEntry
from orchestra.queries.channels.timeline import entries_after
from orchestra.queries.streams.audience import Kind, ReaderGroup
from orchestra.queries.streams.broadcast import Broadcast, Subscriber
from orchestra.store.rows import Reader
from orchestra.web.channel.socket_frames import (
    Frames,
    PageSnapshot,
    draw_shared_entries,
    layout_of,
    mentionable,
    render_channel_state,
)
from orchestra.web.markdown_renderer import Renderer

_EVENTS_PER_FRAME = 200
# The most message text in one frame for a tab that is catching up. Other tabs wait while its frame is rendered.
_CATCH_UP_CHARS = 20_000
# How long changes to drafts are collected for one frame. A host sends those of all its agents within this time.
_GATHER_DRAFTS_S = 0.01


class OutOfDate(Exception):
    """Raised when no update can bring a page up to date, so that it has to be reloaded."""


@dataclass(frozen=True, eq=False)
class _Shown:
    """What some pages show, and the state that it was rendered from. Up-to-date tabs of one kind share one."""

    kind: Kind
    state: ChannelState
    picture: PageSnapshot
    read_in_round: int
    # The turns that have draft text. No event reports that a retry has worked or that a draft was cleared, so a change
    # in this set is what shows that the state must be read again.
    writing: frozenset[int]


@dataclass(eq=False)
class Tab(Subscriber):
    layout: str = ""
    shown: _Shown | None = None


@dataclass(frozen=True)
class _Update:
    """The next update for one group of tabs that have the same access and cursor."""

    tabs: list[Tab]
    cursor: int
    entries: list[Entry]
    # Its drafts are not rendered yet, and neither is the channel's state if `picture` has no parts.
    shown: _Shown


class ChannelFeed(Broadcast[Tab]):
    usual_rest_s = 0.02

    def __init__(self, actions: Actions, channel_id: int, renderer: Renderer) -> None:
        super().__init__(actions, channel_id)
        self._renderer, self._drafts = renderer, actions.drafts

    def topics(self) -> Iterable[str]:
        return [*super().topics(), drafts_of(self.channel_id)]

    def gathering_s(self, notifications: set[Notification]) -> float:
        is_urgent = not notifications.isdisjoint([Notification(events_of(self.channel_id)), Notification(DIRECTORY)])
        return 0 if is_urgent else _GATHER_DRAFTS_S

    async def update(self, subscribers: list[Tab]) -> None:
        """Sends each tab a frame with what has changed.

        A reply and the removal of its draft are in one frame, so a page never shows both or neither.
        """
        if (news := self._without_reading(subscribers)) is None:
            foremost = max((tab.cursor for tab in self.followers), default=0)
            news = await self.read(subscribers, partial(self._read, foremost=foremost))
            self._renderer.forget_drafts_except(self._drafts.turns())
        drawn: dict[_Shown, _Shown] = {}
        ready = []
        for each in news:
            shown = drawn[each.shown] = drawn.get(each.shown) or await self._draw(each.shown)
            entries = await draw_shared_entries(self._renderer, shown.state, each.entries, each.tabs)
            cursor = each.cursor if each.cursor != each.tabs[0].cursor else None
            ready.append((each, shown, Frames(shown.picture, entries, cursor)))
        changed = await self.check_tokens()
        for each, shown, frames in ready:
            layout, seq = layout_of(shown.state), shown.state.access.channel.seq
            if each.cursor < seq:
                self.request_another_round(each.tabs)
            for tab in each.tabs:
                if tab in changed:
                    tab.shown = None
                # A cursor beyond the channel's seq means that the database was restored from a backup.
                elif tab.layout != layout or each.cursor > seq:
                    tab.buffer.end(OutOfDate())
                else:
                    if frame := frames.to(tab.caller.handle, tab.shown.picture if tab.shown else None):
                        tab.buffer.put(frame)
                    tab.cursor, tab.shown = each.cursor, shown

    def _without_reading(self, tabs: list[Tab]) -> list[_Update] | None:
        """Builds the updates without the database if only drafts can have changed. Otherwise returns None."""
        alike: defaultdict[tuple[_Shown, int], list[Tab]] = defaultdict(list)
        for tab in tabs:
            shown = tab.shown
            if (
                shown is None
                or shown.read_in_round < self.events_notified_round
                or tab.cursor < shown.state.access.channel.seq
            ):
                return None
            alike[shown, tab.cursor].append(tab)
        if any(shown.writing != self._writing(shown.state) for shown, _ in alike):
            return None
        return [_Update(group, cursor, [], shown) for (shown, cursor), group in alike.items()]

    def _read(self, db: Reader, groups: list[ReaderGroup[Tab]], foremost: int) -> list[_Update]:
        by_kind: defaultdict[Kind, list[ReaderGroup[Tab]]] = defaultdict(list)
        for group in groups:
            by_kind[group.kind].append(group)
        news = []
        for kind, same_kind in by_kind.items():
            found = [_next_entries(db, group, is_behind=group.cursor < foremost) for group in same_kind]
            if shown := None if same_kind[1:] else self._still_true(same_kind[0], found[0][0]):
                shown = replace(shown, state=replace(shown.state, access=same_kind[0].access), read_in_round=self.round)
            else:
                authors = (entry.author for entries, _ in found for entry in entries)
                # Check the drafts before reading the state, so that a draft that begins in between causes another read.
                with_text = {turn for turn in self._drafts.turns() if self._has_text(turn)}
                state = channel_state_of(db, same_kind[0].access, self._drafts, self.source.clock(), authors)
                shown = _Shown(kind, state, PageSnapshot([], {}), self.round, self._writing(state) & with_text)
            news += [
                _Update(it.readers, end, entries, shown) for it, (entries, end) in zip(same_kind, found, strict=True)
            ]
        return news

    def _still_true(self, group: ReaderGroup[Tab], entries: list[Entry]) -> _Shown | None:
        """Returns what the group already shows if that can be reused, or None.

        It can be reused if the only new events are messages from humans whom the state already names.
        """
        shown = group.readers[0].shown
        if shown is None or shown.kind != group.kind or shown.read_in_round < self.directory_notified_round:
            return None
        chat = [it for it in entries if isinstance(it, MessageEntry) and it.seq and it.message.author_kind == "human"]
        is_true = (
            group.access.channel.seq - len(chat) == group.cursor == shown.state.access.channel.seq
            and all(entry.author in shown.state.names for entry in chat)
            and shown.writing == self._writing(shown.state)
            and all(tab.shown is shown for tab in group.readers)
        )
        return shown if is_true else None

    async def _draw(self, shown: _Shown) -> _Shown:
        state, texts, ids = shown.state, {}, {}
        # Drafts are newer than the snapshot, and someone may have been removed since. The next round sends them.
        for work in state.work if self.is_directory_unchanged else ():
            if work.is_shown and (draft := self._drafts.get(work.turn)) and draft.attempt == work.attempt:
                texts[work.turn], ids[work.turn] = draft.text, f"draft-{work.turn}-{work.attempt}"
        names = mentionable(state, by_agent=True) if texts else frozenset()
        rendered = await self._renderer.drafts(texts, names)
        if not all(turn in rendered and rendered[turn].is_of(text, names) for turn, text in texts.items()):
            self.wake()
        drafts = {ids[turn]: draft.blocks for turn, draft in rendered.items()}
        return replace(shown, picture=PageSnapshot(shown.picture.parts or render_channel_state(state), drafts))

    def _writing(self, state: ChannelState) -> frozenset[int]:
        return frozenset(work.turn for work in state.work if self._drafts.text(work.turn, work.attempt))

    def _has_text(self, turn: int) -> bool:
        return bool((draft := self._drafts.get(turn)) and draft.text)


def _next_entries(db: Reader, group: ReaderGroup[Tab], *, is_behind: bool) -> tuple[list[Entry], int]:
    """Returns a group's next entries and the cursor after them. A group that is behind gets a smaller batch."""
    entries, end = entries_after(db, group.access, group.cursor, _EVENTS_PER_FRAME)
    chars = 0
    for entry in entries if is_behind else ():
        chars += len(entry.message.text) if isinstance(entry, MessageEntry) else 0
        if chars >= _CATCH_UP_CHARS and entry.seq and entry.seq < end:
            return entries_after(db, group.access, group.cursor, entry.seq - group.cursor)
    return entries, end
