"""The `web_search` tool, through a whole host and each provider's wire format."""

import asyncio
import json
from functools import partial

import pytest

from orchestra.protocol.tool_calls import NOTE, RESULT
from orchestra.protocol.turns import END, STEP
from orchestra.protocol.web_search import SEARCH
from orchestra.schemas.tools import tools_for
from support.fakes import provider_formats as formats
from support.fakes import search_formats as searches
from support.fakes.fake_server import PREAMBLE, model, until
from support.fakes.provider_endpoint import Status, Stream
from support.fakes.search_formats import CITED, ENCRYPTED, REPORT, UNCITED

pytestmark = pytest.mark.anyio

CLAUDE = "claude-sonnet-5-5"
# For each model: its plain responses, one with a search, and what its request must say of the search.
MODELS = {
    f"anthropic:{CLAUDE}": (formats.anthropic, searches.anthropic, ['"max_uses": 3', '"allowed_callers": ["direct"]']),
    "openai:gpt-6.1-sol": (formats.responses, searches.responses, ['"external_web_access": false']),
    "google:gemini-3.8-flash": (formats.google, searches.google, ["googleSearch"]),
    "openrouter:openai/gpt-4o": (partial(formats.chat, provider="OpenAI"), searches.openrouter, ['"engine": "exa"']),
}


def asks(says=formats.anthropic, times=1, **more):
    return says(calls=[(f"call_{n}", "web_search", '{"query": "canteen hours"}') for n in range(times)], **more)


@pytest.fixture
def start(link, provider):
    tools = [tool.offer for tool in tools_for("peer", ["web"]) if tool.needs]
    return lambda name=f"anthropic:{CLAUDE}", **settings: link.start(
        model(provider.url, name, api_key="dummy-key-0123456789", context_tokens=100_000, **settings), tools=tools
    )


@pytest.mark.parametrize("name", MODELS)
async def test_a_search_is_a_request_of_its_own_that_gives_a_report_its_sources_and_its_cost(
    link, provider, start, name
):
    says, searched, settings = MODELS[name]
    short = name.partition(":")[2]
    await start(name)
    provider.will(asks(says, model=short), searched(short), says("At eleven.", model=short))
    assert (await link.take(prompt="our private plans")).response.text == "At eleven."
    _, search, last = (json.dumps(request.body) for request in provider.requests)
    assert all(words in search for words in ["canteen hours", *settings])
    assert not any(words in search for words in (PREAMBLE, "private plans", "web_fetch"))
    assert not any(words in last for words in [ENCRYPTED, *settings])
    assert link.all(RESULT)[0].result.text == f"{REPORT}\n\nSources:\n- Opening hours: {CITED['url']}"
    [report] = link.all(SEARCH)
    assert ([dict(each) for each in report.sources], report.was_cut_off) == ([CITED], False)
    # The step used the same tokens, so the difference is the price of the search.
    assert report.usages[0].cost_usd - (link.all(STEP)[0].usage.cost_usd or 0) > 0.004


async def test_a_providers_own_prices_for_tokens_get_the_tables_price_for_the_search(link, provider, start):
    await start(price={"input": 0, "output": 0})
    provider.will(asks(), searches.anthropic(CLAUDE), formats.anthropic("Done."))
    await link.take()
    assert link.all(SEARCH)[0].usages[0].cost_usd == pytest.approx(0.01)


async def test_a_paused_search_is_sent_back_with_its_blocks_and_both_requests_are_charged(link, provider, start):
    await start()
    paused, rest = searches.anthropic(CLAUDE, pauses=True), searches.anthropic(CLAUDE, has_searched=True)
    provider.will(asks(), paused, rest, formats.anthropic("Done."))
    await link.take()
    sent_back = provider.requests[2].body["messages"][-1]
    assert [block["type"] for block in sent_back["content"]] == ["server_tool_use", "web_search_tool_result"]
    assert ENCRYPTED in json.dumps(sent_back)
    assert link.all(RESULT)[0].result.text.startswith(REPORT)
    assert len(link.all(SEARCH)[0].usages) == 2


async def test_a_search_that_never_ends_gives_the_pages_found_so_far(link, provider, start):
    await start()
    provider.will(asks(), *[searches.anthropic(CLAUDE, pauses=True)] * 4, formats.anthropic("Done."))
    assert (await link.take()).response.text == "Done."
    assert [dict(each) for each in link.all(SEARCH)[0].sources] == [UNCITED, CITED]


@pytest.mark.parametrize("status", [400, 403])
async def test_a_refusal_is_noted_once_and_not_repeated_in_the_turn_which_goes_on(link, provider, start, status):
    await start()
    refusal = Status(status, {"type": "error", "error": {"type": "x", "message": "web search is not enabled"}})
    for turn in (1, 2):
        provider.will(asks(times=2), refusal, formats.anthropic("From memory."))
        assert (await link.take(turn)).response.text == "From memory."
    assert [each.result.is_error for each in link.all(RESULT)] == [True] * 4
    [note] = link.all(NOTE)
    assert "web search is not enabled" in note.text
    assert [(each.usages, each.was_cut_off) for each in link.all(SEARCH)] == [([], False)] * 2


@pytest.mark.parametrize(
    ("answer", "told", "charged"),
    [
        (formats.anthropic(REPORT), "gave no sources", (1, False)),
        (searches.anthropic(CLAUDE, error="too_many_requests"), "failed (too_many_requests)", (1, False)),
        (Status(529, {"error": {"message": "Overloaded"}}), "Overloaded", (0, False)),
        (Stream(searches.anthropic(CLAUDE)[:-2], cut=True), "The search failed", (0, True)),
    ],
    ids=["the tool was dropped", "an error in the response", "an outage", "a broken stream"],
)
async def test_a_failed_search_is_an_error_and_never_passes_on_the_models_memory(
    link, provider, start, answer, told, charged
):
    await start()
    provider.will(asks(), answer, formats.anthropic("Done."))
    assert (await link.take()).outcome == "done"
    result, [report] = link.all(RESULT)[0].result, link.all(SEARCH)
    assert (result.is_error, told in result.text, REPORT in result.text) == (True, True, False)
    assert ((len(report.usages), report.was_cut_off), link.all(NOTE)) == (charged, [])


async def test_a_stop_ends_a_search_and_reports_that_it_may_be_billed(link, provider, start):
    await start()
    provider.will(asks(), endless := Stream([searches.anthropic(CLAUDE)[0], asyncio.Event()]))
    await link.wake()
    await until(lambda: provider.requests[1:])
    await link.stop()
    assert (await link.nth(END)).outcome == "stopped"
    await asyncio.wait_for(endless.hung_up.wait(), 30)
    assert link.all(SEARCH)[0].was_cut_off
