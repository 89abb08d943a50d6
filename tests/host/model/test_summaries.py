"""When a model is asked to sum up its earlier turns, and what comes of it."""

import asyncio

import pytest

from orchestra.protocol.history import Entry, Prompt, Response, Summary
from orchestra.protocol.turns import CALL, DELTA, END, RETRY, SUMMARY, SummaryAnswer
from support.fakes.fake_server import model, until
from support.fakes.provider_endpoint import Status, Stream
from support.fakes.provider_formats import chat, chunk
from support.samples.conversation import is_summarising

pytestmark = pytest.mark.anyio

KEY = "dummy-key-0123456789"
NONE_YET = Summary()


@pytest.fixture
async def kept(link, provider):
    """The reports that the server got. About twelve turns fit the window."""
    reports = []

    async def keep(report):
        reports.append(report)
        summary = Summary(up_to=report.up_to, text=f"<notes>{report.text}</notes>")
        return SummaryAnswer(go_on=True, summary=summary if report.text else NONE_YET)

    link.peer.answer(SUMMARY, keep)
    await link.start(model(provider.url, api_key=KEY, context_tokens=4000))
    return reports


def at(turn, summary=NONE_YET):
    contents = [
        (n, it) for n in range(1, turn + 1) for it in (Prompt(text=f"ask {n} ".ljust(600, "x")), Response(text="ok"))
    ]
    history = [Entry(id=place, turn=n, content=content) for place, (n, content) in enumerate(contents[:-1], 1)]
    return {"turn": turn, "history": history, "summary": summary}


@pytest.mark.parametrize(("turn", "summary"), [(12, NONE_YET), (14, Summary(up_to=14, text="Notes.")), (14, None)])
async def test_none_is_asked_for_unless_turns_leave_and_the_server_keeps_summaries(link, provider, kept, turn, summary):
    provider.will(chat("Reply."))
    assert (await link.take(**at(turn, summary))).response.text == "Reply."
    assert (len(provider.requests), kept) == (1, [])


async def test_a_summary_is_masked_never_streamed_and_takes_the_place_of_the_turns(link, provider, kept):
    provider.will(chat(f"The key was {KEY}."), chat("Reply."))
    assert (await link.take(**at(14))).response.text == "Reply."
    [report], (asking, then) = kept, provider.requests
    assert (report.text, report.first, report.usage.input_tokens) == ("The key was [redacted].", 1, 1000)
    assert is_summarising(asking)
    assert asking.body["tools"] == then.body["tools"]
    assert then.body["messages"][1]["content"].startswith(
        f"<notes>{report.text}</notes>\n\nask {report.up_to // 2 + 1} "
    )
    assert not any("key" in delta.text for delta in link.all(DELTA))


@pytest.mark.parametrize(
    ("answers", "paid"),
    [
        ([Status(400, "no")], 0),
        ([Status(503, "busy")] * 3, 0),
        ([chat("PASS")], 1),
        ([chat("Half of", finish="length")], 1),
        ([chat("First.", calls=[("1", "set_status", '{"status": "x"}')])], 1),
    ],
)
async def test_if_it_fails_the_turn_goes_on_and_the_next_does_not_try_again(link, provider, kept, answers, paid):
    provider.will(*answers, chat("Reply."), chat("Next."))
    assert (await link.take(**at(14))).response.text == "Reply."
    assert "could not be summarised" in link.all(RETRY)[-1].cause
    assert (await link.take(**at(15))).response.text == "Next."
    assert [(report.text, report.usage.input_tokens) for report in kept] == [("", 1000)] * paid
    assert link.all(CALL) == []


async def test_what_a_failure_left_out_is_in_the_next_summary(link, provider, kept):
    provider.will(Status(400, "no"), chat("Reply."), chat("Older notes."), chat("Notes."), chat("Reply."))
    await link.take(**at(14))
    assert (await link.take(**at(22))).response.text == "Reply."
    _, without, older, newer, then = (request.raw for request in provider.requests)
    assert b"ask 1 " not in without
    assert [turn for turn in range(1, 23) if f"ask {turn} ".encode() not in older + newer + then] == []
    assert (b"<notes>Older notes." in newer, b"<notes>Notes." in then) == (True, True)
    assert [report.first for report in kept] == [1, kept[0].up_to + 1]


async def test_a_stop_ends_the_request_and_the_next_turn_summarises(link, provider, kept):
    provider.will(held := Stream([chunk({"content": "Half of"}), asyncio.Event()]), chat("Notes."), chat("Reply."))
    await link.wake(**at(14))
    await until(lambda: provider.requests)
    await link.stop(14)
    end = await link.nth(END)
    await until(held.hung_up.is_set)
    assert (end.outcome, end.response.text, kept) == ("stopped", "", [])
    await link.take(**at(15))
    assert [(report.text, report.first) for report in kept] == [("Notes.", 1)]
