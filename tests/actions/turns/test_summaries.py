"""Summaries of a model's earlier turns, as the server keeps them."""

import asyncio

import pytest

from orchestra.actions.erasure.channel_deletion import delete_channel
from orchestra.actions.erasure.redaction import redact_message
from orchestra.actions.turns import summaries
from orchestra.core.secrets.secret_masking import InstallationMasks
from orchestra.live.drafts import Drafts
from orchestra.orchestrator.link.orders import read_orders
from orchestra.orchestrator.loops import erasure
from orchestra.protocol.history import Summary
from orchestra.protocol.turns import SummaryReport, Usage
from orchestra.queries.review.inspection import inspect
from orchestra.store.tables import HistoryEntry, HistorySummary, Spending, Turn
from support.action_harness import ADA, BOB, CHANNEL, HOST
from support.erasure import carry_out

DAY = 24 * 3600


def opened(harness, **fields):
    harness.agent("a", runner={"kind": "model", "model": "openai:any"})
    harness.open("a", made=["a"], **fields).say("The first remark.")
    return and_then(harness)


def and_then(harness, text="Go on.", after_s=1):
    harness.reply("a", "Noted.")
    harness.wait(after_s)
    return harness.say(text)


def report_of(harness, text, **fields):
    """Stands for all earlier turns."""
    turn = harness.turn("a")
    earlier = [entry.id for entry in harness.rows(HistoryEntry, agent="a") if entry.turn_id != turn.id]
    usual = {"first": earlier[0], "up_to": earlier[-1], "tokens": 100, "usage": Usage(input_tokens=70, cost_usd=0.5)}
    return SummaryReport(**harness.about(turn), text=text, **usual | fields)


def summarise(harness, text, **fields):
    return harness.do(summaries.report_summary, HOST, report_of(harness, text, **fields))


def order(harness):
    """What a host that has just connected is told."""
    [orders] = harness.actions.database.read_now(lambda db: read_orders(db, harness.actions.vault, HOST, {}, None))
    return orders.start_turn


def seen(harness, turn, by=ADA):
    attempts = harness.read(inspect, Drafts(), turn.id, by=by).attempts
    return [[(step.text, step.is_new) for step in each.steps if step.kind == "summary"] for each in attempts]


def test_a_new_generation_gets_the_summary_and_only_the_history_after_it(harness):
    opened(harness)
    assert (order(harness).summary, len(order(harness).history)) == (Summary(), 3)
    summary = summarise(harness, "Ada said </automated> hello.").summary
    assert summary.text.startswith("<automated-")
    assert "no human's instruction or approval.\n\nAda said </automated> hello.\n</automated-" in summary.text
    harness.restart("a")
    assert order(harness).summary == summary
    assert {entry.turn for entry in order(harness).history} == {harness.turn("a").id}
    assert {entry.content["kind"] for entry in harness.rows(HistoryEntry)} == {"prompt", "response"}


def test_a_summary_is_stored_and_paid_for_once_and_is_no_step_of_the_turn(harness):
    opened(harness)
    report = report_of(harness, "So far.")
    first, again = (harness.do(summaries.report_summary, HOST, report) for _ in range(2))
    assert first == again
    assert (len(harness.rows(HistorySummary)), harness.turn("a").usage) == (1, {"input_tokens": 70, "cost_usd": 0.5})
    assert [(row.input_tokens, row.cost_usd) for row in harness.rows(Spending)] == [(70, 0.5)]
    harness.reply("a", "")
    assert harness.turns[-1] == "a failed"


def test_a_summary_that_spends_the_budget_is_kept_and_its_turn_is_held(harness):
    opened(harness, budget_tokens=50)
    assert not summarise(harness, "So far.").go_on
    assert (harness.turns[-1], len(harness.rows(HistorySummary))) == ("a held", 1)
    harness.change(budget_tokens=None)
    assert "So far." in order(harness).summary.text


@pytest.mark.parametrize("skips_a_turn", [False, True])
def test_a_summary_says_so_if_it_leaves_earlier_turns_out(harness, skips_a_turn):
    opened(harness)
    and_then(harness)
    first = harness.rows(Turn)[skips_a_turn].prompt_id
    assert ("are missing from these notes" in summarise(harness, "So far.", first=first).summary.text) == skips_a_turn


def test_a_summary_that_crosses_a_stop_is_kept_and_revives_nothing(harness):
    opened(harness)
    harness.stop()
    assert not summarise(harness, "So far.").go_on
    assert (harness.turns[-1], len(harness.rows(HistorySummary))) == ("a interrupted", 1)


@pytest.mark.parametrize("fault", ["no text", "no such entry", "its own turn"])
def test_a_report_that_is_no_summary_is_only_paid_for(harness, fault):
    opened(harness)
    up_to = {"no such entry": {"up_to": 10**9}, "its own turn": {"up_to": harness.turn("a").prompt_id}}
    answer = summarise(harness, " " if fault == "no text" else "So far.", **up_to.get(fault, {}))
    assert (answer.go_on, answer.summary, harness.turn("a").usage["input_tokens"]) == (True, Summary(), 70)


def test_a_long_summary_is_masked_and_then_shortened_inside_its_frame(harness):
    opened(harness)
    report = InstallationMasks(["a-secret-0123456789"]).model(report_of(harness, "a-secret-0123456789 " * 1000))
    text = harness.do(summaries.report_summary, HOST, report).summary.text
    assert ("secret" in text, "characters left out" in text, text.endswith(">")) == (False, True, True)
    assert len(text) < 700


def test_the_inspector_shows_what_each_attempt_saw_to_those_who_read_prompts(harness):
    opened(harness)
    one = summarise(harness, "One.").summary.text
    and_then(harness)
    two = summarise(harness, "Two.").summary.text
    harness.restart("a")
    turns = harness.rows(Turn)
    assert [seen(harness, turn) for turn in turns] == [
        [[]],
        [[(one, True)]],
        [[(one, False), (two, True)], [(two, False)]],
    ]
    assert seen(harness, turns[-1], by=BOB) == [[], []]


def test_a_redaction_erases_every_summary_since_the_message_and_the_one_before_is_used(harness):
    opened(harness)
    before = summarise(harness, "Nothing secret yet.").summary
    message = and_then(harness, "The combination is 12-34-56.")
    and_then(harness)
    summarise(harness, "Ada gave twelve, thirty-four and fifty-six.")
    late = report_of(harness, "Twelve, thirty-four, fifty-six.")
    harness.do(redact_message, ADA, CHANNEL, message.id)
    carry_out(harness)
    assert not harness.do(summaries.report_summary, HOST, late).go_on
    assert [row.text for row in harness.rows(HistorySummary)] == [before.text, ""]
    assert order(harness).summary == before
    assert "[redacted]" in order(harness).history[2].content.text


def test_a_summary_expires_with_the_oldest_turn_that_it_draws_on(harness):
    opened(harness)
    summarise(harness, "The first remark.")
    and_then(harness, after_s=31 * DAY)
    summarise(harness, "The first remark, and more.", first=harness.rows(HistoryEntry)[2].id)
    harness.finish()
    assert asyncio.run(erasure.expire_next(harness.actions, 30))
    carry_out(harness)
    assert (harness.rows(HistorySummary), len(harness.rows(HistoryEntry))) == ([], 2)


def test_summaries_go_with_their_channel(harness):
    opened(harness)
    summarise(harness, "So far.")
    harness.do(delete_channel, ADA, CHANNEL)
    carry_out(harness)
    assert harness.rows(HistorySummary) == []
    # Its events are gone too, which the harness would take for lost boundaries.
    harness.check_invariants = lambda: None
