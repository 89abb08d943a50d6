"""Drafts are rendered without holding up anything else."""

import asyncio
import threading

import pytest

from orchestra.web import markdown_renderer
from orchestra.web.markdown_renderer import Renderer
from support.installation import TIMEOUT_S

pytestmark = pytest.mark.anyio

NAMES = frozenset({"ada"})


async def caught_up(renderer, texts, names=NAMES):
    async with asyncio.timeout(TIMEOUT_S):
        while True:
            drafts = await renderer.drafts(texts, names)
            if all(turn in drafts and drafts[turn].is_of(text, names) for turn, text in texts.items()):
                return ["".join(draft.blocks) for draft in drafts.values()]
            await asyncio.sleep(0.001)


@pytest.fixture
def parser_runs(monkeypatch):
    """While this is cleared, the parsing of drafts does not finish."""
    runs, render = threading.Event(), markdown_renderer.render_draft
    monkeypatch.setattr(markdown_renderer, "render_draft", lambda *given: runs.wait(TIMEOUT_S) and render(*given))
    monkeypatch.setattr(markdown_renderer, "_REST_PER_WORK", 0)
    monkeypatch.setattr(markdown_renderer, "_CHARS_PER_S", float("inf"))
    runs.set()
    yield runs
    runs.set()


async def test_a_slow_draft_holds_up_neither_plain_words_nor_a_finished_text(parser_runs):
    renderer = Renderer()
    await caught_up(renderer, {1: "Slow", 2: "Quick"})
    parser_runs.clear()
    texts = {1: "Slow *one*", 2: "Quick words"}
    drafts = await renderer.drafts(texts, NAMES)
    assert [draft.blocks for draft in drafts.values()] == [("<p>Slow</p>\n",), ("<p>Quick words</p>\n",)]
    assert await renderer.finished("*Stopped*", NAMES) == "<p><em>Stopped</em></p>\n"
    parser_runs.set()
    assert await caught_up(renderer, texts) == ["<p>Slow <em>one</em></p>\n", "<p>Quick words</p>\n"]


async def test_text_that_has_since_been_masked_is_not_returned_while_the_parser_is_busy(parser_runs):
    renderer = Renderer()
    await caught_up(renderer, {1: "The key is hunter2hunter2"})
    parser_runs.clear()
    assert await renderer.drafts({1: "The key is [redacted]"}, NAMES) == {}
    parser_runs.set()
    assert await caught_up(renderer, {1: "The key is [redacted]"}) == ["<p>The key is [redacted]</p>\n"]


async def test_a_draft_that_stands_still_follows_who_can_be_mentioned():
    renderer = Renderer()
    assert "mention" in (await caught_up(renderer, {1: "Hi @ada there"}))[0]
    assert await caught_up(renderer, {1: "Hi @ada there"}, frozenset()) == ["<p>Hi @ada there</p>\n"]
