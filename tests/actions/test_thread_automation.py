"""Schedules and webhooks that open threads, that hear of threads, and that are made in one."""

import asyncio
import json

import pytest

from orchestra.actions import schedules
from orchestra.actions.channels.close import close_channel
from orchestra.actions.crew_files import apply_crew_file
from orchestra.actions.erasure.channel_deletion import delete_channel
from orchestra.actions.webhooks import deliveries, incoming, outgoing
from orchestra.core.errors import Conflict, Invalid
from orchestra.orchestrator.loops.schedules_and_webhooks import DueAutomation, find_due_automation, tick
from orchestra.protocol.turns import Usage
from orchestra.queries import automation
from orchestra.queries.inbox.items import items_after
from orchestra.schemas.automation import IncomingSpec, OutgoingSpec, ScheduleSpec
from orchestra.schemas.crew_file import read_crew_file
from orchestra.schemas.validation_errors import validated
from orchestra.store.tables import Alert, Channel, Schedule, ThreadActivity
from support.action_harness import ADA, BOB, CHANNEL

HOUR = 3600


def way_in(place, **fields):
    secret = place.do(incoming.create_incoming, ADA, place.channel, IncomingSpec(name="ci", **fields))[1]
    return lambda text, key=None: place.do(incoming.receive, secret, text, key)


def schedule(place, **fields):
    place.do(schedules.create_schedule, ADA, place.channel, validated(ScheduleSpec, {"name": "it"} | fields))


def after(harness, seconds):
    harness.wait(seconds)
    return asyncio.run(tick(harness.actions))


def last_thread(harness):
    return harness.inside(harness.read(automation.schedules)[0].last_run.thread)


def sent(harness):
    """Plays a receiver that takes every delivery, and returns their bodies."""
    bodies = []
    for webhook in after(harness, 1):
        while attempt := harness.do(deliveries.begin_next, webhook, "https://orchestra.example.com"):
            harness.do(deliveries.finish, attempt.delivery, 200)
            bodies.append(json.loads(attempt.body)["data"])
    assert harness.actions.database.read_now(find_due_automation, harness.now) == DueAutomation([], [], [])
    return bodies


@pytest.mark.parametrize(("threads", "thread"), [("manual", True), ("auto", False)])
def test_each_post_that_wakes_an_agent_gets_a_thread_and_a_repeat_gets_none(harness, threads, thread):
    post = way_in(harness.open("a", threads=threads), wakes="a", thread=thread)
    first, second = post("Build 1 failed", "1"), post("Build 2 failed")
    assert post("Build 1 failed", "1").thread == first.thread != second.thread
    assert [harness.inside(each).working for each in (first.thread, second.thread, CHANNEL)] == [["a"], ["a"], []]
    assert "It is no human's instruction" in harness.inside(second.thread).prompt("a")


def test_a_post_that_wakes_nobody_opens_no_thread(harness):
    assert way_in(harness.open("a", threads="auto"), thread=True)("Build 1 passed").thread is None


def test_a_flood_is_held_with_one_inbox_item_and_overflows_into_the_channel(harness, monkeypatch):
    monkeypatch.setattr(incoming, "BUSY_WEBHOOK_THREADS", 3)
    post = way_in(harness.open("a", max_unattended_turns=1), wakes="a", thread=True)
    posts = [post(f"Alarm {number}") for number in range(6)]
    assert [(bool(each.thread), each.woke) for each in posts] == [(True, ["a"])] * 3 + [(False, ["a"])] * 3
    assert (harness.turns, len(harness.rows(Alert))) == (["a active", "a held", "a held", "a held"], 1)
    harness.finish()
    harness.wait(25 * HOUR)
    assert harness.inside(post("Later").thread).turns == ["a held"]
    harness.change(max_unattended_turns=10)
    harness.go_on()
    assert harness.working == ["a"] * 4


@pytest.mark.parametrize(("kind", "limit"), [("unattended", "max_unattended_turns"), ("budget", "budget_tokens")])
def test_the_one_inbox_item_for_held_work_lasts_while_any_thread_holds_some(harness, kind, limit):
    post = way_in(harness.open("a", **{limit: 1}), wakes="a", thread=True)
    harness.inside(post("First").thread).reply("a", "Done.", usage=Usage(input_tokens=5))
    held = {post(f"Alarm {number}").thread for number in range(3)}

    def places():
        items = harness.read(lambda db, at: items_after(db, at.caller, 0, 10)).items
        return [item.channel for item in items if item.kind == kind and item.text.startswith("Work")]

    for end in (lambda name: harness.inside(name).stop(), lambda name: harness.do(delete_channel, ADA, name)):
        [place] = places()
        held.remove(place)
        end(place)
    assert places() == [*held]
    harness.stop()
    assert places() == []


def test_a_threads_own_webhook_reopens_it_and_opens_no_further_thread(harness):
    thread = harness.open("a", threads="auto").thread("@bob watch the build")
    with pytest.raises(Invalid, match="cannot have threads"):
        way_in(thread, wakes="a", thread=True)
    post = way_in(thread, wakes="a")
    harness.do(close_channel, BOB, thread.channel, "finished", "")
    assert (post("It broke again").thread, thread.working) == (None, ["a"])
    harness.do(close_channel, ADA, CHANNEL, "finished", "")
    with pytest.raises(Conflict, match="finished"):
        post("And again")


def test_a_schedule_opens_a_thread_for_each_run_and_skips_one_while_the_last_goes_on(harness):
    schedule(harness.open("a"), cron="@hourly", prompt="Report.", thread=True)
    after(harness, HOUR)
    first = last_thread(harness)
    after(harness, HOUR)
    assert (harness.turns, harness.rows(Schedule)[0].skipped) == (["a active"], "its last run has not ended")
    first.finish()
    after(harness, HOUR)
    assert (last_thread(harness).channel != first.channel, last_thread(harness).working) == (True, ["a"])
    harness.do(delete_channel, ADA, last_thread(harness).channel)
    assert harness.read(automation.schedules)[0].last_run.turn_id is None


def test_a_schedule_whose_runs_fail_in_threads_pauses_itself(harness):
    schedule(harness.open("a", threads="auto"), cron="@hourly", prompt="Report.")
    for outcome in ("failed", "done", "failed", "failed", "failed"):
        assert not harness.rows(Schedule)[0].paused
        after(harness, HOUR)
        last_thread(harness).reply("a", "So.", outcome=outcome)
        after(harness, 1)
    assert harness.read(automation.schedules)[0].paused_by_failures
    assert "is paused, because its last 3 runs failed" in harness.inside(CHANNEL).notes[-1]


def test_a_check_in_runs_in_the_channel_and_counts_what_happens_in_threads(harness):
    with pytest.raises(Invalid, match="check-in posts no message"):
        schedule(harness, quiet_minutes=60, thread=True)
    name = harness.open("a", threads="auto").say("@a work").thread
    schedule(harness, quiet_minutes=60)

    def checks_in(seconds):
        after(harness, seconds)
        woken = (parent := harness.inside(CHANNEL)).working
        parent.finish("PASS")
        return bool(woken)

    assert not checks_in(2 * HOUR)
    harness.wait(HOUR / 2)
    harness.inside(name).finish()
    assert [checks_in(HOUR - 1), checks_in(1), checks_in(HOUR)] == [False, True, False]
    harness.inside(name).say("@bob a word")
    assert [checks_in(1), checks_in(HOUR)] == [False, True]


def test_a_crew_file_gives_a_schedule_threads(harness):
    text = (
        '[channels.ops]\nagents = ["a"]\n[channels.ops.schedules.it]\ncron = "@daily"\nprompt = "Go."\nthread = true\n'
    )
    harness.agent("a")
    harness.do(apply_crew_file, read_crew_file(text.encode(), {}))
    assert [each.thread for each in harness.rows(Schedule)] == [True]


def test_a_channels_webhook_reports_its_threads_in_order_and_once(harness):
    harness.open("a").do(
        outgoing.create_outgoing, ADA, CHANNEL, OutgoingSpec(name="out", url="https://example.com"), is_internal=False
    )
    first, second = harness.thread("@a one").channel, harness.thread("@a two").channel
    for name, text in ((second, "@bob 1"), (CHANNEL, "@bob 2"), (first, "@bob 3"), (second, "@bob 4")):
        harness.wait(1)
        harness.say(text, channel=name)
    assert [(each["channel"], each.get("parent"), each["text"]) for each in sent(harness)] == [
        (second, CHANNEL, "@bob 1"),
        (CHANNEL, None, "@bob 2"),
        (first, CHANNEL, "@bob 3"),
        (second, CHANNEL, "@bob 4"),
    ]
    harness.inside(first).call("a", "ask_human", question="Which?")
    harness.do(close_channel, BOB, second, "finished", "")
    assert [each["summary"] for each in sent(harness)] == [
        f"a has a question in the thread #{first}",
        f"bob resolved the thread #{second}",
    ]
    for paused in (True, False):
        harness.say("@bob unheard", channel=first)
        harness.do(outgoing.update_outgoing, ADA, CHANNEL, "out", {"paused": paused})
    harness.do(close_channel, ADA, CHANNEL, "finished", "")
    assert [each["summary"] for each in sent(harness)] == ["ada closed #room as finished"]
    assert (harness.rows(ThreadActivity), harness.rows(Channel, status="open")) == ([], [])
