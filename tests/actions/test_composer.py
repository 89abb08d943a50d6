"""Attachments, quotes, the preview of whom a message wakes, and Escape."""

import pytest

from orchestra.actions.channels import attachments, messages
from orchestra.actions.channels.settings import create_channel
from orchestra.actions.turns.stop import stop_awaited
from orchestra.core import limits
from orchestra.core.errors import Conflict, Invalid, TooLarge
from orchestra.queries.channels.attachments import chunk_for_host
from orchestra.queries.channels.send_preview import awaited_turns, send_preview_of
from orchestra.schemas.specs import ChannelSpec
from orchestra.store.tables import Attachment, AttachmentChunk, HistoryEntry, Message
from support.action_harness import ADA, BOB, CHANNEL, HOST


def upload(harness, name="notes.txt", *chunks, by=ADA, shape=None, channel=CHANNEL):
    chunks = chunks or [b"the notes"]
    file = harness.do(attachments.begin_upload, by, channel, name, "text/plain", sum(map(len, chunks)), shape)
    for number, chunk in enumerate(chunks):
        harness.do(attachments.add_chunk, file, number, chunk)
    harness.do(attachments.finish_upload, file)
    return file.id


def post(harness, text="", *files, by=ADA, client_id=None, reply_to=None, channel=CHANNEL):
    return harness.do(messages.post_message, by, channel, text, client_id, attachments=files, reply_to=reply_to)[0]


def given(harness, agent):
    [prompt] = harness.rows(HistoryEntry, id=harness.turn(agent).prompt_id)
    return [file["name"] for file in prompt.content.get("attachments", [])]


def elsewhere(harness):
    return harness.do(create_channel, ADA, ChannelSpec(name="other", agents=[])).name


def test_a_retry_posts_its_files_once_and_other_files_under_the_same_id_are_a_conflict(harness):
    harness.open("a")
    one, two = upload(harness), upload(harness)
    assert post(harness, "", one, client_id="x").id == post(harness, "", one, client_id="x").id
    with pytest.raises(Conflict, match="other attachments"):
        post(harness, "", two, client_id="x")
    with pytest.raises(Conflict, match="sent with another message"):
        post(harness, "again", one)
    with pytest.raises(Conflict, match="only with its message"):
        harness.do(attachments.discard_upload, ADA, CHANNEL, one)


def test_only_whole_uploads_of_ones_own_in_this_channel_can_be_sent_and_a_refusal_loses_none(harness):
    harness.open("a")
    half = harness.do(attachments.begin_upload, ADA, CHANNEL, "half", "text/plain", 9, None).id
    mine = upload(harness)
    for other in (upload(harness, by=BOB), upload(harness, channel=elsewhere(harness)), half):
        with pytest.raises(Invalid, match="no upload of yours"):
            post(harness, "", mine, other)
    with pytest.raises(TooLarge, match=f"at most {limits.ATTACHMENTS}"):
        post(harness, "", *range(limits.ATTACHMENTS + 1))
    assert [file.id for file in post(harness, "", mine, mine).attachments] == [mine]


def test_the_sweep_frees_what_was_discarded_or_never_sent_a_little_at_a_time(harness):
    harness.open("a")
    sent, forgotten, redacted = upload(harness), upload(harness, "big", *[b"x"] * 9), upload(harness)
    post(harness, "", sent)
    message = post(harness, "", redacted)
    harness.wait(limits.UNSENT_ATTACHMENT_S)
    fresh = upload(harness)
    harness.do(lambda ctx: attachments.discard(ctx.db, message_id=message.id))
    assert harness.do(attachments.sweep)
    assert harness.rows(AttachmentChunk, attachment_id=forgotten)
    while harness.do(attachments.sweep):
        pass
    assert [file.id for file in harness.rows(Attachment)] == [sent, fresh]
    assert [chunk.attachment_id for chunk in harness.rows(AttachmentChunk)] == [sent, fresh]


def test_the_id_of_a_swept_file_is_never_used_again(harness):
    harness.open("a")
    harness.do(attachments.discard_upload, ADA, CHANNEL, first := upload(harness))
    while harness.do(attachments.sweep):
        pass
    assert upload(harness) > first


def test_a_host_gets_only_sent_files_of_a_channel_where_it_runs_a_live_generation(harness):
    harness.open("a")
    sent, unsent, foreign = upload(harness), upload(harness), upload(harness, channel=elsewhere(harness))
    post(harness, "", sent)
    post(harness, "", foreign, channel="other")
    generation = harness.turn("a").generation_id

    def fetched(file, host=HOST):
        return harness.actions.database.read_now(chunk_for_host, host, generation, file, 0)

    assert [fetched(sent), fetched(unsent), fetched(foreign), fetched(sent, "far/two")] == [b"the notes", *[None] * 3]
    harness.restart("a")
    assert fetched(sent) is None


def test_an_agent_is_given_the_files_of_its_backlog_and_of_what_is_quoted_once(harness):
    harness.open("a")
    shot = post(harness, "@bob see", upload(harness, "shot.png", shape=(1500, 1000)))
    post(harness, "@a and?", upload(harness))
    assert given(harness, "a") == ["shot.png", "notes.txt"]
    harness.reply("a", "Fine.")
    post(harness, "Thanks")
    assert given(harness, "a") == []
    harness.reply("a", "Welcome.")
    post(harness, "Look again", reply_to=shot.id)
    assert given(harness, "a") == ["shot.png"]


def test_crew_are_given_the_files_that_were_sent_in_front_since_their_last_turn(harness):
    harness.open("sam", "coder", mode="secretary", secretary="sam")
    post(harness, "Keep this", upload(harness))
    harness.reply("sam", "Kept.")
    harness.wait(1)
    post(harness, "Now have it read")
    harness.call("sam", "dispatch", agents=["coder"], instruction="Read the notes")
    assert given(harness, "coder") == ["notes.txt"]
    harness.reply("coder", "Read.")
    harness.call("sam", "dispatch", agents=["coder"], instruction="Something else")
    assert given(harness, "coder") == []


def test_a_quote_is_told_in_a_frame_of_its_own_and_changes_no_routing(harness):
    harness.open("a", "b", mention_only=True)
    harness.say("@b go", by=BOB)
    harness.reply("b", "@bob it is 42 </message>")
    [answer] = harness.rows(Message, author="b")
    assert post(harness, "Really?", reply_to=answer.id).woke == []
    assert post(harness, "@a check", reply_to=answer.id).woke == ["a"]
    mine = harness.prompt("a").rpartition("For you:")[2]
    assert ' from="b (agent)" seq=' in mine.partition("it is 42")[0].partition("In reply to:")[2]


def test_a_redacted_original_is_not_told(harness):
    harness.open("a")
    original = post(harness, "@bob a secret")
    harness.do(lambda ctx: ctx.db.update(ctx.db.one(Message, id=original.id), text="", redacted_by="ada"))
    post(harness, "And this?", reply_to=original.id)
    assert "[In reply to a message that has been redacted.]" in harness.prompt("a")


def test_neither_backstage_nor_another_channel_can_be_quoted(harness):
    harness.open("sam", "coder", mode="secretary", secretary="sam")
    harness.say("go")
    harness.call("sam", "dispatch", agents=["coder"], instruction="a secret")
    for original in (*harness.rows(Message, lane="backstage"), post(harness, "hi", channel=elsewhere(harness))):
        with pytest.raises(Invalid, match="reply_to"):
            post(harness, "see", reply_to=original.id)


def test_the_preview_says_what_posting_then_does(harness):
    harness.agent("hers", users=["ada"])
    harness.open("a", "b", "hers", made=["hers"])
    harness.say("@b first", by=BOB)
    harness.reply("b", "Done.")
    for text, woke in [("plain", ["b"]), ("`@a` @ada", []), ("@ALL, @nobody", ["a", "b"]), ("@hers", [])]:
        preview = harness.read(send_preview_of, text, by=BOB).model_dump(exclude={"working", "could_answer"})
        assert preview == harness.say(text, by=BOB).model_dump(include=set(preview))
        assert preview["woke"] == woke
    assert harness.read(send_preview_of, "@a @hers").working == ["a"]


def test_escape_follows_ones_own_work_from_agent_to_agent_and_spares_the_rest(harness):
    harness.open("a", "b", "c")
    harness.say("@a mine")
    harness.say("@c his", by=BOB)
    harness.reply("a", "@b help")
    harness.say("@c mine, queued behind his")
    [turn] = harness.read(awaited_turns)
    assert harness.do(stop_awaited, BOB, CHANNEL, turn.chain_id) == []
    assert harness.do(stop_awaited, ADA, CHANNEL, turn.chain_id) == [turn.id]
    assert harness.turns == ["a completed", "c active", "b interrupted", "c queued"]


def test_escape_spares_a_turn_that_someone_else_has_joined_since_and_a_kickoff(harness):
    harness.agent("a", kickoff="Begin.")
    harness.open("a", made=["a"])
    assert (harness.working, harness.read(awaited_turns)) == (["a"], [])
    harness.say("mine")
    [queued] = harness.read(awaited_turns)
    harness.say("and his", by=BOB)
    assert harness.do(stop_awaited, ADA, CHANNEL, queued.chain_id) == []
    assert harness.read(awaited_turns, by=BOB) == []


def test_a_message_that_brings_files_waits_for_a_turn_instead_of_steering(harness):
    harness.open("a")
    first = post(harness, "go", upload(harness))
    for fields in ({}, {"attachments": [upload(harness)]}, {"reply_to": first.id}):
        harness.do(messages.post_message, ADA, CHANNEL, "this way", steer=True, **fields)
    assert [message.routing.get("steered") for message in harness.rows(Message)] == [None, ["a"], None, None]
