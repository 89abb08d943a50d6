import pytest

from orchestra.actions.turns.retry import retry_turn
from orchestra.core.errors import Conflict, Forbidden
from orchestra.store.tables.turns import Dispatch
from support.action_harness import ADA, BOB, CHANNEL


def fail(stage, agent):
    turn = stage.turn(agent)
    stage.reply(agent, "", "failed", cause="the provider is down")
    return turn.id


def test_the_agent_takes_the_same_inputs_once_more_and_answers_whoever_asked(stage):
    stage.open("a", "b").say("@a go")
    stage.reply("a", "@b count the apples")
    with pytest.raises(Conflict, match="this one is active"):
        stage.do(retry_turn, BOB, CHANNEL, stage.turn("b").id)
    failed = fail(stage, "b")
    stage.reply("a", "It failed.")
    assert {stage.do(retry_turn, BOB, CHANNEL, failed) for _ in range(2)} == {stage.turn("b").id}
    assert stage.prompt("b").count("count the apples") == 1
    stage.reply("b", "Seven.")
    assert "Seven." in stage.prompt("a")


def test_a_crew_agents_turn_is_retried_as_a_new_dispatch_by_those_who_read_backstage(stage):
    stage.open("sam", "a", mode="secretary", secretary="sam").say("go")
    stage.call("sam", "dispatch", agents=["a"], instruction="Count the apples.")
    failed = fail(stage, "a")
    with pytest.raises(Forbidden):
        stage.do(retry_turn, BOB, CHANNEL, failed)
    stage.do(retry_turn, ADA, CHANNEL, failed)
    again = fail(stage, "a")
    assert [each.state for each in stage.rows(Dispatch)] == ["failed", "failed"]
    stage.change(mode="open")
    with pytest.raises(Conflict, match="no longer has the place"):
        stage.do(retry_turn, ADA, CHANNEL, again)


def test_a_turn_that_a_notice_woke_can_be_retried_more_than_once(stage):
    stage.open("a", "b").say("@a go")
    stage.reply("a", "@b count the apples")
    fail(stage, "b")
    for _ in range(2):
        stage.do(retry_turn, BOB, CHANNEL, fail(stage, "a"))
        assert stage.prompt("a").count("b failed, and gave you no answer") == 1
