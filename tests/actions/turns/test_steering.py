import pytest

from orchestra.actions.turns import midturn_delivery
from orchestra.protocol.tool_calls import NewsReport, NewsReturned
from orchestra.store.tables.jobs import Job
from support.action_harness import BOB, HOST

WORDS = "use the staging database"
CODER = {"kind": "acp", "preset": "claude"}


def steered(stage, **fields):
    stage.agent("a", **fields)
    stage.open("a", made="a").say("go")
    stage.say(WORDS, by=BOB, steer=True)


def take(stage):
    report = NewsReport(**stage.about(stage.turn("a")), steering=True)
    return report, stage.do(midturn_delivery.take_news, HOST, report).text


def test_it_reaches_the_turn_as_the_humans_words_once_though_the_report_repeats_and_the_turn_is_replayed(stage):
    steered(stage)
    assert stage.submit("a", stage.ask_for("a", "todo_list")).has_news
    report, text = take(stage)
    assert f'<message from="bob (human)">\n{WORDS}\n</message>' in text
    assert stage.do(midturn_delivery.take_news, HOST, report).text == text
    stage.lose("a")
    assert stage.news("a") == ""
    stage.reply("a", "Changed course.")
    assert stage.turns == ["a completed"]
    stage.say("thanks")
    assert stage.history("a").count(WORDS) == 1


@pytest.mark.parametrize("ending", ["done", "failed", "stopped", "given back", "not wanted"])
def test_it_becomes_the_next_turn_if_this_one_does_not_take_it(stage, ending):
    steered(stage, runner=CODER)
    if ending == "stopped":
        stage.stop(turn_id=stage.turn("a").id)
    if ending == "given back":
        taken = take(stage)[0].number
        stage.do(midturn_delivery.return_news, HOST, NewsReturned(**stage.about(stage.turn("a")), taken=taken))
    if ending == "not wanted":
        assert stage.news("a", steering=False) == ""
    stage.reply("a", "First.", ending if ending in ("failed", "stopped") else "done")
    assert (stage.turn("a").humans, stage.history("a").count(WORDS)) == (["bob"], 1)


def test_stopping_the_agent_stops_it_too_but_loses_nothing(stage):
    steered(stage)
    stage.stop(agent="a")
    stage.finish()
    assert stage.turns == ["a aborted"]
    stage.say("hello")
    assert f'note="stopped: do not act on it">\n{WORDS}' in stage.prompt("a")


def test_it_waits_through_a_replay_and_a_restarted_coding_agent_is_told_that_it_may_be_a_repeat(stage):
    steered(stage, runner=CODER)
    stage.lose("a")
    assert (WORDS in stage.prompt("a"), WORDS in stage.news("a")) == (False, True)
    stage.lose("a")
    assert all(text in stage.prompt("a") for text in (WORDS, "the same and not a new one"))


def test_to_an_idle_agent_it_is_a_plain_message_and_it_cuts_a_wait_for_a_job_short(stage):
    stage.agent("a", permissions=["shell"], approvals="auto")
    stage.open("a", made="a").say("go", steer=True)
    stage.call("a", "shell", command="make", background=True)
    call = stage.ask_for("a", "wait_for_job", id=stage.rows(Job)[0].id)
    assert stage.submit("a", call).wait_s == 600
    stage.say(WORDS, steer=True)
    answer = stage.submit("a", call)
    assert ("still running" in answer.result.text, answer.has_news) == (True, True)


def test_it_also_cuts_short_a_wait_that_the_model_was_just_asking_for(stage):
    stage.agent("a", permissions=["shell"], approvals="auto")
    stage.open("a", made="a").say("go")
    stage.call("a", "shell", command="make", background=True)
    stage.say(WORDS, steer=True)
    stage.wait(2)
    assert stage.submit("a", stage.ask_for("a", "wait_for_job", id=stage.rows(Job)[0].id)).has_news


def test_in_the_next_turn_it_still_comes_before_what_was_written_after_it(stage):
    steered(stage)
    stage.say("no, use production", by=BOB)
    stage.reply("a", "First.")
    assert stage.prompt("a").index(WORDS) < stage.prompt("a").index("no, use production")


def test_the_reply_answers_whoever_steered_too(stage):
    stage.open("lead", "a").say("@a go")
    stage.say(f"@a {WORDS}", by=BOB, steer=True)
    stage.news("a")
    stage.reply("a", "Changed course.")
    assert stage.say("thanks", by=BOB).woke == ["a"]
