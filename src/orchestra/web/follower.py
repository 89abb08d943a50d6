"""Follows one channel for one page, from the page's cursor. Catching up and keeping up are the same thing."""

from orchestra.actions.act import Actions
from orchestra.core.access import Caller
from orchestra.feed.access import visit
from orchestra.feed.entries import Entry
from orchestra.feed.scene import Scene, scene_of
from orchestra.feed.timeline import entries_after
from orchestra.store.rows import Reader
from orchestra.web.fragments import draw_entries, draw_scene, layout_of, mentionable
from orchestra.web.renderer import Renderer

_EVENTS_PER_FRAME = 200

Frame = dict[str, object]


class OutOfDate(Exception):
    """No update can make the page right; it has to be loaded again."""


class Follower:
    def __init__(self, actions: Actions, renderer: Renderer, channel: str, cursor: int, layout: str) -> None:
        self._actions, self._renderer = actions, renderer
        self._channel, self._cursor, self._layout = channel, cursor, layout
        self._scene: Scene | None = None
        self._writing: set[int] = set()
        # What the page already has.
        self._scene_parts: list[str] = []
        self._drafts: dict[str, str] = {}
        # There is more to send, though no bell will ring for it.
        self.is_behind = False

    async def news(self, caller: Caller, *, has_events: bool) -> Frame:
        """A reply and the end of its draft are in one frame, so the page never shows both or neither."""
        frame: Frame = {}
        scene = self._scene
        # No event says that a retry has worked, or that its text was cleared. The scene tells by the draft.
        wrote, self._writing = self._writing, self._turns_with_text()
        if scene is None or has_events or self._cursor < scene.visit.channel.seq or self._writing != wrote:
            scene = self._scene = await self._catch_up(caller, frame)
        self.is_behind = self._cursor < scene.visit.channel.seq
        if drafts := await self._changed_drafts(scene):
            frame["drafts"] = drafts
        return frame

    async def _catch_up(self, caller: Caller, frame: Frame) -> Scene:
        scene, entries, cursor = await self._actions.database.read(self._read, caller)
        # A cursor from the future means that the database was put back to an earlier copy.
        if layout_of(scene) != self._layout or cursor > scene.visit.channel.seq:
            raise OutOfDate
        if entries:
            frame["entries"] = await draw_entries(self._renderer, scene, entries)
        if cursor != self._cursor:
            frame["cursor"] = self._cursor = cursor
        had, self._scene_parts = self._scene_parts, draw_scene(scene)
        # Part by part, or each tool call would send a long diff or punch list again.
        if changed := "".join(part for part in self._scene_parts if part not in had):
            frame["scene"] = changed
        self._renderer.forget_drafts_except(self._actions.drafts.turns())
        return scene

    def _read(self, db: Reader, caller: Caller) -> tuple[Scene, list[Entry], int]:
        seen = visit(db, caller, self._channel)
        entries, cursor = entries_after(db, seen, self._cursor, _EVENTS_PER_FRAME)
        authors = (entry.author for entry in entries)
        return scene_of(db, seen, self._actions.drafts, self._actions.clock(), authors), entries, cursor

    def _turns_with_text(self) -> set[int]:
        unfinished = self._scene.work if self._scene else []
        return {work.turn for work in unfinished if self._actions.drafts.text(work.turn, work.attempt)}

    async def _changed_drafts(self, scene: Scene) -> dict[str, str]:
        had, self._drafts = self._drafts, {}
        for work in scene.work:
            draft = self._actions.drafts.get(work.turn)
            if work.is_shown and draft and draft.attempt == work.attempt:
                html, is_newest = await self._renderer.draft(work.turn, draft.text, mentionable(scene, by_agent=True))
                self._drafts[f"draft-{work.turn}-{work.attempt}"] = html
                self.is_behind |= not is_newest
        return {element: html for element, html in self._drafts.items() if had.get(element) != html}
