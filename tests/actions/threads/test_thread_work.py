"""Opening threads, working in them side by side, and stopping and resolving them."""

import pytest

from orchestra.actions.channels import messages
from orchestra.actions.channels.close import close_channel, reopen_channel
from orchestra.actions.channels.settings import create_channel
from orchestra.actions.threads.opening import open_thread_on
from orchestra.actions.turns import stop
from orchestra.core.errors import Conflict, Invalid
from orchestra.queries import directory
from orchestra.queries.threads.listing import threads_after
from orchestra.schemas.specs import ChannelSpec
from orchestra.store.tables import Card, Channel, Input, Message, Turn
from support.action_harness import ADA, BOB, CHANNEL


def status(thread):
    return thread.read(directory.channel_view).status


def test_a_card_in_one_thread_holds_up_neither_another_nor_the_channel(harness):
    harness.open("a")
    first = harness.thread("@a fix the login")
    first.call("a", "ask_human", question="Which login?")
    second, room = harness.thread("@a fix the export", by=BOB), harness.inside(CHANNEL)
    room.say("@a hello")
    second.reply("a", "The export is fixed.")
    room.reply("a", "Hello.")
    assert (first.turns, second.replies(), room.replies()) == (["a active"], ["The export is fixed."], ["Hello."])
    assert [card.state for card in harness.rows(Card)] == ["pending"]


def test_threads_are_listed_under_their_channel_and_not_beside_it(harness):
    harness.open("a")
    roots = [harness.say(f"@a {word}", in_new_thread=True) for word in ("one", "two", "three")]
    first = harness.read(threads_after, 0, 2)
    listed = first.items + harness.read(threads_after, first.next, 2).items
    assert [(each.name, each.parent, each.root_message_id) for each in listed] == [
        (root.thread, CHANNEL, root.id) for root in roots
    ]
    for caller in (ADA, BOB):
        channels = harness.actions.database.read_now(directory.channels_after, caller, 0, 100)
        assert [each.name for each in channels.items] == [CHANNEL]
    assert [event["name"] for event in harness.events("thread.opened")] == [root.thread for root in roots]


def test_a_posted_message_names_the_chain_that_it_opened(harness):
    harness.open("a")
    posted = [harness.say("@a here"), harness.say("@a there", in_new_thread=True)]
    assert [each.chain for each in posted] == [turn.chain_id for turn in harness.rows(Turn)]
    assert (posted[0].thread, harness.say("@bob a word").chain) == (None, None)


def test_a_root_message_that_is_sent_again_opens_no_second_thread(harness):
    harness.open("a")
    first, again = (harness.say("@a go", client_id="x", in_new_thread=True) for _ in range(2))
    assert (again, len(harness.rows(Channel)), harness.turns) == (first, 2, ["a active"])
    harness.say("@bob plain", client_id="y")
    with pytest.raises(Conflict, match="no thread"):
        harness.say("@bob plain", client_id="y", in_new_thread=True)


def test_a_thread_on_an_earlier_message_wakes_nobody_and_goes_on_with_that_messages_agent(harness):
    harness.open("a", "b")
    harness.say("@b an idea?")
    harness.reply("b", "Try this.")
    [answer] = harness.rows(Message, author="b")
    name, is_new = harness.do(open_thread_on, BOB, CHANNEL, answer.id)
    assert (is_new, harness.do(open_thread_on, ADA, CHANNEL, answer.id)) == (True, (name, False))
    assert harness.inside(name).turns == []
    assert harness.inside(name).say("Why?", by=BOB).woke == ["b"]


def test_a_newcomers_plain_message_goes_to_the_threads_agent(harness):
    harness.open("a", "b")
    thread = harness.thread("@b fix it")
    thread.reply("b", "Fixed.")
    assert thread.say("And the tests?", by=BOB).woke == ["b"]


def test_no_thread_hangs_from_a_thread_or_from_backstage_or_from_another_channel(harness):
    harness.open("sam", "a", mode="secretary", secretary="sam")
    harness.do(create_channel, ADA, ChannelSpec(name="other", agents=[]))
    harness.say("Go.")
    harness.call("sam", "dispatch", agents=["a"], instruction="Do it.")
    for message in (*harness.rows(Message, lane="backstage"), harness.say("Elsewhere.", channel="other")):
        with pytest.raises(Invalid, match="front lane"):
            harness.do(open_thread_on, ADA, CHANNEL, message.id)
    thread = harness.thread("@bob a word")
    with pytest.raises(Conflict, match="open one in #room"):
        thread.thread("@bob another")
    assert harness.rows(Message, text="@bob another") == []


def test_with_auto_only_a_new_request_in_the_channel_opens_a_thread(harness):
    harness.open("a")
    harness.say("@a from before")
    harness.change(threads="auto")
    assert harness.say("@a also this", steer=True).thread is None
    harness.call("a", "ask_human", question="Which?")
    assert harness.say("The first.", answers=harness.rows(Card)[0].id).thread is None
    assert harness.say("@bob lunch?").thread is None
    thread = harness.inside(harness.say("@a something new").thread)
    assert thread.say("@a and more").thread is None
    assert (thread.turns, len(harness.rows(Channel))) == (["a active", "a queued"], 2)


def test_stop_in_a_thread_ends_its_work_alone_and_stop_in_the_channel_ends_all(harness):
    harness.open("a")
    first, second, third = (harness.thread("@a work") for _ in range(3))
    harness.say("@a here too")
    first.stop()
    harness.stop(agent="a")
    assert (first.working, second.working, third.working) == ([], ["a"], ["a"])
    running = [each.turn("a").id for each in (second, third)]
    assert harness.stop(by=BOB) == running
    assert harness.working == []
    assert harness.inside(CHANNEL).notes[-1] == "@bob stopped the work in 2 threads."


def test_any_member_resolves_a_thread_which_stops_its_work_and_a_message_reopens_it(harness):
    harness.open("a")
    thread, other = harness.thread("@a one"), harness.thread("@a two")
    harness.do(close_channel, BOB, thread.channel, "finished", "")
    assert (status(thread), thread.turns, other.working) == ("finished", ["a aborted"], ["a"])
    assert thread.notes == ["@bob resolved this thread."]
    with pytest.raises(Conflict, match="the thread is already resolved"):
        harness.do(close_channel, ADA, thread.channel, "finished", "")
    assert harness.rows(Input, channel_id=harness.rows(Channel, name=CHANNEL)[0].id) == []
    thread.say("One more thing.", by=BOB)
    assert (status(thread), thread.working) == ("open", ["a"])


def test_a_closed_channel_closes_its_threads_and_none_reopens_before_it_does(harness):
    harness.open("a")
    thread = harness.thread("@a work")
    harness.do(close_channel, ADA, CHANNEL, "canceled", "")
    assert (status(thread), thread.turns) == ("canceled", ["a aborted"])
    for attempt in (lambda: thread.say("Hello?"), lambda: harness.do(reopen_channel, BOB, thread.channel)):
        with pytest.raises(Conflict, match="the channel is canceled"):
            attempt()
    harness.do(reopen_channel, ADA, CHANNEL)
    assert thread.say("Hello?").woke == ["a"]


@pytest.mark.anyio
async def test_threads_keep_the_order_of_locks_when_the_directory_is_not_held(harness):
    harness.open("a", owner="bob", members=[])
    do = harness.actions.do
    root, _ = await do(messages.post_message, BOB, CHANNEL, "@a go", in_new_thread=True)
    await do(messages.post_message, ADA, root.thread, "An admin joins.")
    assert harness.read(directory.channel_view).members == ["ada", "bob"]
    assert len(await do(stop.stop, BOB, CHANNEL)) == 2
