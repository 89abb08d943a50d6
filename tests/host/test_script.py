import pytest

from orchestra.protocol.turns import CALL, DELTA, END, STEP, Usage
from support.fakes.fake_server import script

pytestmark = pytest.mark.anyio


async def test_a_plain_reply_is_one_report_and_nothing_else(link):
    await link.start(script("Hello."))
    end = await link.take()
    assert (end.outcome, end.response.text, end.usage) == ("done", "Hello.", Usage())
    assert (link.reports(), link.all(DELTA)) == ([(END.name, 1)], [])


async def test_the_rotation_starts_at_the_servers_count(link):
    await link.start(script("a", "b", "c"))
    assert [(await link.take(turn, responses=turn)).response.text for turn in (1, 2, 3)] == ["b", "c", "a"]


async def test_a_reply_that_waits_is_streamed_in_batches(link):
    text = "word " * 2000
    await link.start(script({"text": text, "wait_s": 0.2}))
    assert (await link.take()).response.text == text
    assert link.text()
    assert text.startswith(link.text())
    assert len(link.all(DELTA)) < 1000


async def test_a_tool_reply_is_followed_by_the_next_in_the_same_turn(link):
    await link.start(script("Done.", {"text": "Looking.", "tool": "set_status", "arguments": {"status": "busy"}}))
    end = await link.take(responses=1)
    [step], [report] = link.all(STEP), link.all(CALL)
    assert (step.response.text, step.response.calls) == ("Looking.", [report.call])
    assert (report.call.name, report.call.arguments) == ("set_status", '{"status": "busy"}')
    assert end.response.text == "Done."


async def test_a_script_of_nothing_but_tools_meets_the_limit_with_distinct_call_ids(link):
    await link.start(script({"tool": "set_status"}))
    for attempt in (1, 2):
        end = await link.take(attempt=attempt)
        assert end.outcome == "failed"
        assert "100" in end.cause
    assert len({report.call.id for report in link.all(CALL)}) == 200
