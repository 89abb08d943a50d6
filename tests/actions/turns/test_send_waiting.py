"""Where `orchestra send --wait` stops reading a channel's events."""

from itertools import chain

import pytest

from orchestra.cli.send import _follow
from orchestra.protocol.turns import Usage
from orchestra.store.tables import Job
from support.action_harness import BOB


def went_well(harness, message):
    events = [event for event in harness.events() if event["seq"] > message.seq]
    return _follow({"id": message.id}, chain(events, map(pytest.fail, ["it would wait for ever"])))


def test_it_gives_up_on_work_that_a_budget_holds(harness):
    harness.open("a", "b", budget_tokens=10)
    first = harness.say("@a go")
    harness.reply("a", "@b go on", usage=Usage(input_tokens=10))
    assert (went_well(harness, first), went_well(harness, harness.say("@a more"))) == (False, False)


@pytest.mark.parametrize("how", ["wakes", "deferred", "requeued", "stopped"])
def test_it_waits_for_what_follows_from_a_job(harness, capsys, how):
    harness.agent("a", permissions=["shell"], approvals="auto")
    message = harness.open("a", made="a").say("go")
    harness.call("a", "shell", command="make", background=True)
    harness.reply("a", "Started.")
    if how == "stopped":
        harness.stop()
    elif how != "wakes":
        harness.say("something else", by=BOB)
    harness.end_job(harness.rows(Job)[0], "built")
    if how == "deferred":
        harness.midturn_inputs("a")
    harness.finish("It is built.")
    assert went_well(harness, message) == (how != "stopped")
    assert capsys.readouterr().out.count("It is built.") == (how != "stopped")
