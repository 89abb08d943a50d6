"""Where `orchestra send --wait` stops reading a channel's events."""

from itertools import chain

import pytest

from orchestra.cli.send import _follow
from orchestra.protocol.turns import Usage
from orchestra.store.tables.jobs import Job
from support.action_harness import BOB


def went_well(stage, message):
    events = [event for event in stage.events() if event["seq"] > message.seq]
    return _follow({"id": message.id}, chain(events, map(pytest.fail, ["it would wait for ever"])))


def test_it_gives_up_on_work_that_a_budget_holds(stage):
    stage.open("a", "b", budget_tokens=10)
    first = stage.say("@a go")
    stage.reply("a", "@b go on", usage=Usage(input_tokens=10))
    assert (went_well(stage, first), went_well(stage, stage.say("@a more"))) == (False, False)


@pytest.mark.parametrize("how", ["wakes", "rides", "lands", "stopped"])
def test_it_waits_for_what_follows_from_a_job(stage, capsys, how):
    stage.agent("a", permissions=["shell"], approvals="auto")
    message = stage.open("a", made="a").say("go")
    stage.call("a", "shell", command="make", background=True)
    stage.reply("a", "Started.")
    if how == "stopped":
        stage.stop()
    elif how != "wakes":
        stage.say("something else", by=BOB)
    stage.end_job(stage.rows(Job)[0], "built")
    if how == "rides":
        stage.news("a")
    stage.finish("It is built.")
    assert went_well(stage, message) == (how != "stopped")
    assert capsys.readouterr().out.count("It is built.") == (how != "stopped")
