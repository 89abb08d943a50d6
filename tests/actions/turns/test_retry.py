import pytest

from orchestra.actions.turns.retry import retry_turn
from orchestra.core.errors import Conflict, Forbidden
from orchestra.store.tables import Dispatch
from support.action_harness import ADA, BOB, CHANNEL


def fail(harness, agent):
    turn = harness.turn(agent)
    harness.reply(agent, "", "failed", cause="the provider is down")
    return turn.id


def test_the_agent_takes_the_same_inputs_once_more_and_answers_whoever_asked(harness):
    harness.open("a", "b").say("@a go")
    harness.reply("a", "@b count the apples")
    with pytest.raises(Conflict, match="this one is active"):
        harness.do(retry_turn, BOB, CHANNEL, harness.turn("b").id)
    failed = fail(harness, "b")
    harness.reply("a", "It failed.")
    assert {harness.do(retry_turn, BOB, CHANNEL, failed) for _ in range(2)} == {harness.turn("b").id}
    assert harness.prompt("b").count("count the apples") == 1
    harness.reply("b", "Seven.")
    assert "Seven." in harness.prompt("a")


def test_a_crew_agents_turn_is_retried_as_a_new_dispatch_by_those_who_read_backstage(harness):
    harness.open("sam", "a", mode="secretary", secretary="sam").say("go")
    harness.call("sam", "dispatch", agents=["a"], instruction="Count the apples.")
    failed = fail(harness, "a")
    with pytest.raises(Forbidden):
        harness.do(retry_turn, BOB, CHANNEL, failed)
    harness.do(retry_turn, ADA, CHANNEL, failed)
    again = fail(harness, "a")
    assert [each.state for each in harness.rows(Dispatch)] == ["failed", "failed"]
    harness.change(mode="open")
    with pytest.raises(Conflict, match="no longer has the place"):
        harness.do(retry_turn, ADA, CHANNEL, again)


def test_a_turn_that_a_notice_woke_can_be_retried_more_than_once(harness):
    harness.open("a", "b").say("@a go")
    harness.reply("a", "@b count the apples")
    fail(harness, "b")
    for _ in range(2):
        harness.do(retry_turn, BOB, CHANNEL, fail(harness, "a"))
        assert harness.prompt("a").count("b failed, and gave you no answer") == 1
