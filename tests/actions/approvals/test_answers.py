"""A message that answers a question, and what the page is told of a message's fate."""

import pytest

from orchestra.actions.erasure.redaction import redact_answer, redact_message
from orchestra.actions.turns import stop
from orchestra.queries.channels import timeline
from orchestra.queries.channels.send_preview import send_preview_of
from orchestra.store.tables import Card, Message
from support.action_harness import ADA, BOB, CHANNEL


@pytest.fixture
def asking(harness):
    """B, which is not the lead, waits for Ada's answer."""
    harness.open("a", "b", members=["bob"]).say("@b set it up")
    harness.question = harness.ask_for("b", "ask_human", question="Which database?")
    harness.submit("b", harness.question)
    harness.card = harness.rows(Card)[0].id
    return harness


@pytest.mark.parametrize("text", ["PostgreSQL", "@B PostgreSQL", "@b PostgreSQL, says @bob"])
def test_the_message_is_the_answer_and_starts_no_turn(asking, text):
    assert asking.read(send_preview_of, text).could_answer.agent == "b"
    posted = asking.say(text, answers=asking.card)
    assert (posted.answered, posted.woke) == (["b"], [])
    assert text in asking.submit("b", asking.question).result.text
    asking.reply("b", "Done.")
    asking.say("Thanks")
    assert asking.working == ["b"] and "PostgreSQL" not in asking.prompt("b")


@pytest.mark.parametrize("text", ["@a something else", "@bob what do you think?", "@all stop"])
def test_a_message_to_others_leaves_the_question_open(asking, text):
    assert asking.say(text, answers=asking.card).answered == asking.say("Not marked as an answer").answered == []
    assert asking.rows(Card)[0].state == "pending"


def test_an_answer_that_comes_too_late_does_not_land_on_the_next_question(asking):
    assert asking.say("no", answers=asking.card, by=BOB).answered == ["b"]
    asking.submit("b", asking.question)
    asking.submit("b", asking.ask_for("b", "ask_human", question="Drop the database?"))
    assert asking.say("yes", answers=asking.card).answered == []
    assert [card.state for card in asking.rows(Card)] == ["accepted", "pending"]


@pytest.mark.parametrize("which", ["message", "answer"])
def test_redacting_either_removes_both(asking, which):
    posted = asking.say("The zebra one", answers=asking.card)
    if which == "message":
        asking.do(redact_message, ADA, CHANNEL, posted.id)
    else:
        asking.do(redact_answer, ADA, "question", asking.rows(Card)[0].id)
    assert "zebra" not in repr([asking.rows(Card), asking.rows(Message)])


def test_a_follow_up_goes_to_the_agent_that_was_stopped(harness):
    harness.open("a", "b").say("@b do this")
    harness.do(stop.stop, ADA, CHANNEL)
    assert harness.say("No, do that").woke == ["b"]


def redrawn(harness, cursor):
    entries, _ = harness.read(timeline.entries_after, cursor, 100)
    return {each.message.text: each.message.routing for each in entries if each.kind == "said" and not each.seq}


def test_only_a_message_that_was_heard_midway_is_marked_as_steering(harness):
    harness.open("a").say("go")
    heard = harness.say("left", steer=True)
    harness.midturn_inputs("a")
    assert redrawn(harness, heard.seq + 1)["left"]["heard_midway"] == ["a"]
    late = harness.say("right", steer=True)
    harness.reply("a", "Done.")
    assert "heard_midway" not in harness.rows(Message, id=late.id)[0].routing


def test_a_message_that_was_stopped_unread_is_marked(harness):
    harness.open("a").say("read")
    harness.say("queued")
    last = harness.say("steering", steer=True)
    harness.do(stop.stop, ADA, CHANNEL)
    marks = {text: routing.get("cancelled") for text, routing in redrawn(harness, last.seq).items()}
    assert marks == {"queued": ["a"], "steering": ["a"]}
