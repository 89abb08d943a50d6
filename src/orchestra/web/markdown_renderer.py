"""Renders Markdown off the event loop, once for all its readers."""

import asyncio
import math
import time
from collections import OrderedDict
from collections.abc import Collection, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

from markupsafe import Markup

from orchestra.text.markdown import render_markdown
from orchestra.text.streaming_markdown import StreamingMarkdown

_KEPT_CHARS = 2_000_000
# The memory that a cache entry takes besides its text.
_OVERHEAD_CHARS = 500
# A draft is not rendered again until several times its last rendering's duration has passed. A page gets all of the
# draft's HTML each time, so the pause is also at least a second for every `_CHARS_PER_S` characters.
_REST_PER_WORK = 4
_CHARS_PER_S = 200_000

_Key = tuple[str, frozenset[str], frozenset[tuple[str, str]]]


@dataclass
class _Rendering:
    text: str
    streaming: StreamingMarkdown
    html: asyncio.Future[str]
    rests_until: float = math.inf


class Renderer:
    """Renders and caches Markdown on one worker thread.

    Each text is a job of its own, so a reader with slow texts takes turns with the others.
    """

    def __init__(self) -> None:
        self._thread = ThreadPoolExecutor(1, "markdown")
        self._running: dict[_Key, asyncio.Future[str]] = {}
        self._kept: OrderedDict[_Key, str] = OrderedDict()
        self._kept_chars = 0
        self._renderings: dict[int, _Rendering] = {}

    async def finished(self, text: str, mentionable: frozenset[str], files: Mapping[str, str] | None = None) -> Markup:
        key = (text, mentionable, frozenset((files or {}).items()))
        if key in self._kept:
            self._kept.move_to_end(key)
            return Markup(self._kept[key])
        if key not in self._running:
            self._running[key] = asyncio.wrap_future(self._thread.submit(render_markdown, text, mentionable, files))
            self._running[key].add_done_callback(lambda _: self._keep(key))
        return Markup(await asyncio.shield(self._running[key]))

    async def draft(self, turn: int, text: str, mentionable: frozenset[str]) -> tuple[Markup, bool]:
        """Returns the newest rendering of a reply in progress, and whether it is of exactly this text.

        If it is not, the caller must ask again later.
        """
        rendering = self._renderings.get(turn)
        if rendering is None or (rendering.text != text and time.monotonic() >= rendering.rests_until):
            streaming = rendering.streaming if rendering else StreamingMarkdown()
            rendering = self._renderings[turn] = self._start_rendering(text, mentionable, streaming)
        return Markup(await asyncio.shield(rendering.html)), rendering.text == text

    def forget_drafts_except(self, turns: Collection[int]) -> None:
        self._renderings = {turn: rendering for turn, rendering in self._renderings.items() if turn in turns}

    def _start_rendering(self, text: str, mentionable: frozenset[str], streaming: StreamingMarkdown) -> _Rendering:
        html = asyncio.wrap_future(self._thread.submit(streaming.render, text, mentionable))
        rendering = _Rendering(text, streaming, html)

        def rest(_: object) -> None:
            rendering.rests_until = time.monotonic() + max(len(text) / _CHARS_PER_S, _REST_PER_WORK * streaming.took_s)

        rendering.html.add_done_callback(rest)
        return rendering

    def _keep(self, key: _Key) -> None:
        if (done := self._running.pop(key)).cancelled() or done.exception():
            return
        self._kept[key] = done.result()
        self._kept_chars += _size(key, done.result())
        while self._kept_chars > _KEPT_CHARS:
            self._kept_chars -= _size(*self._kept.popitem(last=False))


def _size(key: _Key, html: str) -> int:
    return len(key[0]) + len(html) + _OVERHEAD_CHARS
