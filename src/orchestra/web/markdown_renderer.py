"""Renders Markdown off the event loop, once for all its readers."""

import asyncio
import time
from collections import OrderedDict
from collections.abc import Collection, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import Any

from markupsafe import Markup

from orchestra.text.markdown import render_markdown
from orchestra.text.streaming_markdown import RenderedDraft, append_words, render_draft

_KEPT_CHARS = 2_000_000
# The memory that a cache entry takes besides its text.
_OVERHEAD_CHARS = 500
# A draft is not rendered again until several times its last rendering's duration has passed. A page gets all of the
# draft's last block each time, so the pause is also at least a second for every `_CHARS_PER_S` characters of that.
_REST_PER_WORK = 4
_CHARS_PER_S = 200_000
# How long a frame waits for drafts that are being parsed. Slower ones go in a later frame.
_DRAFTS_WAIT_S = 0.005

_Key = tuple[str, frozenset[str], frozenset[tuple[str, str]]]


@dataclass
class _Rendering:
    """A draft's newest rendering, and the job that is making the next."""

    draft: RenderedDraft = field(default_factory=RenderedDraft)
    job: asyncio.Future[tuple[RenderedDraft, float]] | None = None
    rests_until: float = 0

    def collect(self) -> None:
        if (job := self.job) and job.done():
            self.job = None
            self.keep(*job.result())

    def keep(self, draft: RenderedDraft, took_s: float = 0) -> None:
        self.draft = draft
        self.rests_until = time.monotonic() + max(len(draft.blocks[-1]) / _CHARS_PER_S, _REST_PER_WORK * took_s)


class Renderer:
    """Renders and caches Markdown on two worker threads, so that a finished text never waits behind drafts.

    Each text is a job of its own, so a reader with slow texts takes turns with the others.
    """

    def __init__(self) -> None:
        self._thread, self._drafts_thread = ThreadPoolExecutor(1, "markdown"), ThreadPoolExecutor(1, "drafts")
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

    async def drafts(self, texts: Mapping[int, str], mentionable: frozenset[str]) -> dict[int, RenderedDraft]:
        """Returns the newest renderings of replies in progress, by turn.

        One may be of only a prefix of its text, or be missing. The caller must then ask again later.
        """
        renderings = {turn: self._renderings.setdefault(turn, _Rendering()) for turn in texts}
        if jobs := [job for turn, each in renderings.items() if (job := self._advance(each, texts[turn], mentionable))]:
            await asyncio.wait(jobs, timeout=_DRAFTS_WAIT_S)
            for rendering in renderings.values():
                rendering.collect()
        # Text that has since been cleared or masked is not shown again.
        return {turn: each.draft for turn, each in renderings.items() if texts[turn].startswith(each.draft.text)}

    def forget_drafts_except(self, turns: Collection[int]) -> None:
        self._renderings = {turn: rendering for turn, rendering in self._renderings.items() if turn in turns}

    def _advance(self, rendering: _Rendering, text: str, mentionable: frozenset[str]) -> asyncio.Future[Any] | None:
        """Updates a rendering unless it is busy or pausing. Returns the job that it started, if it needs the parser."""
        rendering.collect()
        if rendering.job or rendering.draft.is_of(text, mentionable) or time.monotonic() < rendering.rests_until:
            return None
        if longer := append_words(rendering.draft, text, mentionable):
            rendering.keep(longer)
        else:
            rendering.job = asyncio.wrap_future(self._drafts_thread.submit(_timed, rendering.draft, text, mentionable))
        return rendering.job

    def _keep(self, key: _Key) -> None:
        if (done := self._running.pop(key)).cancelled() or done.exception():
            return
        self._kept[key] = done.result()
        self._kept_chars += _size(key, done.result())
        while self._kept_chars > _KEPT_CHARS:
            self._kept_chars -= _size(*self._kept.popitem(last=False))


def _timed(draft: RenderedDraft, text: str, mentionable: frozenset[str]) -> tuple[RenderedDraft, float]:
    """Renders a draft, and also returns the CPU time that this took."""
    began = time.thread_time()
    return render_draft(draft, text, mentionable), time.thread_time() - began


def _size(key: _Key, html: str) -> int:
    return len(key[0]) + len(html) + _OVERHEAD_CHARS
