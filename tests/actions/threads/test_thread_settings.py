"""A thread has its parent's members, roster and settings at every moment."""

import asyncio

import pytest

from orchestra.actions.agents.deletion import delete_agent
from orchestra.actions.channels import messages
from orchestra.actions.channels.settings import update_channel
from orchestra.actions.edits import edit_channel
from orchestra.actions.people.admin_status import disable
from orchestra.core.edit_merge import Edit
from orchestra.core.errors import Conflict, Forbidden, NotFound, Unconfirmed
from orchestra.queries import directory
from orchestra.queries.channels.messages import messages_after
from orchestra.queries.turns.status import roster_entries
from orchestra.store.tables import Alert, Card, Membership, Message, Turn
from support.action_harness import ADA, BOB, CHANNEL, EVE, update_agent


def test_a_thread_shows_whatever_its_channel_is_set_to_and_cannot_be_set_itself(harness):
    harness.open("a", "b")
    thread = harness.thread("@bob a word")
    harness.change(agents=["b"], goal="New", max_chain_turns=3, budget_tokens=500, members=["eve"], lead="b")
    own = {"name", "parent", "root_message_id", "seq", "unread", "mentioned"}
    shown, of_channel = (each.read(directory.channel_view).model_dump(exclude=own) for each in (thread, harness))
    assert shown == of_channel
    with pytest.raises(Conflict, match="change #room"):
        thread.change(goal="Its own")


def test_whoever_leaves_the_channel_leaves_the_threads_that_they_started(harness):
    harness.open("a")
    thread = harness.thread("@a go", by=BOB)
    harness.change(members=["eve"])
    with pytest.raises(NotFound):
        thread.say("Still here?", by=BOB)
    assert harness.rows(Membership, human="bob") == []
    assert thread.say("New here.", by=EVE).woke == ["a"]


def test_who_reads_a_threads_backstage_follows_the_channel(harness):
    harness.open("sam", "a", mode="secretary", secretary="sam", backstage="members")
    thread = harness.thread("Go.", by=BOB)
    thread.call("sam", "dispatch", agents=["a"], instruction="Do it.")
    assert [each.text for each in thread.read(messages_after, "backstage", 0, 10, by=BOB).items] == ["Do it."]
    harness.change(backstage="owner")
    with pytest.raises(Forbidden):
        thread.read(messages_after, "backstage", 0, 10, by=BOB)


@pytest.mark.parametrize("how", ["removed", "deleted"])
def test_an_agent_that_leaves_is_stopped_in_threads_and_its_secretary_is_told(harness, how):
    harness.open("sam", "a", "b", mode="secretary", secretary="sam")
    thread = harness.thread("Go.")
    thread.call("sam", "dispatch", agents=["a"], instruction="Do it.")
    thread.reply("sam", "Started.")
    harness.change(agents=["sam", "b"]) if how == "removed" else harness.do(delete_agent, ADA, "a")
    assert thread.working == ["sam"]
    assert "a was removed from the channel" in thread.prompt("sam")
    assert [entry.agent for entry in thread.read(roster_entries)] == ["sam", "b"]


def test_what_a_deleted_agent_did_in_an_idle_thread_does_not_pass_to_its_successor(harness):
    thread = harness.open("b", "a").thread("@a go")
    thread.reply("a", "@you done.")
    thread.restart("a")
    harness.do(delete_agent, ADA, "a")
    harness.agent("a")
    harness.change(agents=["b", "a"])
    assert [each.author for each in harness.rows(Message, author_kind="agent")] == ["a~1"]
    assert {event["agent"] for event in thread.events() if "agent" in event} == {"a~1"}
    assert thread.say("And now?").woke == ["b"]


def test_a_new_mode_stops_work_in_threads_once_confirmed_and_hides_a_backstage_status(harness):
    harness.open("sam", "a", mode="secretary", secretary="sam")
    idle = harness.thread("First.")
    idle.call("sam", "dispatch", agents=["a"], instruction="Do it.")
    idle.call("a", "set_status", status="a secret")
    idle.finish()
    for agent in ("sam", "a"):
        idle.restart(agent)
    busy = harness.thread("Second.")
    with pytest.raises(Unconfirmed) as refused:
        harness.do(edit_channel, ADA, CHANNEL, Edit({"mode": "open"}, confirmed=[]))
    assert [each.key for each in refused.value.consequences] == [f"stop:{busy.channel}/sam"]
    harness.change(mode="open")
    assert busy.turns == ["sam interrupted"]
    assert [entry.status for entry in idle.read(roster_entries, by=BOB)] == ["", ""]


def test_new_runner_settings_restart_an_agent_in_its_threads(harness):
    harness.open("a")
    thread = harness.thread("@a go")
    harness.do(update_agent, ADA, "a", {"runner": {"kind": "script", "replies": ["Other."]}})
    assert thread.turn("a").attempt == 2


def test_a_disabled_owners_threads_and_cards_pass_on_with_the_channel(harness):
    harness.open("a", owner="bob", members=["eve"])
    thread = harness.thread("@a go", by=BOB)
    thread.call("a", "ask_human", question="Which?")
    harness.do(disable, ADA, "bob", "eve")
    assert thread.read(directory.channel_view, by=EVE).owner == "eve"
    assert "eve" in [alert.human for alert in harness.rows(Alert, card_id=harness.rows(Card)[0].id)]


@pytest.mark.anyio
async def test_no_turn_outlives_a_removal_that_comes_while_people_write_in_idle_threads(harness):
    harness.open("a", "b")
    names = [harness.say("@bob a word", in_new_thread=True).thread for _ in range(12)]
    posts = [harness.actions.do(messages.post_message, BOB, name, "@a go") for name in names]
    await asyncio.gather(*posts[:6], harness.actions.do(update_channel, ADA, CHANNEL, {"agents": ["b"]}), *posts[6:])
    assert harness.rows(Turn, agent="a", ended_at=None) == []
