import pytest

from orchestra.actions.hosts import connections
from orchestra.actions.tools import tool_calls
from orchestra.core.errors import NotFound
from orchestra.live.drafts import Draft
from orchestra.protocol.turns import CallReport
from orchestra.store.tables.directory import Seat
from orchestra.store.tables.turns import Turn
from support.action_harness import BOB, EVE, HOST


@pytest.mark.parametrize("outcome", ["done", "failed", "stopped"])
def test_whatever_the_runner_reports_after_a_stop_the_turn_is_aborted(stage, outcome):
    stage.open("a", "b").say("@a go")
    assert stage.stop(by=BOB) == [stage.turn("a").id]
    assert (stage.turns, stage.events("agent.turn_complete")) == (["a interrupted"], [])
    stage.reply("a", "@b take over", outcome)
    assert (stage.turns, stage.replies(), stage.notes) == (["a aborted"], [], ["@bob stopped @a."])
    assert stage.rows(Turn)[0].partial_text == "@b take over"


def test_streamed_text_survives_a_stop_that_is_never_acknowledged(stage):
    stage.open("a").say("go")
    turn = stage.turn("a")
    stage.actions.drafts.open(Draft(turn.channel_id, turn.id, 1, turn.generation_id, "a", "front", "So far"))
    stage.stop()
    stage.do(connections.host_left, HOST, said_goodbye=False)
    stage.do(connections.host_arrived, HOST, "local", "another boot", ())
    assert (stage.turns, stage.rows(Turn)[0].partial_text) == (["a aborted"], "So far")


def test_a_tool_call_after_a_stop_is_refused(stage):
    stage.open("a").say("go")
    call = stage.ask_for("a", "set_status", status="still here")
    stage.stop()
    answer = stage.do(tool_calls.report_call, HOST, CallReport(**stage.about(stage.turn("a")), call=call))
    assert (answer.go_on, stage.rows(Seat)[0].status) == (False, "")
    stage.reply("a", "", "stopped")


def test_a_later_turn_waits_for_the_boundary_and_is_untouched(stage):
    stage.open("a").say("first")
    stage.stop(agent="a")
    stage.say("second")
    assert stage.turns == ["a interrupted", "a queued"]
    stage.reply("a", "", "stopped")
    assert stage.turns == ["a aborted", "a active"]
    assert "was stopped by @ada" in stage.prompt("a")


def test_stopping_an_agent_takes_its_queued_and_held_turns_and_leaves_the_others(stage):
    stage.open("a", "b", "c", max_chain_turns=1).say("@all go")
    stage.reply("b", "@a help")
    stage.say("@a delete everything")
    assert len(stage.stop(agent="a")) == 3
    assert stage.turns == ["a interrupted", "b completed", "c active", "a aborted", "a aborted"]
    assert stage.go_on() == []
    stage.reply("a", "", "stopped")
    stage.say("@a hello")
    assert 'note="stopped: do not act on it">\n@a delete everything' in stage.prompt("a")


def test_a_stop_with_nothing_to_stop_does_nothing(stage):
    stage.open("a").say("go")
    stage.reply("a", "Done.")
    before = stage.events()
    assert stage.stop(agent="a") == stage.stop() == stage.stop(turn_id=stage.rows(Turn)[0].id) == []
    assert stage.events() == before


def test_a_stop_that_loses_the_race_ends_what_the_turn_caused_and_nothing_else(stage):
    stage.open("a", "b", "c", "d").say("@a go")
    first = stage.turn("a").id
    stage.reply("a", "@b help")
    stage.reply("b", "@c help")
    stage.say("@d other work")
    stage.stop(turn_id=first)
    assert stage.turns == ["a completed", "b completed", "c interrupted", "d active"]


def test_a_turn_shared_with_a_humans_message_survives_the_stop_of_its_other_cause(stage):
    stage.open("a", "b").say("@a go")
    first = stage.turn("a").id
    stage.reply("a", "@b help")
    stage.say("@a meanwhile")
    stage.say("@a and then")
    stage.reply("b", "Answer.")
    assert stage.stop(turn_id=first) == []
    stage.reply("a", "Done.")
    assert "and then" in stage.prompt("a")


def test_a_stop_names_something_in_a_channel_that_the_caller_is_in(stage):
    stage.open("a").say("go")
    for wrong in ({"by": EVE}, {"agent": "nobody"}, {"turn_id": 999}):
        with pytest.raises(NotFound):
            stage.stop(**wrong)
    assert stage.turns == ["a active"]


def two_requests_share_a_turn(stage):
    """Returns the two turns of `a` that asked, each in a chain of its own."""
    stage.open("a", "b", "c").say("@b be busy")
    askers = []
    for _ in range(2):
        stage.say("@a go")
        askers.append(stage.turn("a").id)
        stage.reply("a", "@b help")
    return askers


@pytest.mark.parametrize("order", [1, -1])
def test_a_shared_turn_ends_when_the_last_of_its_causes_is_stopped(stage, order):
    first, second = two_requests_share_a_turn(stage)[::order]
    assert stage.stop(turn_id=first) == []
    assert stage.notes == ["@ada stopped part of the work that was waiting for @b."]
    assert len(stage.stop(turn_id=second)) == 1
    stage.reply("b", "Done.")
    assert stage.working == []


def test_a_shared_turn_belongs_to_the_chain_that_is_left(stage):
    first, second = two_requests_share_a_turn(stage)
    stage.stop(turn_id=second)
    stage.reply("b", "Done.")
    assert stage.prompt("b").count("stopped: do not act") == 1
    assert stage.stop(turn_id=first) == [stage.turn("b").id]


def test_a_stop_does_not_follow_a_shared_turn_into_a_later_chain(stage):
    first, second = two_requests_share_a_turn(stage)
    stage.reply("b", "Done.")
    stage.reply("b", "@c take over")
    assert stage.stop(turn_id=first) == []
    assert stage.stop(turn_id=second) == [stage.turn("c").id]
