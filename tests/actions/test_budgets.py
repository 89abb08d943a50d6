import asyncio
from datetime import date

import pytest

from orchestra.actions import budgets
from orchestra.actions.channels.settings import update_channel
from orchestra.actions.erasure.channel_deletion import delete_channel
from orchestra.actions.hosts import connections
from orchestra.actions.turns import host_reports
from orchestra.core.budgets import Budget
from orchestra.core.errors import Forbidden
from orchestra.live.drafts import Drafts
from orchestra.orchestrator.loops.timeouts import LongLimits
from orchestra.protocol.turns import EndReport, RetryReport, Usage
from orchestra.queries.review.inspection import inspect
from orchestra.queries.spending.budgets import budget_views
from orchestra.schemas.spending import MonthlyLimits
from orchestra.store.tables.inbox import Alert
from orchestra.store.tables.spending import Spending
from orchestra.store.tables.turns import Generation, ToolUse
from support.action_harness import ADA, BOB, CHANNEL, HOST

MODEL = {"kind": "model", "model": "anthropic:claude-sonnet-4-5"}


def paying(stage, *roster, permissions=(), runner=MODEL, **fields):
    for handle in roster:
        stage.agent(handle, runner=runner, permissions=list(permissions))
    return stage.open(*roster, made=roster, **fields)


def spend(stage, agent, tokens, text="done", **more):
    stage.reply(agent, text, usage=Usage(input_tokens=tokens - 1, output_tokens=1, **more))


def test_ten_tenths_spend_a_whole():
    assert Budget("channel", "usd", 1, sum([0.1] * 10)).level == "spent"


def test_it_warns_once_then_holds_with_one_note_until_it_is_raised(stage):
    paying(stage, "a", "b", budget_tokens=100)
    for tokens in (79, 1, 5):
        stage.say("@a go")
        spend(stage, "a", tokens)
    assert stage.notes == ["80% of this channel's budget of 100 tokens is spent. At the limit, new turns are held."]
    stage.say("@a go")
    spend(stage, "a", 15, "@b over to you")
    stage.say("@a more", by=BOB)
    assert (stage.turns[-2:], len(stage.notes), stage.go_on()) == (["b held", "a held"], 2, [])
    assert "budget of 100 tokens is spent" in stage.notes[1]
    assert {alert.human for alert in stage.rows(Alert, kind="budget")} == {"ada"}

    stage.change(budget_tokens=99)
    assert stage.working == []
    stage.change(budget_tokens=1000)
    assert stage.working == ["b", "a"]


def test_a_queued_turn_and_a_replay_are_held_too_and_can_be_stopped(stage):
    paying(stage, "a", "b", budget_usd=1)
    stage.say("@a @b go")
    stage.say("@b and then this")
    spend(stage, "a", 10, cost_usd=1.0)
    assert stage.turns == ["a completed", "b active", "b held"]
    stage.lose("b")
    assert stage.turns[1:] == ["b held", "b held"]
    stage.stop()
    stage.change(budget_usd=None)
    assert stage.turns[1:] == ["b aborted", "b aborted"]


@pytest.mark.parametrize("needs", ["a tool's result", "a retry"])
def test_a_turn_in_flight_starts_no_further_request(stage, needs):
    paying(stage, "a", "b", budget_tokens=10)
    stage.say("@a @b go")
    call = stage.ask_for("b", "set_status", status="busy") if needs == "a tool's result" else None
    spend(stage, "a", 10)
    retry = RetryReport(**stage.about(stage.turn("b")), cause="429", delay_s=1)
    answer = stage.submit("b", call) if call else stage.do(host_reports.report_retry, HOST, retry)
    assert (answer.go_on, stage.turns[1]) == (False, "b held")
    assert "this channel's budget of 10 tokens is spent" in stage.notes[-1]


def held_midway(stage, **fields):
    """@b has made one call, and @a has spent the budget."""
    paying(stage, "a", "b", **fields).say("@a @b go")
    call = stage.ask_for("b", "set_status", status="busy")
    spend(stage, "a", 10)
    turn = stage.turn("b")
    assert not stage.submit("b", call).go_on
    return turn


def test_a_turn_that_was_held_midway_goes_on_from_its_last_result_before_any_other(stage):
    before = held_midway(stage, budget_tokens=10)
    stage.say("@b and then this")
    assert (stage.turns, len(stage.notes), stage.go_on()) == (["a completed", "b held", "b held"], 1, [])
    stage.change(budget_tokens=1000)
    # What the host says of the attempt that it was told to drop changes nothing.
    stage.do(host_reports.report_end, HOST, EndReport(**stage.about(before), outcome="stopped"))
    assert (stage.turns[1:], stage.prompt("b")) == (["b active", "b queued"], "")
    turn = stage.turn("b")
    stage.reply("b", "Done.")
    assert (stage.turns[1:], len(stage.rows(ToolUse))) == (["b completed", "b active"], 1)
    first, second = stage.read(inspect, Drafts(), turn.id).attempts
    assert ([step.kind for step in first.steps], first.replayed_because, second.steps) == (["prompt", "call"], None, [])


def test_a_turn_that_is_resumed_first_hears_the_steering_that_came_while_it_was_held(stage):
    held_midway(stage, budget_tokens=10)
    stage.say("@b use the other file", by=BOB, steer=True)
    stage.change(budget_tokens=None)
    assert "use the other file" in stage.prompt("b")
    assert (stage.turn("b").humans, stage.turns) == (["ada", "bob"], ["a completed", "b active"])


def test_stop_ends_a_turn_that_is_held_midway_for_good(stage):
    held_midway(stage, budget_tokens=10)
    stage.stop()
    stage.change(budget_tokens=None)
    assert stage.turns == ["a completed", "b aborted"]
    stage.say("@b hello")
    assert "Your last turn was stopped" in stage.prompt("b")


def test_a_turn_that_is_held_midway_outlasts_its_host(stage):
    held_midway(stage, budget_tokens=10)
    stage.do(connections.host_arrived, HOST, "local", "another boot", ())
    stage.change(budget_tokens=None)
    assert (stage.turn("b").generation, stage.turn("b").losses, stage.prompt("b")) == (2, 0, "")
    stage.lose("b")
    assert "You were restarted" in stage.prompt("b")


def test_a_message_at_the_start_of_a_month_does_not_overtake_a_held_turn(stage):
    stage.do(budgets.set_monthly_budget, ADA, MonthlyLimits(budget_tokens=10))
    held_midway(stage)
    stage.wait(31 * 24 * 3600)
    stage.say("@b happy new month")
    assert stage.turns[1:] == ["b active", "b queued"]


@pytest.mark.parametrize("how", ["stopped", "lost", "retried", "failed"])
def test_a_request_that_is_cut_off_has_an_unknown_cost_and_does_not_blind_a_budget(stage, how):
    paying(stage, "a", budget_usd=5).say("go")
    if how == "stopped":
        stage.stop()
        stage.reply("a", "", "stopped")
    elif how == "lost":
        stage.lose("a")
    elif how == "failed":
        stage.reply("a", "", "failed", cause="it broke off", was_cut_off=True)
    else:
        for was_cut_off in (False, True):
            retry = RetryReport(**stage.about(stage.turn("a")), cause="", delay_s=1, was_cut_off=was_cut_off)
            stage.do(host_reports.report_retry, HOST, retry)
    assert [(row.requests, row.uncounted, row.unpriced) for row in stage.rows(Spending)] == [(1, 1, 1)]
    assert [each.blind_to for each in stage.read(budget_views, stage.now)] == [[]]


def test_a_stop_during_a_tool_call_cuts_off_no_request(stage):
    paying(stage, "a").say("go")
    stage.call("a", "ask_human", question="Which?")
    stage.stop()
    stage.reply("a", "", "stopped")
    assert [(row.requests, row.cut_off) for row in stage.rows(Spending)] == [(1, 0)]


def test_a_task_spends_its_creators_budget(stage):
    paying(stage, "a", "b", permissions=["tasks.create"], budget_tokens=100)
    stage.say("@a go")
    stage.call("a", "task_create", name="side", prompt="Do it.", agents=["b"])
    spend(stage, "a", 10)
    spend(stage, "b", 90)
    stage.say("@a again")
    stage.do(update_channel, ADA, "side", {"budget_tokens": 10**6})
    stage.say("go on", channel="side")
    assert stage.turns[-2:] == ["a held", "b held"]
    stage.do(update_channel, ADA, CHANNEL, {"budget_tokens": 200})
    assert stage.working == ["a", "b"]


def test_deleting_a_channel_releases_the_tasks_that_its_budget_held(stage):
    paying(stage, "a", "b", permissions=["tasks.create"], budget_tokens=100)
    stage.say("@a go")
    stage.call("a", "task_create", name="side", prompt="Do it.", agents=["b"])
    spend(stage, "a", 10)
    spend(stage, "b", 90)
    stage.say("go on", channel="side")
    assert stage.turns[-1] == "b held"
    stage.do(delete_channel, ADA, CHANNEL)
    assert stage.working == ["b"]


def test_the_monthly_budget_holds_every_channel_until_it_is_raised_or_the_month_ends(stage):
    paying(stage, "a")
    with pytest.raises(Forbidden):
        stage.do(budgets.set_monthly_budget, BOB, MonthlyLimits(budget_usd=1))
    stage.do(budgets.set_monthly_budget, ADA, MonthlyLimits(budget_usd=1))
    stage.say("go")
    spend(stage, "a", 5, cost_usd=1.5)
    stage.say("go")
    assert [(each.level, each.limit) for each in stage.read(budget_views, stage.now, by=BOB)] == [("spent", None)]
    assert (stage.working, "$" in stage.notes[-1]) == ([], False)
    stage.do(budgets.set_monthly_budget, ADA, MonthlyLimits(budget_usd=2))
    spend(stage, "a", 5, cost_usd=1.5)
    stage.say("go")
    watching = LongLimits(stage.actions, 3600)
    asyncio.run(watching.tick())
    assert stage.working == []
    stage.wait(31 * 24 * 3600)
    asyncio.run(watching.tick())
    assert stage.working == ["a"]


def test_what_was_not_reported_is_counted_as_unknown_and_a_budget_says_whom_it_cannot_see(stage):
    stage.agent("local", runner={"kind": "model", "model": "openai-compatible:x", "base_url": "http://127.0.0.1:1/v1"})
    stage.agent("a", runner=MODEL)
    stage.open("a", "local", "script", made=["a", "local"], budget_usd=5, budget_tokens=500)

    def blind():
        return {each.unit: each.blind_to for each in stage.read(budget_views, stage.now)}

    assert blind() == {"tokens": [], "usd": ["local"]}
    stage.say("@all go", by=BOB)
    stage.reply("a", "", "failed", cause="401")
    stage.reply("local", "done")
    stage.reply("script", "done")
    assert blind() == {"tokens": ["local"], "usd": ["local"]}
    [row] = stage.rows(Spending)
    assert (row.day, row.model, row.human) == (date(2030, 1, 1), "openai-compatible:x", "bob")
    assert (row.requests, row.uncounted, row.unpriced) == (1, 1, 1)


def test_a_coding_agents_turn_has_a_time_limit_that_waiting_for_a_human_does_not_use(stage):
    paying(stage, "a", runner={"kind": "acp", "preset": "claude"})
    stage.say("go")
    watching = LongLimits(stage.actions, 600)
    stage.wait(500)
    stage.call("a", "ask_human", question="Which?")
    stage.wait(5000)
    asyncio.run(watching.tick())
    stage.answer("This one.")
    stage.wait(99)
    asyncio.run(watching.tick())
    assert stage.working == ["a"]
    stage.wait(1)
    asyncio.run(watching.tick())
    assert (stage.turns, stage.rows(Generation, retired_at=None)) == (["a failed"], [])
    assert "time limit of 10 minutes" in stage.notes[-1]
    stage.say("again")
    stage.lose("a")
    stage.stop()
    stage.reply("a", "", "stopped")
    # The question's step, the time limit, the loss and the stop.
    assert [(row.requests, row.unpriced) for row in stage.rows(Spending)] == [(4, 4)]
