"""Draws the entries of a lane. The page, its older history and its live updates all get them from here."""

from collections.abc import Iterable

from markupsafe import Markup

from orchestra.feed.entries import CutShort, Entry, Said
from orchestra.feed.scene import Scene
from orchestra.web.renderer import Renderer
from orchestra.web.templating import render


async def draw_entries(renderer: Renderer, scene: Scene, entries: Iterable[Entry]) -> Markup:
    drawn = [(entry, await _body(renderer, scene, entry)) for entry in entries]
    return Markup(render("fragments/entry.html", entries=drawn, scene=scene))


def draw_scene(scene: Scene) -> list[str]:
    """Its parts, each one element. No value can hold the comment that divides them, since `<` is escaped."""
    return render("fragments/scene.html", scene=scene).split("<!---->")


def mentionable(scene: Scene, *, by_agent: bool) -> frozenset[str]:
    return scene.handles | {"you" if by_agent else "all"}


def layout_of(scene: Scene) -> str:
    """What a page cannot change in place. When this changes, the page is loaded again."""
    return f"{scene.visit.channel.mode}-{'both' if scene.visit.reads_backstage else 'front'}"


async def _body(renderer: Renderer, scene: Scene, entry: Entry) -> Markup | None:
    if isinstance(entry, CutShort):
        return await renderer.finished(entry.text, frozenset())
    if isinstance(entry, Said) and (kind := entry.message.author_kind) != "system":
        return await renderer.finished(entry.message.text, mentionable(scene, by_agent=kind == "agent"))
    return None
