"""An agent that reads a result and does not answer still owes an answer to whoever asked."""

import pytest

from orchestra.actions.channels.close import close_channel, reopen_channel
from orchestra.actions.turns.retry import retry_turn
from orchestra.actions.webhooks import incoming
from orchestra.queries.channels.messages import messages_after
from orchestra.schemas.automation import IncomingSpec
from orchestra.store.tables import Alert, Job, Message
from orchestra.text.exports import LAYOUTS
from support.action_harness import ADA, BOB, CHANNEL


def office(harness):
    harness.agent("sam", permissions=["tasks.close"])
    return harness.open("sam", "b", "c", made=["sam"], mode="secretary", secretary="sam")


def hand_out(here):
    """Bob's work goes to b and Ada's to c. Returns the turn in which the Secretary took Bob's request."""
    turns = []
    for human, agent in ((BOB, "b"), (ADA, "c")):
        here.say("fix mine", by=human)
        turns.append(here.turn("sam"))
        here.call("sam", "dispatch", agents=[agent], instruction="Fix it.")
        here.reply("sam", "Started.")
    return turns[0]


def owe_bob(here, silence="PASS"):
    asked = hand_out(here)
    here.reply("b", "Fixed.")
    here.call("sam", "set_status", status="waiting")
    here.reply("sam", silence)
    return asked


def told(here, reply="@you done", agent="sam"):
    here.reply(agent, reply)
    return set(here.rows(Message, author=agent, lane="front")[-1].routing.get("notified", ()))


def told_next(here, agent="sam"):
    here.say(f"@{agent} hello")
    return told(here, agent=agent)


def alerted(here, kind):
    return {alert.human for alert in here.rows(Alert, kind=kind)}


@pytest.mark.parametrize("silence", ["PASS", ""])
def test_the_next_you_reaches_everyone_who_is_owed_and_only_once(harness, silence):
    owe_bob(office(harness), silence)
    harness.reply("c", "Fixed.")
    assert harness.prompt("sam").endswith("have not notified them since. In this turn, @you means bob and ada.")
    harness.lose("sam")
    assert told(harness) == alerted(harness, "mention") == {"ada", "bob"}
    assert "mentions bob, ada" in LAYOUTS["md"].entry(harness.read(messages_after, "front", 0, 99).items[-1])
    assert told_next(harness) == {"ada"}


def test_nobody_is_owed_before_their_result_comes_or_after_a_plain_answer(harness):
    hand_out(office(harness))
    assert told_next(harness) == {"ada"}
    harness.reply("b", "Fixed.")
    harness.reply("sam", "It is fixed.")
    harness.say("thanks", by=BOB)
    harness.reply("sam", "PASS")
    assert told_next(harness) == {"ada"}


@pytest.mark.parametrize("asker", [ADA, BOB])
def test_a_plain_reply_about_something_else_settles_nothing(harness, asker):
    owe_bob(office(harness))
    harness.say("any news?", by=asker)
    harness.reply("sam", "Not yet.")
    assert told_next(harness) == {"ada", "bob"}


def test_a_reply_that_names_one_of_two_whose_reports_shared_a_turn_leaves_the_other_owed(harness):
    hand_out(office(harness))
    harness.say("hello")
    harness.reply("b", "Fixed.")
    harness.reply("c", "Fixed.")
    harness.reply("sam", "Hello.")
    assert told(harness, "@ada yours is fixed") == {"ada"}
    assert told_next(harness) == {"ada", "bob"}


def test_a_card_reaches_everyone_who_is_owed_and_settles_nothing(harness):
    owe_bob(office(harness))
    harness.reply("c", "Fixed.")
    harness.call("sam", "ask_human", question="Release both?")
    assert alerted(harness, "question") == {"ada", "bob"}
    harness.answer("Yes")
    assert told(harness) == {"ada", "bob"}


def test_a_card_spares_someone_who_is_owed_but_may_not_decide_it(harness):
    harness.agent("sam", permissions=["shell"], approvers=["ada"])
    owe_bob(harness.open("sam", "b", "c", made=["sam"], mode="secretary", secretary="sam"))
    harness.reply("c", "Fixed.")
    harness.call("sam", "shell", command="make")
    assert alerted(harness, "approval") == {"ada"}


def test_the_report_that_closes_a_channel_reaches_everyone_who_is_owed(harness):
    owe_bob(office(harness))
    harness.reply("c", "Fixed.")
    harness.call("sam", "task_close", status="finished", reason="@you both are fixed")
    assert alerted(harness, "mention") == {"ada", "bob"}


def test_a_failure_reaches_everyone_who_is_owed_and_the_retry_answers_for_the_failed_turn(harness):
    owe_bob(office(harness))
    harness.reply("c", "Fixed.")
    failed = harness.turn("sam")
    harness.reply("sam", "", "failed", cause="down")
    assert alerted(harness, "failure") == {"ada", "bob"}
    harness.do(retry_turn, BOB, CHANNEL, failed.id)
    harness.reply("sam", "Hers is fixed.")
    harness.say("and mine?", by=BOB)
    assert told(harness) == {"bob"}


def test_a_peer_that_passes_on_an_answer_owes_its_human(harness):
    harness.open("a", "b").say("@a go", by=BOB)
    harness.reply("a", "@b help")
    harness.reply("b", "Here.")
    harness.reply("a", "PASS")
    assert told_next(harness, "b") == {"ada"}
    assert told_next(harness, "a") == {"ada", "bob"}


@pytest.mark.parametrize("is_midway", [False, True])
def test_a_jobs_result_is_owed_to_whoever_asked_for_the_job(harness, is_midway):
    harness.agent("a", permissions=["shell"], approvals="auto")
    harness.open("a", made="a").say("build", by=BOB)
    harness.call("a", "shell", command="make", background=True)
    harness.reply("a", "Building.")
    if is_midway:
        harness.say("hello")
    harness.end_job(harness.rows(Job)[0], "ok")
    if is_midway:
        assert harness.midturn_inputs("a").endswith("@you means bob and ada.")
    harness.reply("a", "PASS")
    assert told_next(harness, "a") == {"ada", "bob"}


def test_nobody_is_owed_the_result_of_unattended_work(harness):
    office(harness)
    _, secret = harness.do(incoming.create_incoming, ADA, CHANNEL, IncomingSpec(name="ci", wakes="sam"))
    harness.do(incoming.receive, secret, "the build broke")
    harness.call("sam", "dispatch", agents=["b"], instruction="Look.")
    harness.reply("sam", "PASS")
    harness.reply("b", "Nothing.")
    harness.reply("sam", "PASS")
    harness.say("hello", by=BOB)
    assert told(harness) == {"bob"}


def _leave_and_return(harness, _):
    harness.change(members=[])
    harness.change(members=["bob"])


def _remove_and_add_the_agent(harness, _):
    harness.change(agents=["b", "c"], secretary="b")
    harness.change(agents=["sam", "b", "c"], secretary="sam")


def _close_and_reopen(harness, _):
    harness.do(close_channel, ADA, CHANNEL, "finished", "")
    harness.do(reopen_channel, ADA, CHANNEL)


@pytest.mark.parametrize("in_a_thread", [False, True])
@pytest.mark.parametrize(
    "cancel", [lambda harness, _: harness.stop(), _leave_and_return, _remove_and_add_the_agent, _close_and_reopen]
)
def test_ending_the_channels_work_or_leaving_it_cancels_a_debt(harness, cancel, in_a_thread):
    office(harness)
    here = harness.thread("@bob look") if in_a_thread else harness
    cancel(harness, owe_bob(here))
    assert told_next(here) == {"ada"}


@pytest.mark.parametrize(("target", "owed"), [("sam", set()), ("his request", set()), ("c", {"bob"})])
def test_a_narrower_stop_cancels_only_what_it_is_about(harness, target, owed):
    asked = owe_bob(office(harness))
    harness.stop(**({"turn_id": asked.id} if target == "his request" else {"agent": target}))
    assert told_next(harness) == {"ada", *owed}


def test_stopping_one_of_two_reports_that_share_a_turn_takes_its_human_off_that_turn(harness):
    asked = hand_out(office(harness))
    harness.say("hello")
    harness.reply("b", "Fixed.")
    harness.reply("c", "Fixed.")
    harness.stop(turn_id=asked.id)
    harness.reply("sam", "Hello.")
    assert told(harness) == {"ada"}


def test_a_debt_stays_in_its_thread(harness):
    owe_bob(thread := office(harness).thread("@bob look"))
    assert told_next(harness.inside(CHANNEL)) == {"ada"}
    assert told_next(thread) == {"ada", "bob"}
