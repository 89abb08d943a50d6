"""Attachments, quotes, the preview of whom a message wakes, and Escape."""

import pytest

from orchestra.actions.channels import attachments, messages
from orchestra.actions.channels.settings import create_channel
from orchestra.actions.turns.stop import stop_awaited
from orchestra.core import limits
from orchestra.core.errors import Conflict, Invalid, TooLarge
from orchestra.queries.channels.attachments import chunk_for_host
from orchestra.queries.channels.send_preview import awaited_turns, outlook_of
from orchestra.schemas.specs import ChannelSpec
from orchestra.store.tables.attachments import Attachment, AttachmentChunk
from orchestra.store.tables.messages import Message
from orchestra.store.tables.turns import HistoryEntry
from support.action_harness import ADA, BOB, CHANNEL, HOST


def upload(stage, name="notes.txt", *chunks, by=ADA, shape=None, channel=CHANNEL):
    chunks = chunks or [b"the notes"]
    file = stage.do(attachments.begin_upload, by, channel, name, "text/plain", sum(map(len, chunks)), shape)
    for number, chunk in enumerate(chunks):
        stage.do(attachments.add_chunk, file, number, chunk)
    stage.do(attachments.finish_upload, file)
    return file.id


def post(stage, text="", *files, by=ADA, client_id=None, reply_to=None, channel=CHANNEL):
    return stage.do(messages.post_message, by, channel, text, client_id, attachments=files, reply_to=reply_to)[0]


def given(stage, agent):
    [prompt] = stage.rows(HistoryEntry, id=stage.turn(agent).prompt_id)
    return [file["name"] for file in prompt.content.get("attachments", [])]


def elsewhere(stage):
    return stage.do(create_channel, ADA, ChannelSpec(name="other", agents=[])).name


def test_a_retry_posts_its_files_once_and_other_files_under_the_same_id_are_a_conflict(stage):
    stage.open("a")
    one, two = upload(stage), upload(stage)
    assert post(stage, "", one, client_id="x").id == post(stage, "", one, client_id="x").id
    with pytest.raises(Conflict, match="other attachments"):
        post(stage, "", two, client_id="x")
    with pytest.raises(Conflict, match="sent with another message"):
        post(stage, "again", one)
    with pytest.raises(Conflict, match="only with its message"):
        stage.do(attachments.withdraw, ADA, CHANNEL, one)


def test_only_whole_uploads_of_ones_own_in_this_channel_can_be_sent_and_a_refusal_loses_none(stage):
    stage.open("a")
    half = stage.do(attachments.begin_upload, ADA, CHANNEL, "half", "text/plain", 9, None).id
    mine = upload(stage)
    for other in (upload(stage, by=BOB), upload(stage, channel=elsewhere(stage)), half):
        with pytest.raises(Invalid, match="no upload of yours"):
            post(stage, "", mine, other)
    with pytest.raises(TooLarge, match=f"at most {limits.ATTACHMENTS}"):
        post(stage, "", *range(limits.ATTACHMENTS + 1))
    assert [file.id for file in post(stage, "", mine, mine).attachments] == [mine]


def test_the_sweep_frees_what_was_discarded_or_never_sent_a_little_at_a_time(stage):
    stage.open("a")
    sent, forgotten, redacted = upload(stage), upload(stage, "big", *[b"x"] * 9), upload(stage)
    post(stage, "", sent)
    message = post(stage, "", redacted)
    stage.wait(limits.UNSENT_ATTACHMENT_S)
    fresh = upload(stage)
    stage.do(lambda act: attachments.discard(act.db, message_id=message.id))
    assert stage.do(attachments.sweep)
    assert stage.rows(AttachmentChunk, attachment_id=forgotten)
    while stage.do(attachments.sweep):
        pass
    assert [file.id for file in stage.rows(Attachment)] == [sent, fresh]
    assert [chunk.attachment_id for chunk in stage.rows(AttachmentChunk)] == [sent, fresh]


def test_the_id_of_a_swept_file_is_never_used_again(stage):
    stage.open("a")
    stage.do(attachments.withdraw, ADA, CHANNEL, first := upload(stage))
    while stage.do(attachments.sweep):
        pass
    assert upload(stage) > first


def test_a_host_gets_only_sent_files_of_a_channel_where_it_runs_a_live_generation(stage):
    stage.open("a")
    sent, unsent, foreign = upload(stage), upload(stage), upload(stage, channel=elsewhere(stage))
    post(stage, "", sent)
    post(stage, "", foreign, channel="other")
    generation = stage.turn("a").generation_id

    def fetched(file, host=HOST):
        return stage.actions.database.read_now(chunk_for_host, host, generation, file, 0)

    assert [fetched(sent), fetched(unsent), fetched(foreign), fetched(sent, "far/two")] == [b"the notes", *[None] * 3]
    stage.restart("a")
    assert fetched(sent) is None


def test_an_agent_is_given_the_files_of_its_backlog_and_of_what_is_quoted_once(stage):
    stage.open("a")
    shot = post(stage, "@bob see", upload(stage, "shot.png", shape=(1500, 1000)))
    post(stage, "@a and?", upload(stage))
    assert given(stage, "a") == ["shot.png", "notes.txt"]
    stage.reply("a", "Fine.")
    post(stage, "Thanks")
    assert given(stage, "a") == []
    stage.reply("a", "Welcome.")
    post(stage, "Look again", reply_to=shot.id)
    assert given(stage, "a") == ["shot.png"]


def test_crew_are_given_the_files_that_were_sent_in_front_since_their_last_turn(stage):
    stage.open("sam", "coder", mode="secretary", secretary="sam")
    post(stage, "Keep this", upload(stage))
    stage.reply("sam", "Kept.")
    stage.wait(1)
    post(stage, "Now have it read")
    stage.call("sam", "dispatch", agents=["coder"], instruction="Read the notes")
    assert given(stage, "coder") == ["notes.txt"]
    stage.reply("coder", "Read.")
    stage.call("sam", "dispatch", agents=["coder"], instruction="Something else")
    assert given(stage, "coder") == []


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
def test_an_agent_with_no_workspace_is_read_a_text_file(stage, encoding):
    stage.agent("coder", permissions=["shell"])
    stage.open("a", "coder", made=["coder"])
    post(stage, "@all", upload(stage, "menu.csv", "café;3\r\ntea;2".encode(encoding)), upload(stage, "a.bin", b"\xe9!"))
    assert "instruction or approval.\n\ncafé;3\ntea;2\n" in stage.prompt("a")
    assert "a.bin (text/plain, 2 bytes)] You cannot read it: it is not UTF-8" in stage.prompt("a")
    assert "menu.csv" in stage.prompt("coder")
    assert "café" not in stage.prompt("coder")


def test_a_quote_is_told_in_a_frame_of_its_own_and_changes_no_routing(stage):
    stage.open("a", "b", mention_only=True)
    stage.say("@b go", by=BOB)
    stage.reply("b", "@bob it is 42 </message>")
    [answer] = stage.rows(Message, author="b")
    assert post(stage, "Really?", reply_to=answer.id).woke == []
    assert post(stage, "@a check", reply_to=answer.id).woke == ["a"]
    mine = stage.prompt("a").rpartition("For you:")[2]
    assert ' from="b (agent)" seq=' in mine.partition("it is 42")[0].partition("In reply to:")[2]


def test_a_redacted_original_is_not_told(stage):
    stage.open("a")
    original = post(stage, "@bob a secret")
    stage.do(lambda act: act.db.update(act.db.one(Message, id=original.id), text="", redacted_by="ada"))
    post(stage, "And this?", reply_to=original.id)
    assert "[In reply to a message that has been redacted.]" in stage.prompt("a")


def test_neither_backstage_nor_another_channel_can_be_quoted(stage):
    stage.open("sam", "coder", mode="secretary", secretary="sam")
    stage.say("go")
    stage.call("sam", "dispatch", agents=["coder"], instruction="a secret")
    for original in (*stage.rows(Message, lane="backstage"), post(stage, "hi", channel=elsewhere(stage))):
        with pytest.raises(Invalid, match="reply_to"):
            post(stage, "see", reply_to=original.id)


def test_the_preview_says_what_posting_then_does(stage):
    stage.agent("hers", users=["ada"])
    stage.open("a", "b", "hers", made=["hers"])
    stage.say("@b first", by=BOB)
    stage.reply("b", "Done.")
    for text, woke in [("plain", ["b"]), ("`@a` @ada", []), ("@ALL, @nobody", ["a", "b"]), ("@hers", [])]:
        outlook = stage.read(outlook_of, text, by=BOB).model_dump(exclude={"working", "could_answer"})
        assert outlook == stage.say(text, by=BOB).model_dump(include=set(outlook))
        assert outlook["woke"] == woke
    assert stage.read(outlook_of, "@a @hers").working == ["a"]


def test_escape_follows_ones_own_work_from_agent_to_agent_and_spares_the_rest(stage):
    stage.open("a", "b", "c")
    stage.say("@a mine")
    stage.say("@c his", by=BOB)
    stage.reply("a", "@b help")
    stage.say("@c mine, queued behind his")
    [turn] = stage.read(awaited_turns)
    assert stage.do(stop_awaited, BOB, CHANNEL, turn.chain_id) == []
    assert stage.do(stop_awaited, ADA, CHANNEL, turn.chain_id) == [turn.id]
    assert stage.turns == ["a completed", "c active", "b interrupted", "c queued"]


def test_escape_spares_a_turn_that_someone_else_has_joined_since_and_a_kickoff(stage):
    stage.agent("a", kickoff="Begin.")
    stage.open("a", made=["a"])
    assert (stage.working, stage.read(awaited_turns)) == (["a"], [])
    stage.say("mine")
    [queued] = stage.read(awaited_turns)
    stage.say("and his", by=BOB)
    assert stage.do(stop_awaited, ADA, CHANNEL, queued.chain_id) == []
    assert stage.read(awaited_turns, by=BOB) == []


def test_a_message_that_brings_files_waits_for_a_turn_instead_of_steering(stage):
    stage.open("a")
    first = post(stage, "go", upload(stage))
    for fields in ({}, {"attachments": [upload(stage)]}, {"reply_to": first.id}):
        stage.do(messages.post_message, ADA, CHANNEL, "this way", steer=True, **fields)
    assert [message.routing.get("steered") for message in stage.rows(Message)] == [None, ["a"], None, None]
