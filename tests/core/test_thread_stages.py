import pytest

from orchestra.core.threads import Remark, activity_of, ends_with_a_question, standing_of, unanswered_in
from orchestra.core.turns.states import State


@pytest.mark.parametrize(
    ("state", "facts", "expected"),
    [
        (State.ACTIVE, {}, ("working", "")),
        (State.INTERRUPTED, {"awaits_host": True}, ("waiting", "an agent to stop")),
        (State.ACTIVE, {"card": "approval"}, ("needs_human", "an approval")),
        (State.QUEUED, {"card": "question"}, ("needs_human", "an answer")),
        (State.HELD, {}, ("needs_human", "someone to continue it")),
        (State.HELD, {"over_budget": True}, ("needs_human", "a higher budget")),
        (State.QUEUED, {}, ("waiting", "its turn")),
        (State.QUEUED, {"awaits_host": True}, ("waiting", "a host")),
        (State.ACTIVE, {"awaits_host": True}, ("waiting", "a place on its host")),
        (State.ACTIVE, {"awaits_host": True, "has_provider": True}, ("waiting", "its provider")),
        (State.ACTIVE, {"has_provider": True}, ("working", "")),
    ],
)
def test_a_turn_decides_its_threads_stage(state, facts, expected):
    given = {"card": None, "awaits_host": False, "has_provider": False, "over_budget": False} | facts
    assert standing_of({activity_of(state, **given)}, None) == expected


def test_a_need_for_a_human_comes_before_work_and_work_before_a_wait():
    assert standing_of({"working", "approval", "queue"}, None).stage == "needs_human"
    assert standing_of({"working"}, "failure").stage == "needs_human"
    assert standing_of({"working", "queue", "job"}, None) == ("working", "")
    assert standing_of(set(), None) == ("done", "")


def test_a_question_in_a_reply_needs_a_human_only_once_no_turn_is_left():
    stages = [standing_of(work, "question").stage for work in ({"working"}, {"queue"}, {"job"}, set())]
    assert stages == ["working", "waiting", "needs_human", "needs_human"]


def test_a_failure_is_settled_by_a_human_or_by_its_own_agent_but_not_by_another():
    failure = Remark("system", "a", is_open_failure=True)
    later = (Remark("human"), Remark("agent", "a", "Done."), Remark("agent", "b", "Done."), Remark("system"))
    assert [unanswered_in([each, failure]) for each in later] == [None, None, "failure", "failure"]


@pytest.mark.parametrize(
    "text",
    [
        "Which?",
        "Done.\r\n\r\n**Shall I push?** \r\n",
        "Push it? @ada",
        "どれ\uff1f",
        "Which?\n\n1. One\n2. Two",
        "OK? 🙂",
    ],
)
def test_a_reply_that_ends_with_a_question_asks(text):
    assert ends_with_a_question(text)


@pytest.mark.parametrize(
    "text",
    ["", "Why? A typo.", "Why?\nA typo.", "Use `a?`", "```\nx?\n```", "> Why?", 'It says "Sure?"', "See /a?b", "- One"],
)
def test_a_question_mark_elsewhere_does_not_ask(text):
    assert not ends_with_a_question(text)
