import asyncio

import pytest

from orchestra.actions.hosts import connections
from orchestra.actions.tools import tool_calls
from orchestra.actions.turns import host_reports
from orchestra.orchestrator.link.host_registry import HostRegistry
from orchestra.orchestrator.loops.deadlines import DeadlineWatcher
from orchestra.protocol.history import Response
from orchestra.protocol.turns import CallReport, EndReport
from orchestra.store.tables import Generation
from support.action_harness import ADA, HOST, update_agent


def reasons(harness):
    return [event["reason"] for event in harness.events("runner.retired")]


def watch(harness, host_timeout=1e9):
    """Returns a function that lets time pass, and then has the watcher look."""
    watcher = DeadlineWatcher(harness.actions, HostRegistry(harness.actions, host_timeout))

    def after(seconds):
        harness.wait(seconds)
        asyncio.run(watcher.tick(seconds))

    return after


def test_a_lost_turn_is_replayed_under_its_id_before_the_queue_and_told_of_its_calls(harness):
    harness.open("a").say("first")
    first = harness.turn("a")
    harness.call("a", "set_status", status="one")
    harness.ask_for("a", "set_status", status="two")
    harness.say("second")
    harness.lose("a")
    replay = harness.turn("a")
    assert (replay.id, replay.attempt, replay.generation) == (first.id, 2, 2)
    finished, _, unfinished = harness.prompt("a").partition("did not run")
    assert '"one"' in finished and '"two"' in unfinished


def test_the_third_loss_fails_the_turn_and_restarts_do_not_count(harness):
    harness.open("a").say("go")
    for end in (harness.lose, harness.restart, harness.restart, harness.lose):
        end("a")
    assert harness.turn("a").attempt == 5
    harness.lose("a")
    assert (harness.turns, harness.notes) == (
        ["a failed"],
        ["@a's turn failed: its runner was lost 3 times; the last time, it crashed"],
    )


def test_a_retired_generation_and_another_host_write_nothing(harness):
    harness.open("a").say("go")
    old, call = harness.turn("a"), harness.ask_for("a", "set_status", status="late")
    harness.restart("a")
    before, late = harness.events(), {"outcome": "done", "response": Response(text="Late.")}
    assert not harness.do(tool_calls.report_call, HOST, CallReport(**harness.about(old), call=call)).go_on
    harness.do(host_reports.report_end, HOST, EndReport(**harness.about(old), **late))
    harness.do(host_reports.report_end, "other/one", EndReport(**harness.about(harness.turn("a")), **late))
    assert harness.events() == before


def test_a_report_that_is_sent_again_acts_once(harness):
    harness.open("a").say("go")
    turn, call = harness.turn("a"), harness.ask_for("a", "set_status", status="busy")
    report = CallReport(**harness.about(turn), call=call)
    assert harness.do(tool_calls.report_call, HOST, report) == harness.do(tool_calls.report_call, HOST, report)
    end = EndReport(**harness.about(turn), outcome="done", response=Response(text="Done."))
    for _ in range(2):
        harness.do(host_reports.report_end, HOST, end)
    assert (len(harness.events("agent.status")), harness.replies()) == (1, ["Done."])


def test_a_server_restart_retires_nothing(harness):
    harness.open("a").say("go")
    harness.do(connections.server_started, "http://127.0.0.1:1")
    harness.do(connections.host_arrived, "local", "one", "boot", {harness.turn("a").generation_id})
    assert (reasons(harness), harness.turn("a").attempt) == ([], 1)


def test_a_host_that_comes_back_without_a_generation_has_it_retired_at_once(harness):
    harness.open("a").say("go")
    harness.do(connections.host_arrived, "local", "one", "another boot", ())
    assert (reasons(harness), harness.turn("a").attempt) == (["its host restarted"], 2)


@pytest.mark.parametrize(
    ("changes", "at_once", "by_the_next_turn"),
    [
        ({"runner": {"kind": "script", "replies": ["new"]}}, 1, 1),
        ({"persona": "Be brief."}, 0, 1),
        ({"kickoff": "Hello."}, 0, 0),
    ],
)
def test_a_new_runner_retires_at_once_and_a_new_preamble_between_turns(harness, changes, at_once, by_the_next_turn):
    harness.open("a").say("go")
    harness.do(update_agent, ADA, "a", changes)
    assert len(reasons(harness)) == at_once
    harness.reply("a", "Done.")
    harness.say("again")
    assert len(reasons(harness)) == by_the_next_turn
    assert ("Be brief." in harness.rows(Generation)[-1].preamble) == ("persona" in changes)


def test_a_stop_that_is_not_acknowledged_in_five_seconds_retires_the_generation(harness):
    after = watch(harness)
    harness.open("a").say("go")
    harness.stop()
    after(4.9)
    assert harness.turns == ["a interrupted"]
    after(0.1)
    assert (harness.turns, reasons(harness)) == (["a aborted"], ["it did not acknowledge a stop"])


def test_only_an_idle_generation_is_retired_after_half_an_hour(harness):
    after = watch(harness)
    harness.open("a", "b").say("@all go")
    harness.reply("a", "Done.")
    after(30 * 60 - 1)
    assert reasons(harness) == []
    after(1)
    assert [event["agent"] for event in harness.events("runner.retired")] == ["a"]


def test_a_silent_hosts_turns_wait_with_one_note_and_go_to_the_next_host(harness):
    harness.open("a").say("go")
    harness.wait(3600)
    after = watch(harness, host_timeout=15)
    after(15)
    assert harness.turns == ["a active"]
    for seconds in (1, 1, 3, 60):
        after(seconds)
    assert (harness.turns, reasons(harness)) == (["a queued"], ["its host went silent"])
    assert harness.notes == ["The host 'local' is offline. Work for @a is waiting."]
    harness.do(connections.host_arrived, "local", "two", "boot", ())
    assert harness.turn("a").attempt == 2
