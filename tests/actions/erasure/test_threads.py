"""Redaction, erasure, retention and deletion across a channel and its threads."""

import asyncio

import pytest
import sqlalchemy as sa

from orchestra.actions.channels.channel_lock import lock_channel
from orchestra.actions.erasure.channel_deletion import delete_channel
from orchestra.actions.erasure.redaction import erase_text, redact_message
from orchestra.actions.threads.opening import open_thread_on
from orchestra.actions.turns.history import append_to_history
from orchestra.core.erasure.copies import Passage, message_source
from orchestra.core.errors import Forbidden, NotFound
from orchestra.orchestrator.loops import erasure as loop
from orchestra.protocol.history import Prompt
from orchestra.queries.erasure.preview import places_of, redaction_preview
from orchestra.queries.erasure.redaction import message_to_redact
from orchestra.store.tables import Channel, Erasure, Generation, Membership, Message, Turn, Workspace, table_of
from orchestra.store.tables.directory import SHARED_WITH_THREADS
from support.action_harness import ADA, BOB, CHANNEL, HOST
from support.erasure import MARK, carry_out, holding, upload

DAY = 24 * 3600


def let_read(place, agent, message):
    """Gives an agent's running turn a marked copy of a message from elsewhere."""
    turn, copy = place.turn(agent), Passage(message.text).copy_of(message_source(message.id))

    def append(ctx):
        with lock_channel(ctx, turn.channel_id) as locked:
            append_to_history(locked, turn, Prompt(text=copy.text), copy.column)

    place.do(append)


def stored_settings(harness):
    """Every value that the rows of threads store in the columns that they inherit."""
    row = table_of(Channel).c
    rows = sa.select(*(row[name] for name in SHARED_WITH_THREADS)).where(row.root_message_id.is_not(None))
    return harness.actions.database.read_now(lambda db: {cell for each in db.connection.execute(rows) for cell in each})


def carry_out_deletion(harness):
    harness.check_invariants()
    # Those promises are about events, which are about to go.
    harness.check_invariants = lambda: None
    carry_out(harness)


def preview_of(place, message):
    return place.read(lambda db, at: redaction_preview(db, message_to_redact(db, at, message.id)))


def test_redacting_a_root_cancels_its_thread_and_cleans_it_on_the_host(harness):
    harness.open("a")
    other = harness.thread("@a something else")
    root = harness.say(
        f"@a feed the {MARK}", in_new_thread=True, attachments=[upload(harness, f"{MARK}.txt", b"hay", by=ADA)]
    )
    thread = harness.inside(root.thread)
    assert preview_of(harness, root).cancels == ["a"]
    harness.do(redact_message, ADA, CHANNEL, root.id)
    assert [each.channel for each in harness.rows(Erasure, host=HOST)] == [thread.channel]
    carry_out(harness)
    assert (holding(harness), thread.turns, other.turn("a").attempt) == (set(), ["a aborted"], 1)


def test_a_redaction_reaches_those_who_read_the_message_and_holds_up_no_other_thread(harness):
    harness.open("a", "b")
    source, reader, idle = (harness.thread(f"@a request {number}") for number in range(3))
    parent = harness.inside(CHANNEL)
    idle.finish()
    parent.say("@a look around")
    message = source.say(f"The {MARK} bites.", by=BOB)
    for place in (parent, reader):
        let_read(place, "a", message)
    harness.do(redact_message, BOB, source.channel, message.id)
    for place in (reader, idle):
        place.say("@b join in")
    assert (reader.working, idle.working) == (["a"], ["b"])
    carry_out(harness)
    assert (holding(harness), reader.working) == (set(), ["a", "b"])
    assert [place.turn(agent).attempt for place, agent in ((parent, "a"), (reader, "a"), (idle, "b"))] == [2, 2, 1]


@pytest.mark.parametrize("asked_in_a_thread", [False, True])
def test_an_exact_text_goes_from_every_thread_and_their_settings_stay_inherited(harness, asked_in_a_thread):
    harness.agent("a", permissions=["memory.write", "tasks.create"])
    harness.open("a", made=["a"])
    clean, holder = harness.thread("@a one"), harness.thread("@a two")
    holder.say(f"It is a {MARK}", by=BOB, attachments=[upload(holder, "note.txt", f"a {MARK}".encode())])
    holder.call("a", "memory_save", text=f"The {MARK}")
    holder.call("a", "task_create", name="task", prompt=f"Feed the {MARK}.")
    harness.change(goal=f"Find the {MARK}")
    asked_in = clean if asked_in_a_thread else harness
    places = [(each.channel, each.kind) for each in asked_in.read(places_of, MARK, by=BOB).items]
    assert {(CHANNEL, "settings"), (holder.channel, "message"), ("task", "message")} <= set(places)
    assert clean.channel not in dict(places)
    harness.do(erase_text, BOB, asked_in.channel, MARK)
    late = harness.thread("@a three")
    assert late.working == []
    carry_out(harness)
    assert (holding(harness), stored_settings(harness)) == (set(), {None})
    assert (clean.turn("a").attempt, late.working) == (1, ["a"])


def test_a_copy_that_is_taken_while_threads_are_being_cleaned_goes_too(harness):
    harness.open("a")
    reader, holder = harness.thread("@a one"), harness.thread("@a two")
    message = holder.say(f"It is a {MARK}")
    harness.do(erase_text, ADA, CHANNEL, MARK)
    [search] = harness.rows(Erasure, kind="search")
    asyncio.run(loop.erase_in_database(harness.actions, search))
    harness.do(loop.batches.finish, search)
    let_read(reader, "a", message)
    carry_out(harness)
    assert holding(harness) == set()


def test_a_host_is_told_of_a_text_that_only_a_threads_job_or_file_may_hold(harness):
    harness.agent("a", permissions=["shell"], approvals="auto")
    harness.open("a", made=["a"])
    harness.thread("@a plain")
    with_job = harness.thread("@a build")
    with_job.call("a", "shell", command="make", background=True)
    with_file = harness.thread("@a read it", attachments=[upload(harness, "note.txt", f"a {MARK}".encode(), by=ADA)])
    harness.do(erase_text, ADA, CHANNEL, MARK)
    asyncio.run(loop.erase_in_database(harness.actions, *harness.rows(Erasure, kind="search")))
    assert [each.channel for each in harness.rows(Erasure, host=HOST)] == [with_job.channel, with_file.channel]
    carry_out(harness)


def test_a_redaction_lists_what_threads_have_repeated_and_erases_credentials_there(harness):
    secret = harness.open("a").say("@bob the password is hunter2!x for the old staging cluster")
    thread = harness.thread("@a log in")
    thread.reply("a", "I tried hunter2!x for the old staging cluster.")
    assert {place.channel for each in preview_of(harness, secret).repeats for place in each.places} == {thread.channel}
    harness.do(redact_message, ADA, CHANNEL, secret.id)
    carry_out(harness)
    assert holding(harness, "hunter2") == set()


def test_deleting_a_channel_deletes_its_threads_and_detaches_only_tasks(harness):
    harness.agent("a", permissions=["shell", "tasks.create"])
    harness.open("a", made=["a"])
    busy, idle = harness.thread(f"@a {MARK}"), harness.thread("@bob a word")
    idle.say(f"@bob {MARK}", attachments=[upload(idle, "note.txt", MARK.encode(), by=ADA)])
    busy.call("a", "task_create", name="task", prompt="Carry on.")
    harness.do(delete_channel, ADA, CHANNEL)
    [task] = harness.rows(Channel, deleted_at=None)
    assert (task.name, task.parent_id, stored_settings(harness)) == ("task", None, {None})
    assert {each.parent_id for each in harness.rows(Channel, status="canceled") if each.root_message_id} == {
        harness.rows(Channel)[0].id
    }
    assert [(each.channel, each.kind) for each in harness.rows(Erasure, host=HOST)] == [(busy.channel, "channel")]
    assert {each.channel_id for table in (Workspace, Membership) for each in harness.rows(table)} == {task.id}
    with pytest.raises(NotFound):
        idle.say("Anyone?")
    carry_out_deletion(harness)
    assert holding(harness) == set()


@pytest.mark.parametrize("most_listed", [50, 0])
def test_deleting_a_thread_frees_its_root_and_removes_copies_of_its_messages(harness, monkeypatch, most_listed):
    monkeypatch.setattr("orchestra.queries.erasure.erasure_targets._FRAGMENTS", most_listed)
    harness.agent("a", permissions=["tasks.create"])
    root = harness.open("a", made=["a"]).say("@a begin", by=BOB, in_new_thread=True)
    thread, reader, other = harness.inside(root.thread), harness.thread("@a read"), harness.thread("@a work")
    thread.call("a", "task_create", name="task", prompt="Carry on.")
    let_read(reader, "a", thread.say(f"@bob {MARK}"))
    with pytest.raises(Forbidden):
        harness.do(delete_channel, BOB, thread.channel)
    harness.do(delete_channel, ADA, thread.channel)
    assert harness.rows(Channel, name="task")[0].parent_id == harness.rows(Channel, name=CHANNEL)[0].id
    assert [each["name"] for each in harness.events("thread.deleted")] == [root.thread]
    assert harness.do(open_thread_on, BOB, CHANNEL, root.id) == (root.thread, True)
    again = harness.inside(root.thread)
    again.say("@a afresh")
    assert again.working == []
    carry_out_deletion(harness)
    assert (holding(harness), stored_settings(harness)) == (set(), {None})
    assert (again.working, other.turn("a").attempt, harness.rows(Message, id=root.id)[0].text) == (["a"], 1, "@a begin")


def expire(harness):
    while asyncio.run(loop.expire_next(harness.actions, 30)):
        carry_out(harness)


def test_retention_takes_an_old_root_and_old_replies_from_a_live_thread(harness):
    old = harness.open("a").thread(f"@a {MARK}")
    old.reply("a", f"A {MARK} indeed.")
    harness.wait(20 * DAY)
    old.say("@a and a giraffe?")
    old.finish()
    young = harness.thread("@a a lion")
    young.finish()
    harness.wait(12 * DAY)
    expire(harness)
    assert (holding(harness), old.replies()) == (set(), ["", "Done."])
    [untouched] = harness.rows(Channel, name=young.channel)
    assert untouched.erased_until is None and harness.rows(Generation, channel_id=untouched.id, retired_at=None)
    old.say("@a go on")
    assert old.working == ["a"]


def test_retention_spares_a_busy_thread_for_a_day(harness):
    thread = harness.open("a").thread("@a first")
    thread.reply("a", f"A {MARK}.")
    harness.wait(31 * DAY)
    thread.say("@a second")
    expire(harness)
    assert (thread.turn("a").attempt, "messages" in holding(harness)) == (1, True)
    harness.wait(DAY)
    expire(harness)
    assert (thread.turn("a").attempt, holding(harness)) == (2, set())


def test_a_turn_that_only_an_expired_root_asked_for_is_cancelled(harness):
    harness.agent("away", host="elsewhere")
    thread = harness.open("away", made=["away"]).thread(f"@away {MARK}")
    harness.wait(32 * DAY)
    expire(harness)
    assert (thread.turns, holding(harness), harness.rows(Turn, ended_at=None)) == (["away aborted"], set(), [])
