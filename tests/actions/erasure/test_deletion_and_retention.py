import asyncio
from datetime import timedelta

import pytest

from orchestra.actions import reviews, schedules
from orchestra.actions.channels import notes
from orchestra.actions.channels.settings import create_channel
from orchestra.actions.erasure.channel_deletion import delete_channel
from orchestra.core.errors import Forbidden, NotFound
from orchestra.orchestrator.loops import erasure
from orchestra.queries.directory import visits_of
from orchestra.schemas.automation import ScheduleSpec
from orchestra.schemas.specs import ChannelSpec
from orchestra.store.tables.directory import Channel
from orchestra.store.tables.turns import Turn
from support.action_harness import ADA, BOB, CHANNEL
from support.erasure import MARK, SECRET, carry_out, holding, spread

DAY = 24 * 3600


@pytest.fixture(autouse=True)
def small_batches(monkeypatch):
    monkeypatch.setattr(erasure, "ROWS", 7)
    monkeypatch.setattr("orchestra.queries.erasure.erasure_targets._KEYS", 10)


def test_deleting_a_channel_leaves_a_tombstone_and_frees_its_name(stage):
    spread(stage)
    stage.change(goal=SECRET, context=SECRET)
    stage.restart("a")
    stage.do(schedules.create_schedule, ADA, CHANNEL, ScheduleSpec(name="daily", cron="@daily", prompt=SECRET))
    other = ChannelSpec(name="other", agents=["sam"], goal="giraffe")
    stage.do(create_channel, ADA, other)
    stage.say("giraffe", channel="other")
    stage.do(notes.add_todo, ADA, "other", "giraffe")
    kept, turns = holding(stage, "giraffe"), len(stage.rows(Turn))

    with pytest.raises(Forbidden):
        stage.do(delete_channel, BOB, CHANNEL)
    stage.do(delete_channel, ADA, CHANNEL)
    assert [each.channel.name for each in stage.actions.database.read_now(visits_of, ADA)] == ["other"]
    with pytest.raises(NotFound):
        stage.say("Anyone?", channel=stage.rows(Channel)[0].name)
    stage.open("a", made=["a"]).say("A new start.")
    assert "a" not in stage.working
    stage.check_promises()
    # Those promises are about events, which are about to go.
    stage.check_promises = lambda: None
    carry_out(stage)
    assert holding(stage) == {"memories"}
    assert (holding(stage, "giraffe"), len(stage.rows(Turn))) == (kept, turns + 1)
    assert "A new start." in stage.prompt("a")


def test_retention_erases_old_turns_whole_at_a_quiet_moment(stage):
    spread(stage)
    stage.wait(31 * DAY)
    assert not asyncio.run(erasure.expire_next(stage.actions, 30))
    stage.wait(-31 * DAY)
    stage.answer("Yes.")
    stage.finish()
    stage.wait(30 * DAY)
    stage.say("A giraffe, lately.")
    stage.finish()
    assert not asyncio.run(erasure.expire_next(stage.actions, 30))
    stage.wait(DAY)
    lately = holding(stage, "giraffe")
    assert asyncio.run(erasure.expire_next(stage.actions, 30))
    carry_out(stage)
    assert holding(stage) == {"todos", "seats", "memories"}
    assert holding(stage, "giraffe") == lately
    assert stage.rows(Channel)[0].erased_until.date() == (stage.now - timedelta(days=30)).date()
    stage.wait(DAY)
    assert not asyncio.run(erasure.expire_next(stage.actions, 30))
    stage.say("Still there?")
    assert stage.working == ["sam"]


def test_retention_takes_a_note_from_a_day_on_which_nothing_else_happened(stage):
    stage.open("a").say("Go.")
    stage.finish()
    stage.wait(5 * DAY)
    stage.do(reviews.add_note, ADA, CHANNEL, stage.rows(Turn)[0].id, SECRET)
    for days in (27, 5):
        stage.wait(days * DAY)
        asyncio.run(erasure.expire_next(stage.actions, 30))
        carry_out(stage)
    assert holding(stage) == set()


def test_retention_takes_an_input_that_no_turn_has_heard_and_cancels_a_turn_that_only_old_text_woke(stage):
    stage.agent("b", kickoff=SECRET)
    stage.open("a", "b", made=["b"], mode="secretary", secretary="a", budget_tokens=0).say(f"Feed the {MARK}.")
    assert (stage.turns, "inputs" in holding(stage)) == (["a held"], True)
    stage.wait(32 * DAY)
    assert asyncio.run(erasure.expire_next(stage.actions, 30))
    carry_out(stage)
    assert (stage.turns, holding(stage)) == (["a aborted"], {"agents"})
    stage.change(budget_tokens=None)
    stage.say("Hello.")
    assert stage.prompt("a").count("<message") == 1
