"""A turn whose runner cannot serve: it passes to a fallback, or fails and is retried with the others."""

import pytest

from orchestra.actions.tools import tool_calls
from orchestra.actions.turns.retry import retry_outage
from orchestra.core.errors import NotFound
from orchestra.orchestrator.link.orders import read_orders
from orchestra.protocol.history import ToolResult
from orchestra.protocol.tool_calls import ActivityReport, OwnCall, ResultReport
from orchestra.protocol.turns import Usage
from orchestra.queries.turns.fallbacks import outage_failures
from orchestra.store.tables import Generation, Spending, Turn
from support.action_harness import ADA, BOB, CHANNEL, EVE, HOST, update_agent

FIRST, SECOND, THIRD = ({"kind": "model", "model": f"openai:{name}"} for name in ("first", "second", "third"))
CLAUDE, CODEX = ({"kind": "acp", "preset": preset} for preset in ("claude", "codex"))


def open_with(harness, runner, *fallbacks, **fields):
    harness.agent("a", runner=runner, fallbacks=list(fallbacks), **fields)
    return harness.open("a", made=["a"])


def refuse(harness, agent="a", reason="quota", **fields):
    harness.reply(agent, "", "failed", cause="No credit is left.", unavailable=reason, **fields)


def orders(harness):
    found = harness.actions.database.read_now(lambda db: read_orders(db, harness.actions.vault, HOST, {}, None))
    [each] = [each for each in found if each.start_turn]
    return each.start_generation, each.start_turn


def test_the_turn_goes_down_the_list_and_the_next_turn_starts_at_the_top(harness):
    open_with(harness, FIRST, SECOND | {"api_key": "the-second-key"}, THIRD).say("go")
    refuse(harness)
    generation, _ = orders(harness)
    assert (generation.runner.model, generation.runner.api_key) == ("openai:second", "the-second-key")
    refuse(harness, reason="key")
    harness.reply("a", "Here instead.", usage=Usage(input_tokens=7, output_tokens=1))
    assert (harness.turns, harness.replies()) == (["a completed"], ["Here instead."])
    assert harness.notes == [
        "@a goes on with openai:second, because openai:first has spent its quota: No credit is left.",
        "@a goes on with openai:third, because openai:second has no key or sign-in that works: No credit is left.",
    ]
    assert [(each["fallback"], each["reason"]) for each in harness.events("agent.fell_back")] == [
        (1, "quota"),
        (2, "key"),
    ]
    assert [(row.model, row.requests, row.cut_off) for row in harness.rows(Spending)] == [("openai:third", 1, 0)]

    harness.say("again")
    assert orders(harness)[0].runner.model == "openai:first"
    assert [generation.fallback for generation in harness.rows(Generation)] == [0, 1, 2, 0]


def test_the_last_runner_fails_the_turn(harness):
    open_with(harness, FIRST, SECOND).say("go")
    refuse(harness)
    refuse(harness, reason="outage")
    assert [(turn.state, turn.unavailable) for turn in harness.rows(Turn)] == [("failed", "outage")]


@pytest.mark.parametrize(("text", "outcome", "state"), [("PASS", "done", "passed"), ("", "failed", "failed")])
def test_a_pass_or_a_fault_of_the_request_goes_to_no_fallback(harness, text, outcome, state):
    open_with(harness, FIRST, SECOND).say("go")
    harness.reply("a", text, outcome)
    assert (harness.turns, harness.events("agent.fell_back")) == ([f"a {state}"], [])


def test_a_stopped_turn_goes_to_no_fallback(harness):
    open_with(harness, FIRST, SECOND).say("go")
    harness.stop()
    refuse(harness)
    assert (harness.turns, harness.events("agent.fell_back")) == (["a aborted"], [])


def test_a_fallback_that_says_nothing_has_failed(harness):
    open_with(harness, FIRST, SECOND).say("go")
    refuse(harness)
    harness.reply("a", "")
    assert harness.turns == ["a failed"]


def test_the_wait_for_an_outage_is_a_minute_and_is_short_while_it_lasts(harness):
    open_with(harness, FIRST, SECOND).say("go")
    assert orders(harness)[1].outage_s == 60
    refuse(harness, reason="outage")
    assert orders(harness)[1].outage_s == 600
    harness.finish()
    harness.say("again")
    assert orders(harness)[1].outage_s == 10
    refuse(harness, reason="outage")
    harness.finish()
    harness.wait(601)
    harness.say("later")
    assert orders(harness)[1].outage_s == 60


@pytest.mark.parametrize(("fallback", "is_retold"), [(SECOND, False), (CODEX, True)])
def test_a_models_results_are_retold_only_to_a_runner_without_its_history(harness, fallback, is_retold):
    open_with(harness, FIRST, fallback, permissions=["shell"], approvals="auto").say("go")
    call = harness.ask_for("a", "shell", "I will count them.", command="ls | wc -l")
    harness.submit("a", call)
    result = ToolResult(call_id=call.id, name="shell", text="4711")
    harness.do(tool_calls.report_result, HOST, ResultReport(**harness.about(harness.turn("a")), result=result))
    refuse(harness)
    prompt = harness.prompt("a")
    assert 'do not repeat them:\n\n- shell {"command": "ls | wc -l"}' in prompt
    assert ("4711" in prompt, "I will count them." in prompt) == (is_retold, is_retold)


@pytest.mark.parametrize("runner", [CLAUDE, FIRST])
@pytest.mark.parametrize("outcome", ["failed", "stopped"])
def test_what_came_midway_is_in_the_history_once_if_the_turn_is_cut_short(harness, runner, outcome):
    open_with(harness, runner).say("go")
    harness.say("Leave the database alone.", steer=True)
    harness.midturn_inputs("a")
    if outcome == "stopped":
        harness.stop()
    harness.reply("a", "", outcome)
    assert (harness.working, harness.history("a").count("Leave the database alone.")) == ([], 1)


def test_a_model_is_told_what_a_coding_agent_did_and_was_told_midway(harness):
    open_with(harness, CLAUDE, SECOND).say("go")
    for call in (
        OwnCall(id="1", name="Bash", arguments="make test", result="3 failed"),
        OwnCall(id="2", name="Bash", arguments="make deploy"),
    ):
        harness.do(tool_calls.report_activity, HOST, ActivityReport(**harness.about(harness.turn("a")), call=call))
    harness.say("Leave the database alone.", steer=True)
    harness.midturn_inputs("a")
    refuse(harness)
    finished, unknown = harness.prompt("a").split("outcome is unknown")
    assert "make test" in finished and "3 failed" in finished
    assert "make deploy" in unknown and "Leave the database alone." in unknown


def test_a_crew_agents_fallback_is_told_backstage_and_its_dispatch_goes_on(harness):
    harness.agent("a", runner=FIRST, fallbacks=[SECOND])
    harness.open("sam", "a", made=["a"], mode="secretary", secretary="sam").say("go")
    harness.call("sam", "dispatch", agents=["a"], instruction="Count.")
    harness.reply("sam", "Asked.")
    refuse(harness)
    assert "No credit" not in str(harness.events(by=BOB))
    assert "No credit" in str(harness.events(by=ADA))
    harness.reply("a", "Twelve.")
    assert "Twelve." in harness.prompt("sam")


def test_a_turn_survives_the_removal_of_the_fallback_that_has_it(harness):
    open_with(harness, FIRST, SECOND).say("go")
    refuse(harness)
    harness.do(update_agent, ADA, "a", {"fallbacks": []})
    assert orders(harness)[0].runner.model == "openai:first"
    harness.reply("a", "Back.")
    assert harness.turns == ["a completed"]


@pytest.mark.parametrize(
    ("fallbacks", "tried"),
    [
        ([THIRD], ["third"]),
        ([SECOND], ["second"]),
        ([THIRD, SECOND], ["third", "second"]),
        ([SECOND, THIRD, FIRST], ["third", "first"]),
    ],
)
def test_a_turn_goes_on_from_the_first_fallback_that_was_changed(harness, fallbacks, tried):
    open_with(harness, FIRST, SECOND, THIRD).say("go")
    refuse(harness)
    refuse(harness)
    harness.do(update_agent, ADA, "a", {"fallbacks": fallbacks})
    for model in tried:
        assert orders(harness)[0].runner.model == f"openai:{model}"
        refuse(harness)
    assert harness.turns == ["a failed"]


def waiting(harness, by=ADA):
    return harness.actions.database.read_now(lambda db: outage_failures(db, by, harness.now))


def test_one_press_retries_what_an_outage_failed_and_a_second_press_nothing(harness):
    harness.open("a", "b", "c").say("@all go")
    refuse(harness, "a")
    refuse(harness, "b", "outage")
    harness.reply("c", "", "failed", cause="It refused.")
    assert (waiting(harness, BOB), waiting(harness, EVE)) == ({CHANNEL: 2}, {})
    with pytest.raises(NotFound):
        harness.do(retry_outage, EVE, CHANNEL)
    assert len(harness.do(retry_outage, BOB, CHANNEL)) == 2
    assert (harness.working, harness.do(retry_outage, ADA, CHANNEL), waiting(harness)) == (["a", "b"], [], {})


def test_old_failures_and_those_of_agents_that_one_may_not_use_are_left(harness):
    harness.agent("b", users=["ada"])
    harness.open("a", "b", made=["b"]).say("@a go")
    refuse(harness, "a")
    harness.wait(25 * 3600)
    harness.say("@b go")
    refuse(harness, "b")
    assert (harness.do(retry_outage, BOB, CHANNEL), waiting(harness)) == ([], {CHANNEL: 1})


@pytest.mark.parametrize(("secretary", "retried"), [("fails", "sam"), ("gives up", "a"), ("asks another", None)])
def test_work_that_the_secretary_was_told_of_is_not_done_twice(harness, secretary, retried):
    harness.open("sam", "a", "b", mode="secretary", secretary="sam").say("go")
    harness.call("sam", "dispatch", agents=["a"], instruction="Count.")
    harness.reply("sam", "Asked.")
    refuse(harness, "a")
    if secretary == "fails":
        refuse(harness, "sam")
    elif secretary == "asks another":
        harness.call("sam", "dispatch", agents=["b"], instruction="Count.")
    harness.finish()
    harness.do(retry_outage, ADA, CHANNEL)
    assert harness.working == ([retried] if retried else [])
