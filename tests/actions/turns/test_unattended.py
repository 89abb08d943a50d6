import asyncio
import re

import pytest

from orchestra.actions import schedules
from orchestra.actions.channels.settings import update_channel
from orchestra.actions.turns.continue_work import continue_work
from orchestra.actions.turns.retry import retry_turn
from orchestra.actions.turns.stop import stop_held
from orchestra.actions.webhooks import incoming
from orchestra.core import limits
from orchestra.core.errors import Invalid
from orchestra.orchestrator.loops.schedules_and_webhooks import tick
from orchestra.queries.inbox.items import inbox_of
from orchestra.queries.review.inspection import inspect
from orchestra.schemas.automation import IncomingSpec, ScheduleSpec
from orchestra.store.tables import Channel, Job, Message, Turn
from support.action_harness import ADA, BOB, CHANNEL

HOUR, DAY = 3600, 24 * 3600


def webhook(harness, name="ci", wakes="a", channel=CHANNEL):
    """Returns a function that posts to a new webhook, slowly enough for its rate limit."""
    secret = harness.do(incoming.create_incoming, ADA, channel, IncomingSpec(name=name, wakes=wakes))[1]

    def post(text="An alert"):
        harness.wait(2)
        return harness.do(incoming.receive, secret, text)

    return post


def used_up(harness, *roster, **fields):
    """Opens a channel whose allowance of one turn is used, and returns its webhook."""
    post = webhook(harness.open(*roster or "a", max_unattended_turns=1, **fields))
    post("The first alert")
    harness.finish()
    return post


def waits(harness):
    return [(item.kind, item.channel) for item in harness.actions.database.read_now(inbox_of, ADA).waits]


def hold_notes(harness):
    return [note for note in harness.notes if note.startswith("Work from webhooks and schedules is held")]


def test_posts_past_the_allowance_wait_under_one_note_and_are_heard_after_continue(harness):
    post, other = used_up(harness, "a", "b"), webhook(harness, "deploys", "b")
    for number in range(3):
        post(f"alert {number}")
        other(f"deploy {number}")
    assert harness.turns == ["a completed", "a held", "b held"]
    assert (len(hold_notes(harness)), waits(harness)) == (1, [("unattended", CHANNEL)])

    harness.change(max_unattended_turns=2)
    assert len(harness.go_on()) == 2
    assert re.findall(r"alert \d", harness.prompt("a")) == ["alert 0", "alert 1", "alert 2"]
    assert (harness.working, waits(harness)) == (["a", "b"], [])


def test_continue_pays_for_one_allowance_and_the_rest_is_held_again(harness):
    post, other = used_up(harness, "a", "b"), webhook(harness, "deploys", "b")
    post(), other()
    harness.go_on()
    assert harness.turns == ["a completed", "a active", "b held"]
    assert (len(hold_notes(harness)), waits(harness)) == (2, [("unattended", CHANNEL)])


def test_the_inspector_says_why_a_turn_was_held_and_who_released_it(harness):
    used_up(harness)()
    [turn_id] = harness.go_on()
    holds = harness.read(inspect, harness.actions.drafts, turn_id).holds
    assert [(it.what, it.cause, it.by) for it in holds] == [
        ("held", "unattended", None),
        ("released", "unattended", "ada"),
    ]


def test_a_turn_counts_for_24_hours(harness):
    post = webhook(harness.open("a", max_unattended_turns=2))
    for wait in (0, 13 * HOUR, 13 * HOUR, HOUR):
        harness.wait(wait)
        post()
        harness.finish()
    assert harness.turns == ["a completed"] * 3 + ["a held"]


def test_neither_time_nor_a_higher_allowance_releases_held_work_or_lets_new_work_pass_it(harness):
    used_up(harness, "a", "b")()
    harness.wait(2 * DAY)
    harness.change(max_unattended_turns=50)
    webhook(harness, "deploys", "b")()
    assert harness.turns == ["a completed", "a held", "b held"]


def test_a_human_is_answered_without_taking_or_losing_the_held_posts(harness):
    post = used_up(harness, "a", "b")
    post("The second alert")
    harness.say("@a how are you?")
    post("The third alert")
    assert "alert" not in harness.prompt("a")
    harness.reply("a", "@b help")
    harness.finish()
    assert harness.turns == ["a completed", "a held", "a completed", "b completed", "a completed"]
    harness.go_on()
    assert re.findall(r"\w+ alert", harness.prompt("a")) == ["second alert", "third alert"]


@pytest.mark.parametrize("is_human_first", [True, False])
def test_a_post_and_a_humans_message_never_share_a_turn(harness, is_human_first):
    post = webhook(harness.open("a", max_unattended_turns=2))
    post()
    for act in (lambda: harness.say("@a hello"), post)[:: 1 if is_human_first else -1]:
        act()
    assert [turn.unattended for turn in harness.rows(Turn)] == [True, not is_human_first, is_human_first]


def test_a_dispatch_and_its_report_count(harness):
    webhook(harness.open("a", "b", mode="secretary", secretary="a", max_unattended_turns=2))()
    harness.call("a", "dispatch", agents=["b"], instruction="Look into it.")
    harness.finish()
    assert harness.turns == ["a completed", "b completed", "a held"]


def test_a_jobs_result_counts(harness):
    harness.agent("a", permissions=["shell"], approvals="auto")
    webhook(harness.open("a", made=["a"], max_unattended_turns=1))()
    harness.call("a", "shell", command="make", background=True)
    harness.finish()
    harness.end_job(harness.rows(Job)[0], "Built")
    assert harness.turns == ["a completed", "a held"]
    harness.go_on()
    assert "Built" in harness.prompt("a")


def test_a_replay_is_neither_held_nor_counted(harness):
    post = webhook(harness.open("a", max_unattended_turns=2))
    for _ in range(2):
        post()
        harness.lose("a")
        harness.finish()
    assert harness.turns == ["a completed"] * 2


def test_a_humans_retry_is_not_unattended(harness):
    webhook(harness.open("a", max_unattended_turns=1))()
    harness.reply("a", "", outcome="failed", cause="No model")
    harness.do(retry_turn, ADA, CHANNEL, harness.rows(Turn)[0].id)
    assert harness.turns == ["a failed", "a active"]


def test_a_schedule_counts_when_it_falls_due_but_not_when_a_human_runs_it(harness):
    harness.open("a", max_unattended_turns=1)
    harness.do(schedules.create_schedule, ADA, CHANNEL, ScheduleSpec(name="hourly", cron="@hourly", prompt="Report."))
    harness.do(schedules.run_schedule, ADA, CHANNEL, "hourly")
    for _ in range(4):
        harness.finish()
        harness.wait(HOUR)
        asyncio.run(tick(harness.actions))
    assert harness.turns == ["a completed", "a completed", "a held"]


def test_one_continue_releases_a_turn_that_both_allowances_would_hold(harness):
    webhook(harness.open("a", "b", max_unattended_turns=1, max_chain_turns=1))()
    harness.reply("a", "@b help")
    assert waits(harness) == [("held", CHANNEL)]
    harness.go_on()
    assert (harness.working, hold_notes(harness)) == (["b"], [])


def test_continuing_a_humans_chain_does_not_renew_the_allowance(harness):
    post = used_up(harness, "a", "b", max_chain_turns=1)
    harness.say("@a go")
    harness.reply("a", "@b help")
    harness.go_on()
    post()
    assert harness.turns[-2:] == ["b active", "a held"]


def test_a_budget_and_the_allowance_must_each_let_a_turn_go(harness):
    post = used_up(harness, budget_tokens=None)
    harness.change(budget_tokens=0)
    post()
    assert (harness.go_on(), waits(harness)) == ([], [("budget", CHANNEL)])
    harness.change(budget_tokens=None)
    assert (harness.working, waits(harness)) == ([], [("unattended", CHANNEL)])
    harness.change(budget_tokens=0)
    harness.go_on()
    assert (harness.working, waits(harness)) == ([], [("budget", CHANNEL)])
    harness.change(budget_tokens=None)
    assert harness.working == ["a"]


def test_stopping_held_work_spares_the_rest_and_does_not_renew_the_allowance(harness):
    post = used_up(harness)
    post()
    harness.say("@a hello")
    harness.do(stop_held, ADA, CHANNEL, None)
    assert (harness.turns, waits(harness)) == (["a completed", "a aborted", "a active"], [])
    post()
    assert (harness.turns[-1], waits(harness)) == ("a held", [("unattended", CHANNEL)])


@pytest.fixture
def with_a_task(harness):
    """A post has used both turns: one in the channel, and one in the task that it opened. Each now has one held."""
    harness.agent("a", permissions=["tasks.create"])
    post = webhook(harness.open("a", "b", made=["a"], max_unattended_turns=2))
    post()
    harness.call("a", "task_create", name="task", prompt="Fix it.", agents=["b"])
    harness.finish()
    post(), webhook(harness, wakes="b", channel="task")()
    assert harness.turns == ["a completed", "b completed", "a held", "b held"]
    return harness


@pytest.mark.parametrize("channel", [CHANNEL, "task"])
def test_a_channel_and_its_task_share_the_allowance_and_one_continue(with_a_task, channel):
    assert len(with_a_task.do(continue_work, BOB, channel)) == 2
    assert (with_a_task.working, waits(with_a_task)) == (["a", "b"], [])
    webhook(with_a_task, "late")()
    assert with_a_task.turns[-1] == "a held"


def test_continue_releases_nothing_in_a_channel_that_the_caller_is_not_in(with_a_task):
    with_a_task.do(update_channel, ADA, "task", {"members": []})
    with_a_task.do(continue_work, BOB, CHANNEL)
    assert (with_a_task.working, waits(with_a_task)) == (["a"], [("unattended", "task")])


def test_a_tasks_allowance_is_set_in_its_channel(with_a_task):
    with pytest.raises(Invalid, match="set it there"):
        with_a_task.do(update_channel, ADA, "task", {"max_unattended_turns": 9})
    with_a_task.change(max_unattended_turns=7)
    assert [channel.max_unattended_turns for channel in with_a_task.rows(Channel)] == [7, 7]


def test_a_long_backlog_is_heard_whole_in_a_few_turns(harness):
    post = used_up(harness)
    for number in range(count := 2 * limits.POSTS_PER_TURN + 1):
        post(f"alert {number}: {'word ' * 400}")
    harness.change(max_unattended_turns=10)
    assert (len(harness.go_on()), len(hold_notes(harness))) == (3, 1)
    harness.finish()
    assert re.findall(r"alert (\d+)", harness.history("a")) == [str(number) for number in range(count)]


def test_posts_past_the_longest_backlog_are_kept_and_everyone_is_told(harness, monkeypatch):
    monkeypatch.setattr(limits, "WAITING_POSTS", 2)
    post = used_up(harness)
    answers = [post(f"alert {number}") for number in range(5)]
    assert [answer.woke for answer in answers] == [["a"], ["a"], [], [], []]
    assert len(harness.rows(Message, source="ci")) == 6
    assert sum("2 posts of ci are waiting for @a" in note for note in harness.notes) == 1
    assert webhook(harness, "deploys")().woke == ["a"]
    harness.go_on()
    assert f"those from seq {answers[2].seq} on did not wake you" in harness.prompt("a")
    assert post().woke == ["a"]
