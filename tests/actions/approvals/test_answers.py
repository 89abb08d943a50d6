"""A message that answers a question, and what the page is told of a message's fate."""

import pytest

from orchestra.actions.erasure.redaction import redact_answer, redact_message
from orchestra.actions.turns import stop
from orchestra.queries.channels import timeline
from orchestra.queries.channels.send_preview import outlook_of
from orchestra.store.tables.approvals import Card
from orchestra.store.tables.messages import Message
from support.action_harness import ADA, BOB, CHANNEL


@pytest.fixture
def asking(stage):
    """B, which is not the lead, waits for Ada's answer."""
    stage.open("a", "b", members=["bob"]).say("@b set it up")
    stage.question = stage.ask_for("b", "ask_human", question="Which database?")
    stage.submit("b", stage.question)
    stage.card = stage.rows(Card)[0].id
    return stage


@pytest.mark.parametrize("text", ["PostgreSQL", "@B PostgreSQL", "@b PostgreSQL, says @bob"])
def test_the_message_is_the_answer_and_starts_no_turn(asking, text):
    assert asking.read(outlook_of, text).could_answer.agent == "b"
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


def test_a_follow_up_goes_to_the_agent_that_was_stopped(stage):
    stage.open("a", "b").say("@b do this")
    stage.do(stop.stop, ADA, CHANNEL)
    assert stage.say("No, do that").woke == ["b"]


def redrawn(stage, cursor):
    entries, _ = stage.read(timeline.entries_after, cursor, 100)
    return {each.message.text: each.message.routing for each in entries if each.kind == "said" and not each.seq}


def test_only_a_message_that_was_heard_midway_is_marked_as_steering(stage):
    stage.open("a").say("go")
    heard = stage.say("left", steer=True)
    stage.news("a")
    assert redrawn(stage, heard.seq + 1)["left"]["heard_midway"] == ["a"]
    late = stage.say("right", steer=True)
    stage.reply("a", "Done.")
    assert "heard_midway" not in stage.rows(Message, id=late.id)[0].routing


def test_a_message_that_was_stopped_unread_is_marked(stage):
    stage.open("a").say("read")
    stage.say("queued")
    last = stage.say("riding", steer=True)
    stage.do(stop.stop, ADA, CHANNEL)
    marks = {text: routing.get("cancelled") for text, routing in redrawn(stage, last.seq).items()}
    assert marks == {"queued": ["a"], "riding": ["a"]}
