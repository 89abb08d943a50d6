import asyncio

import pytest

from orchestra.actions.turns.place_waits import report_place
from orchestra.orchestrator.loops.timeouts import TimeoutWatcher
from orchestra.protocol.tool_calls import PlaceReport
from orchestra.protocol.turns import Usage
from orchestra.store.tables import Spending
from support.action_harness import HOST


def report(harness, *, waits):
    return harness.do(report_place, HOST, PlaceReport(**harness.about(harness.turn("a")), waits=waits)).go_on


@pytest.fixture
def waiting(harness):
    """A channel in which the turn of `a` waits for a place, while `b` works."""
    for handle in "ab":
        harness.agent(handle, runner={"kind": "acp", "preset": "claude"})
    harness.open("a", "b", made="ab", budget_usd=1).say("@a @b go")
    report(harness, waits=True)
    return harness


def test_the_time_limit_counts_from_when_the_turn_gets_its_place(waiting):
    waiting.reply("b", "PASS")
    watching = TimeoutWatcher(waiting.actions, 600)
    waiting.wait(5000)
    asyncio.run(watching.tick())
    assert report(waiting, waits=False)
    waiting.wait(599)
    asyncio.run(watching.tick())
    assert waiting.working == ["a"]
    waiting.wait(1)
    asyncio.run(watching.tick())
    assert "a failed" in waiting.turns


def test_a_turn_that_is_stopped_while_it_waits_may_not_start_and_is_not_charged(waiting):
    waiting.stop()
    assert not report(waiting, waits=False)
    waiting.reply("a", "", "stopped")
    assert ("a aborted" in waiting.turns, waiting.rows(Spending)) == (True, [])


def test_a_turn_that_is_replayed_while_it_waits_is_not_charged_and_no_longer_waits(waiting):
    waiting.restart("a")
    turn = waiting.turn("a")
    assert (turn.attempt, turn.awaits_host, waiting.rows(Spending)) == (2, False, [])


def test_a_budget_that_is_spent_during_the_wait_holds_the_turn_until_it_is_raised(waiting):
    waiting.reply("b", "PASS", usage=Usage(cost_usd=2))
    assert (report(waiting, waits=False), "a held" in waiting.turns) == (False, True)
    waiting.change(budget_usd=10)
    waiting.reply("a", "Done.")
    assert "a completed" in waiting.turns
