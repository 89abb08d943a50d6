import asyncio

import pytest

from orchestra.actions.agents.settings import update_agent
from orchestra.actions.hosts import connections
from orchestra.actions.tools import tool_calls
from orchestra.actions.turns import host_reports
from orchestra.orchestrator.link.host_registry import Switchboard
from orchestra.orchestrator.loops.deadlines import Watcher
from orchestra.protocol.history import Response
from orchestra.protocol.turns import CallReport, EndReport
from orchestra.store.tables.turns import Generation
from support.action_harness import ADA, HOST


def reasons(stage):
    return [event["reason"] for event in stage.events("runner.retired")]


def watch(stage, host_timeout=1e9):
    """Returns a function that lets time pass, and then has the watcher look."""
    watcher = Watcher(stage.actions, Switchboard(stage.actions, host_timeout))

    def after(seconds):
        stage.wait(seconds)
        asyncio.run(watcher.tick(seconds))

    return after


def test_a_lost_turn_is_replayed_under_its_id_before_the_queue_and_told_of_its_calls(stage):
    stage.open("a").say("first")
    first = stage.turn("a")
    stage.call("a", "set_status", status="one")
    stage.ask_for("a", "set_status", status="two")
    stage.say("second")
    stage.lose("a")
    replay = stage.turn("a")
    assert (replay.id, replay.attempt, replay.generation) == (first.id, 2, 2)
    finished, _, unfinished = stage.prompt("a").partition("did not run")
    assert '"one"' in finished and '"two"' in unfinished


def test_the_third_loss_fails_the_turn_and_restarts_do_not_count(stage):
    stage.open("a").say("go")
    for end in (stage.lose, stage.restart, stage.restart, stage.lose):
        end("a")
    assert stage.turn("a").attempt == 5
    stage.lose("a")
    assert (stage.turns, stage.notes) == (
        ["a failed"],
        ["@a's turn failed: its runner was lost 3 times; the last time, it crashed"],
    )


def test_a_retired_generation_and_another_host_write_nothing(stage):
    stage.open("a").say("go")
    old, call = stage.turn("a"), stage.ask_for("a", "set_status", status="late")
    stage.restart("a")
    before, late = stage.events(), {"outcome": "done", "response": Response(text="Late.")}
    assert not stage.do(tool_calls.report_call, HOST, CallReport(**stage.about(old), call=call)).go_on
    stage.do(host_reports.report_end, HOST, EndReport(**stage.about(old), **late))
    stage.do(host_reports.report_end, "other/one", EndReport(**stage.about(stage.turn("a")), **late))
    assert stage.events() == before


def test_a_report_that_is_sent_again_acts_once(stage):
    stage.open("a").say("go")
    turn, call = stage.turn("a"), stage.ask_for("a", "set_status", status="busy")
    report = CallReport(**stage.about(turn), call=call)
    assert stage.do(tool_calls.report_call, HOST, report) == stage.do(tool_calls.report_call, HOST, report)
    end = EndReport(**stage.about(turn), outcome="done", response=Response(text="Done."))
    for _ in range(2):
        stage.do(host_reports.report_end, HOST, end)
    assert (len(stage.events("agent.status")), stage.replies()) == (1, ["Done."])


def test_a_server_restart_retires_nothing(stage):
    stage.open("a").say("go")
    stage.do(connections.server_started, "http://127.0.0.1:1")
    stage.do(connections.host_arrived, HOST, "local", "boot", {stage.turn("a").generation_id})
    assert (reasons(stage), stage.turn("a").attempt) == ([], 1)


def test_a_host_that_comes_back_without_a_generation_has_it_retired_at_once(stage):
    stage.open("a").say("go")
    stage.do(connections.host_arrived, HOST, "local", "another boot", ())
    assert (reasons(stage), stage.turn("a").attempt) == (["its host restarted"], 2)


@pytest.mark.parametrize(
    ("changes", "at_once", "by_the_next_turn"),
    [
        ({"runner": {"kind": "script", "replies": ["new"]}}, 1, 1),
        ({"persona": "Be brief."}, 0, 1),
        ({"kickoff": "Hello."}, 0, 0),
    ],
)
def test_a_new_runner_retires_at_once_and_a_new_preamble_between_turns(stage, changes, at_once, by_the_next_turn):
    stage.open("a").say("go")
    stage.do(update_agent, ADA, "a", changes)
    assert len(reasons(stage)) == at_once
    stage.reply("a", "Done.")
    stage.say("again")
    assert len(reasons(stage)) == by_the_next_turn
    assert ("Be brief." in stage.rows(Generation)[-1].preamble) == ("persona" in changes)


def test_a_stop_that_is_not_acknowledged_in_five_seconds_retires_the_generation(stage):
    after = watch(stage)
    stage.open("a").say("go")
    stage.stop()
    after(4.9)
    assert stage.turns == ["a interrupted"]
    after(0.1)
    assert (stage.turns, reasons(stage)) == (["a aborted"], ["it did not acknowledge a stop"])


def test_only_an_idle_generation_is_retired_after_half_an_hour(stage):
    after = watch(stage)
    stage.open("a", "b").say("@all go")
    stage.reply("a", "Done.")
    after(30 * 60 - 1)
    assert reasons(stage) == []
    after(1)
    assert [event["agent"] for event in stage.events("runner.retired")] == ["a"]


def test_a_silent_hosts_turns_wait_with_one_note_and_go_to_the_next_host(stage):
    stage.open("a").say("go")
    stage.wait(3600)
    after = watch(stage, host_timeout=15)
    after(15)
    assert stage.turns == ["a active"]
    for seconds in (1, 1, 3, 60):
        after(seconds)
    assert (stage.turns, reasons(stage)) == (["a queued"], ["its host went silent"])
    assert stage.notes == ["The host 'local' is offline. Work for @a is waiting."]
    stage.do(connections.host_arrived, "local/two", "local", "boot", ())
    assert stage.turn("a").attempt == 2
