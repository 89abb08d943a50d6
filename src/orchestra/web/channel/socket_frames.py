"""Renders a lane's entries, and encodes them as socket frames once for all open pages."""

import json
import operator
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import takewhile

from markupsafe import Markup

from orchestra.core.people.permissions import Caller
from orchestra.queries.channels.channel_state import ChannelState
from orchestra.queries.channels.entries import CardEntry, CutShortEntry, Entry, MessageEntry
from orchestra.queries.streams.feeds import Follower
from orchestra.web.markdown_renderer import Renderer
from orchestra.web.templating import render


async def draw_entries(
    renderer: Renderer, state: ChannelState, entries: Iterable[Entry], *, is_root: bool = False
) -> Markup:
    drawn = [(entry, await _body(renderer, state, entry)) for entry in entries]
    return Markup(render("channel/entry.html", entries=drawn, state=state, is_root=is_root))


def render_channel_state(state: ChannelState) -> list[str]:
    """Renders a channel's current state as a list of HTML elements, one for each part of the page.

    No value can contain the comment that separates them, since `<` is escaped.
    """
    return render("channel/state.html", state=state).split("<!---->")


def mentionable(state: ChannelState, *, by_agent: bool) -> frozenset[str]:
    return state.handles | {"you" if by_agent else "all"}


def layout_of(state: ChannelState) -> str:
    """Returns a key for what a page cannot update in place. When the key changes, the page is reloaded."""
    lanes = "both" if state.access.reads_backstage else "front"
    return f"{state.access.channel.mode}-{lanes}{'-direct' if state.direct else ''}"


async def _body(renderer: Renderer, state: ChannelState, entry: Entry) -> Markup | None:
    if isinstance(entry, CutShortEntry):
        return await renderer.finished(entry.text, frozenset())
    if isinstance(entry, MessageEntry) and entry.message.edited_at:
        # A mention that an edit added has reached nobody, so it is not drawn as one.
        routing = entry.message.routing
        reached = {*routing.get("woke", ()), *routing.get("answered", ()), *routing.get("notified", ())}
        return await renderer.finished(entry.message.text, state.handles & reached)
    if isinstance(entry, MessageEntry) and (kind := entry.message.author_kind) != "system":
        folder = f"/api/v1/channels/{state.access.channel.name}/attachments"
        attached = entry.message.attachments or ()
        files = {target: f"{folder}/{file['id']}" for file in attached for target in file.get("links", ())}
        return await renderer.finished(entry.message.text, mentionable(state, by_agent=kind == "agent"), files)
    return None


@dataclass(frozen=True, eq=False)
class PageSnapshot:
    """A page's HTML apart from its entries: the parts of the channel's state, and each draft's blocks by element id."""

    parts: Sequence[str]
    drafts: Mapping[str, tuple[str, ...]]


@dataclass(frozen=True)
class SharedEntry:
    html: str
    # The variants that the entry's author and the people whom it mentions see, by handle.
    personal: Mapping[str, str]


_BLANK = PageSnapshot([], {})


def encoded(frame: Mapping[str, object]) -> str:
    return json.dumps(frame, separators=(",", ":"), ensure_ascii=False)


class Frames:
    """Builds and caches the frames that bring one group's pages up to `picture`.

    They also carry these entries, and this cursor if it has moved.
    """

    def __init__(self, picture: PageSnapshot, entries: list[SharedEntry], cursor: int | None) -> None:
        self._picture, self._entries, self._cursor = picture, entries, cursor
        self._involved = {handle for entry in entries for handle in entry.personal}
        self._written: dict[tuple[str, PageSnapshot | None], str] = {}

    def to(self, handle: str, had: PageSnapshot | None) -> str:
        """Returns the frame for a reader whose page shows `had`, or an empty string if nothing has changed."""
        key = (handle if handle in self._involved else "", had)
        if (frame := self._written.get(key)) is None:
            frame = self._written[key] = self._write(handle, had or _BLANK)
        return frame

    def _write(self, handle: str, had: PageSnapshot) -> str:
        frame = {
            "entries": "".join(entry.personal.get(handle, entry.html) for entry in self._entries),
            "cursor": self._cursor,
            # Send only the parts that changed, or each tool call would resend a long diff or punch list.
            "state": "".join(part for part in self._picture.parts if part not in had.parts),
            "drafts": {
                name: _changed_blocks(had.drafts.get(name, ()), blocks)
                for name, blocks in self._picture.drafts.items()
                if had.drafts.get(name) != blocks
            },
        }
        return encoded(news) if (news := {name: value for name, value in frame.items() if value}) else ""


def _changed_blocks(had: Sequence[str], blocks: Sequence[str]) -> dict[str, object]:
    """Returns how many of a draft's blocks the page keeps, and the blocks that replace the rest."""
    kept = sum(takewhile(bool, map(operator.eq, had, blocks)))
    return {"kept": kept, "blocks": blocks[kept:]}


async def draw_shared_entries(
    renderer: Renderer, state: ChannelState, entries: list[Entry], readers: Sequence[Follower]
) -> list[SharedEntry]:
    """Renders entries once for all readers, who must be of the kind that `state` was read for.

    Only an entry's writer and the people whom it mentions need a variant of their own.
    """
    handles = {reader.caller.handle for reader in readers} if entries else set()

    async def drawn(entry: Entry, handle: str) -> str:
        access = replace(state.access, caller=Caller(handle, state.access.caller.admin))
        return await draw_entries(renderer, replace(state, access=access), [entry])

    shared = []
    for entry in entries:
        notified = entry.message.routing.get("notified", ()) if isinstance(entry, MessageEntry) else ()
        writer = (entry.card.decided_by or "") if isinstance(entry, CardEntry) else entry.author
        personal = {writer: await drawn(entry, writer)} if writer in handles else {}
        if mentioned := handles.intersection(notified) - {entry.author}:
            personal |= dict.fromkeys(mentioned, await drawn(entry, min(mentioned)))
        bystander = next((handle for handle in handles if handle not in personal), None)
        shared.append(SharedEntry(await drawn(entry, bystander) if bystander else "", personal))
    return shared
