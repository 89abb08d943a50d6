import asyncio
from datetime import timedelta

import pytest

from orchestra.actions import reviews, schedules
from orchestra.actions.channels import notes
from orchestra.actions.channels.settings import create_channel
from orchestra.actions.erasure.channel_deletion import delete_channel
from orchestra.core.errors import Forbidden, NotFound
from orchestra.orchestrator.loops import erasure
from orchestra.queries.directory import accesses_of
from orchestra.schemas.automation import ScheduleSpec
from orchestra.schemas.specs import ChannelSpec
from orchestra.store.tables import Channel, Turn
from support.action_harness import ADA, BOB, CHANNEL
from support.erasure import MARK, SECRET, carry_out, holding, spread

DAY = 24 * 3600


@pytest.fixture(autouse=True)
def small_batches(monkeypatch):
    monkeypatch.setattr(erasure, "ROWS", 7)
    monkeypatch.setattr("orchestra.queries.erasure.erasure_targets._KEYS", 10)


def test_deleting_a_channel_leaves_a_tombstone_and_frees_its_name(harness):
    spread(harness)
    harness.change(goal=SECRET, context=SECRET)
    harness.restart("a")
    harness.do(schedules.create_schedule, ADA, CHANNEL, ScheduleSpec(name="daily", cron="@daily", prompt=SECRET))
    other = ChannelSpec(name="other", agents=["sam"], goal="giraffe")
    harness.do(create_channel, ADA, other)
    harness.say("giraffe", channel="other")
    harness.do(notes.add_todo, ADA, "other", "giraffe")
    kept, turns = holding(harness, "giraffe"), len(harness.rows(Turn))

    with pytest.raises(Forbidden):
        harness.do(delete_channel, BOB, CHANNEL)
    harness.do(delete_channel, ADA, CHANNEL)
    assert [each.channel.name for each in harness.actions.database.read_now(accesses_of, ADA)] == ["other"]
    with pytest.raises(NotFound):
        harness.say("Anyone?", channel=harness.rows(Channel)[0].name)
    harness.open("a", made=["a"]).say("A new start.")
    assert "a" not in harness.working
    harness.check_invariants()
    # Those promises are about events, which are about to go.
    harness.check_invariants = lambda: None
    carry_out(harness)
    assert holding(harness) == {"memories"}
    assert (holding(harness, "giraffe"), len(harness.rows(Turn))) == (kept, turns + 1)
    assert "A new start." in harness.prompt("a")


def test_retention_erases_old_turns_whole_at_a_quiet_moment(harness):
    spread(harness)
    harness.wait(31 * DAY)
    assert not asyncio.run(erasure.expire_next(harness.actions, 30))
    harness.wait(-31 * DAY)
    harness.answer("Yes.")
    harness.finish()
    harness.wait(30 * DAY)
    harness.say("A giraffe, lately.")
    harness.finish()
    assert not asyncio.run(erasure.expire_next(harness.actions, 30))
    harness.wait(DAY)
    lately = holding(harness, "giraffe")
    assert asyncio.run(erasure.expire_next(harness.actions, 30))
    carry_out(harness)
    assert holding(harness) == {"todos", "seats", "memories"}
    assert holding(harness, "giraffe") == lately
    assert harness.rows(Channel)[0].erased_until.date() == (harness.now - timedelta(days=30)).date()
    harness.wait(DAY)
    assert not asyncio.run(erasure.expire_next(harness.actions, 30))
    harness.say("Still there?")
    assert harness.working == ["sam"]


def test_retention_takes_a_note_from_a_day_on_which_nothing_else_happened(harness):
    harness.open("a").say("Go.")
    harness.finish()
    harness.wait(5 * DAY)
    harness.do(reviews.add_note, ADA, CHANNEL, harness.rows(Turn)[0].id, SECRET)
    for days in (27, 5):
        harness.wait(days * DAY)
        asyncio.run(erasure.expire_next(harness.actions, 30))
        carry_out(harness)
    assert holding(harness) == set()


def test_retention_takes_an_input_that_no_turn_has_heard_and_cancels_a_turn_that_only_old_text_woke(harness):
    harness.agent("b", kickoff=SECRET)
    harness.open("a", "b", made=["b"], mode="secretary", secretary="a", budget_tokens=0).say(f"Feed the {MARK}.")
    assert (harness.turns, "inputs" in holding(harness)) == (["a held"], True)
    harness.wait(32 * DAY)
    assert asyncio.run(erasure.expire_next(harness.actions, 30))
    carry_out(harness)
    assert (harness.turns, holding(harness)) == (["a aborted"], {"agents"})
    harness.change(budget_tokens=None)
    harness.say("Hello.")
    assert harness.prompt("a").count("<message") == 1
