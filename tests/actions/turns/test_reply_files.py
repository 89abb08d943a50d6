"""The files of a turn, from the host's first chunk to its reply, the crew, and their removal."""

import asyncio
from base64 import b64encode

import pytest

from orchestra.actions.channels import attachments
from orchestra.actions.erasure.channel_deletion import delete_channel, expire
from orchestra.actions.erasure.redaction import erase_text, redact_message
from orchestra.actions.turns import file_uploads
from orchestra.core import limits
from orchestra.core.errors import Conflict, Forbidden, Invalid, NotFound, TooLarge
from orchestra.core.secrets.secret_masking import InstallationMasks
from orchestra.orchestrator.link.file_uploads import FileReceiver
from orchestra.protocol.reply_files import FileChunk, NewFile, TurnFile
from orchestra.protocol.rpc import RpcError
from orchestra.protocol.turns import FoundLink
from orchestra.queries.channels.attachments import attachment_in, chunk_for
from orchestra.store.tables import Attachment, AttachmentChunk, Channel, Message
from orchestra.store.tables.attachments import CHUNK_BYTES
from support.action_harness import ADA, BOB, CHANNEL, HOST
from support.erasure import MARK, carry_out, holding, upload


@pytest.fixture
def room(harness):
    harness.agent("a", permissions=["shell", "tasks.close"])
    harness.open("a", "b", made=["a"]).say("@a go")
    return harness


@pytest.fixture
def office(harness):
    harness.agent("kim", permissions=["shell"])
    return harness.open("sam", "kim", made=["kim"], mode="secretary", secretary="sam")


def begin(harness, agent, path, size, **fields):
    attempt = harness.about(harness.turn(agent))
    new = NewFile(**attempt, path=path, name=path.rpartition("/")[2], size=size, **fields)
    return TurnFile(**attempt, attachment=harness.do(file_uploads.begin_file, HOST, new).attachment)


def send(harness, agent, path, data=b"x", **fields):
    which = begin(harness, agent, path, len(data), **fields)
    harness.do(file_uploads.write_chunk, HOST, which, 0, data)
    harness.do(file_uploads.finish_file, HOST, which, "text/plain", None)
    return which.attachment


def last(harness, lane="front"):
    return harness.rows(Message, author_kind="agent", lane=lane, **harness._here)[-1]


def posted(harness, lane="front", by=ADA):
    """The last reply's files, as a member downloads them."""
    files = last(harness, lane).attachments or ()
    return [(file["name"], harness.read(chunk_for, file["id"], 0, by=by)) for file in files]


def stored(harness):
    """All the bytes that are left after a sweep."""
    while harness.do(attachments.sweep):
        pass
    return [chunk.data for chunk in harness.rows(AttachmentChunk)]


def report(office, name="chart.txt", data=b"chart"):
    """Has the crew report with a file, and returns its id. The Secretary's turn is then running."""
    office.say("a chart, please")
    office.call("sam", "dispatch", agents=["kim"], instruction="Make it.")
    office.reply("sam", "Asked.")
    file = send(office, "kim", name, data)
    office.reply("kim", "Made.")
    return file


def test_nobody_reads_a_file_until_the_reply_is_posted(room):
    file = send(room, "a", "out/a.csv", b"1,2")
    with pytest.raises(NotFound):
        room.read(attachment_in, file)
    room.reply("a", "Here.")
    assert posted(room, by=BOB) == [("a.csv", b"1,2")]


@pytest.mark.parametrize("text", ["", "PASS"])
def test_a_reply_of_only_files_is_posted(room, text):
    room.call("a", "attach_file", path="a.csv")
    send(room, "a", "a.csv")
    room.reply("a", text)
    assert (room.turns, last(room).text, posted(room)) == (["a completed"], "", [("a.csv", b"x")])


def test_the_report_that_closes_a_channel_has_the_files(room):
    send(room, "a", "a.csv")
    room.call("a", "task_close", status="finished", reason="Done.")
    assert posted(room) == [("a.csv", b"x")]


@pytest.mark.parametrize("ending", ["stopped", "failed", "stopped and lost"])
def test_a_stopped_or_failed_turn_posts_no_file_and_leaves_no_bytes(room, ending):
    send(room, "a", "a.csv")
    room.do(file_uploads.write_chunk, HOST, half := begin(room, "a", "b.csv", 1), 0, b"y")
    if ending != "failed":
        room.stop()
        with pytest.raises(Conflict):
            room.do(file_uploads.finish_file, HOST, half, "", None)
    if ending == "stopped and lost":
        room.lose("a")
    else:
        room.reply("a", "Here.", "done" if ending == "stopped" else "failed")
    assert (room.replies(), stored(room), room.rows(Attachment)) == ([], [], [])


def test_a_replay_posts_each_file_once_however_late_it_ends(room):
    send(room, "a", "kept.csv")
    send(room, "a", "again.csv", b"old")
    send(room, "a", "linked.csv", is_for_link=True)
    cut_off = begin(room, "a", "half.csv", 1)
    room.lose("a")
    with pytest.raises(Conflict):
        room.do(file_uploads.write_chunk, HOST, cut_off, 0, b"x")
    room.wait(limits.UNSENT_ATTACHMENT_S + 1)
    stored(room)
    send(room, "a", "again.csv", b"new")
    room.reply("a", "Here.")
    assert (posted(room), stored(room)) == ([("kept.csv", b"x"), ("again.csv", b"new")], [b"x", b"new"])


def test_links_lead_to_the_file_that_was_attached_and_never_add_it_again(room):
    file = send(room, "a", "out/a.csv")
    assert begin(room, "a", "out/a.csv", 9, is_for_link=True).attachment == file
    found = [FoundLink(target="./out/a.csv", attachment=file), FoundLink(target="app/a.csv")]
    room.reply("a", "[1](./out/a.csv) [2](sandbox:/mnt/data/a.csv) [3](app/a.csv) [4](gone.csv)", links=found)
    assert [each["links"] for each in last(room).attachments] == [["./out/a.csv", "sandbox:/mnt/data/a.csv"]]


@pytest.mark.parametrize(("data", "count"), [(b"x", 1), (b"y", 2)])
def test_a_file_that_is_passed_on_and_also_linked_in_the_workspace_is_posted_once(room, data, count):
    room.say("@b mine", by=BOB, attachments=[file := upload(room, "a.csv", b"x")])
    room.call("a", "attach_file", attachment=file)
    found = FoundLink(target="a.csv", attachment=send(room, "a", "a.csv", data, is_for_link=True))
    room.reply("a", "[it](a.csv)", links=[found])
    assert (len(posted(room)), last(room).attachments[-1]["links"]) == (count, ["a.csv"])


@pytest.mark.parametrize(("end", "count"), [(b"x", 1), (b"y", 2)])
def test_a_file_that_is_attached_in_two_ways_is_posted_once_only_if_all_its_bytes_agree(room, end, count):
    room.say("@b mine", by=BOB, attachments=[file := upload(room, "a.bin", bytes(CHUNK_BYTES), b"x")])
    which = begin(room, "a", "out/a.bin", CHUNK_BYTES + 1)
    for number, data in enumerate((bytes(CHUNK_BYTES), end)):
        room.do(file_uploads.write_chunk, HOST, which, number, data)
    room.do(file_uploads.finish_file, HOST, which, "", None)
    room.call("a", "attach_file", attachment=file)
    room.reply("a", "[it](out/a.bin)", links=[FoundLink(target="out/a.bin", attachment=which.attachment)])
    assert (len(posted(room)), last(room).attachments[0]["links"]) == (count, ["out/a.bin"])


def test_the_limits_are_refused_before_any_bytes_come(room):
    with pytest.raises(TooLarge, match="25 MiB"):
        begin(room, "a", "large", limits.ATTACHMENT_BYTES + 1)
    for number in (*range(limits.ATTACHMENTS), 0):
        send(room, "a", f"{number}.csv")
    with pytest.raises(TooLarge, match="at most 10 files"):
        begin(room, "a", "more.csv", 1)


def test_only_the_whole_of_a_file_from_the_turns_own_host_counts(room):
    which = begin(room, "a", "a.bin", CHUNK_BYTES + 1)
    for number, data in ((0, b"short"), (1, b"x"), (2, b"")):
        with pytest.raises(Invalid):
            room.do(file_uploads.write_chunk, HOST, which, number, data)
    with pytest.raises(Conflict):
        room.do(file_uploads.write_chunk, "other/host", which, 0, bytes(CHUNK_BYTES))
    for _ in range(2):
        room.do(file_uploads.write_chunk, HOST, which, 0, bytes(CHUNK_BYTES))
    with pytest.raises(Conflict, match="only part"):
        room.do(file_uploads.finish_file, HOST, which, "", None)


@pytest.mark.parametrize("secret", [b"a-provider-key", "a-provider-key".encode("utf-16-le"), b"orc_" + b"t" * 43])
def test_a_file_with_a_secret_across_two_chunks_is_dropped(room, secret):
    data = b"." * (CHUNK_BYTES - 5) + secret
    which = begin(room, "a", "a.log", len(data))

    async def masks():
        return InstallationMasks(["a-provider-key"])

    async def transfer():
        for number, part in enumerate((data[:CHUNK_BYTES], data[CHUNK_BYTES:])):
            chunk = FileChunk(**dict(which), number=number, base64=b64encode(part).decode())
            await FileReceiver(room.actions, masks).write(HOST, chunk)

    with pytest.raises(RpcError, match="keeps secret"):
        asyncio.run(transfer())
    assert stored(room) == []


def test_an_agent_with_no_workspace_gets_a_peers_file_and_can_only_pass_it_on(room):
    file = send(room, "a", "a.csv")
    room.reply("a", "@b check this")
    assert f"Attachment {file}: a.csv" in room.prompt("b")
    assert "no workspace" in room.call("b", "attach_file", path="a.csv").text
    with pytest.raises(Forbidden):
        begin(room, "b", "a.csv", 1, is_for_link=True)
    for _ in range(2):
        assert not room.call("b", "attach_file", attachment=str(file), path="").is_error
    room.reply("b", "PASS")
    assert (posted(room), stored(room), room.working) == ([("a.csv", b"x")], [b"x"], ["a"])


def test_an_agent_passes_on_nothing_that_it_may_not_read(office):
    backstage, unsent = report(office), upload(office, "draft.txt", b"draft")
    office.finish()
    office.change(mode="open", secretary=None)
    office.say("@sam send them")
    for file in (backstage, unsent, 10**6):
        assert office.call("sam", "attach_file", attachment=file).is_error
    office.reply(
        "sam", f"[a](attachment:{backstage}) [b](attachment:{unsent}) [c](chart.txt) [d]({backstage}-chart.txt)"
    )
    assert posted(office) == []
    office.say("@kim send your copy")
    with pytest.raises(NotFound):
        send(office, "kim", f"_attachments/{backstage}-chart.txt")


def test_a_crews_file_is_backstage_until_the_secretary_passes_it_on(office):
    file = report(office, f"{MARK}.txt")
    assert f"Attachment {file}: {MARK}.txt" in office.prompt("sam")
    office.call("sam", "attach_file", attachment=file)
    assert MARK not in str(office.events(by=BOB))
    office.reply("sam", "Here.")
    assert posted(office, by=BOB) == [(f"{MARK}.txt", b"chart")]
    with pytest.raises(NotFound):
        office.read(attachment_in, file, by=BOB)


def test_a_secretary_that_repeats_a_link_of_this_work_passes_its_file_on(office):
    report(office, "old.txt")
    office.finish()
    report(office)
    office.reply("sam", "![Sales](/workspace/chart.txt), and [not this](old.txt)")
    assert posted(office, by=BOB) == [("chart.txt", b"chart")]


def test_a_secretary_that_links_to_its_copy_of_a_crews_file_passes_that_on(office):
    file = report(office, "my chart.txt")
    office.reply("sam", f"![Sales](/workspace/_attachments/{file}-my_chart.txt)")
    assert posted(office, by=BOB) == [("my chart.txt", b"chart")]


def test_a_repeated_dispatch_says_that_it_carried_no_files(office):
    office.say("sum it", by=BOB, attachments=[file := upload(office, "sales.csv", b"1,2")])
    assert not office.call("sam", "dispatch", agents=["kim"], instruction="Sum.", attachments="null").is_error
    assert (
        "sent it no files" in office.call("sam", "dispatch", agents=["kim"], instruction="Sum.", attachments=file).text
    )


def test_a_dispatch_carries_files_or_is_not_sent(office):
    office.say("sum it", by=BOB, attachments=[file := upload(office, "sales.csv", b"1,2")])
    refused = office.call("sam", "dispatch", agents=["kim"], instruction="Sum.", attachments=[file, 99])
    assert ("nothing was dispatched" in refused.text, office.working) == (True, ["sam"])
    office.call("sam", "dispatch", agents=["kim"], instruction="Sum.", attachments=file)
    assert (posted(office, "backstage"), stored(office)) == ([("sales.csv", b"1,2")], [b"1,2"])
    assert "sales.csv" in office.prompt("kim")


def test_redacting_the_message_that_passed_a_file_on_keeps_the_original(office):
    file = report(office)
    office.call("sam", "attach_file", attachment=file)
    office.reply("sam", "Here.")
    office.do(redact_message, ADA, CHANNEL, last(office).id)
    carry_out(office)
    assert (posted(office), posted(office, "backstage")) == ([], [("chart.txt", b"chart")])


@pytest.mark.parametrize("how", ["redacted", "deleted with its thread"])
def test_removing_the_original_removes_every_file_that_was_passed_on(harness, how):
    harness.open("a", "b")
    first = harness.thread("@a wait")
    original = first.say("look", by=BOB, attachments=[file := upload(first, "a.txt", MARK.encode(), by=BOB)])
    first.finish()
    second = harness.thread("@a fetch it")
    second.call("a", "attach_file", attachment=file)
    second.reply("a", "@b read this")
    second.call("b", "attach_file", attachment=(copy := last(second).attachments[0]["id"]))
    second.finish()
    if how == "redacted":
        harness.do(redact_message, BOB, first.channel, original.id)
    else:
        harness.do(delete_channel, ADA, first.channel)
        harness.check_invariants()
        # Those promises are about events, which are about to go.
        harness.check_invariants = lambda: None
    with pytest.raises(NotFound):
        second.read(attachment_in, copy)
    carry_out(harness)
    assert not any(message.attachments for message in harness.rows(Message))
    assert (stored(harness), holding(harness), second.replies()[0]) == ([], set(), "@b read this")


def test_a_passed_on_file_outlasts_the_retention_of_its_original_and_is_still_erased(office):
    file = report(office, data=f"a {MARK} b".encode())
    office.finish()
    office.wait(100)
    office.say("may I have it?")
    office.call("sam", "attach_file", attachment=file)
    office.reply("sam", "Here.")
    office.do(expire, office.rows(Channel)[0].id, office.now, has_any=True)
    carry_out(office)
    office.do(erase_text, ADA, CHANNEL, MARK)
    carry_out(office)
    assert (stored(office), posted(office, "backstage")) == ([b"a ***** b"], [])
    assert posted(office) == [("chart.txt", b"a ***** b")]
    office.do(redact_message, ADA, CHANNEL, last(office).id)
    assert stored(office) == []


def test_an_erased_text_leaves_a_files_name_and_its_links(room):
    file = send(room, "a", f"{MARK}.csv", is_for_link=True)
    room.reply("a", f"[it]({MARK}.csv)", links=[FoundLink(target=f"{MARK}.csv", attachment=file)])
    room.do(erase_text, ADA, CHANNEL, MARK)
    carry_out(room)
    assert (holding(room), len(posted(room))) == (set(), 1)


def test_the_workspaces_copy_of_an_upload_goes_with_the_upload(room):
    original = room.say("@b mine", by=BOB, attachments=[file := upload(room, "my file.txt", b"x")])
    send(room, "a", f"_attachments/{file}-my_file.txt")
    room.reply("a", "Here.")
    assert posted(room) == [("my file.txt", b"x")]
    room.do(redact_message, BOB, CHANNEL, original.id)
    carry_out(room)
    assert (posted(room), stored(room)) == ([], [])


def test_a_file_that_was_made_beside_an_upload_keeps_its_own_name(room):
    room.say("@b mine", by=BOB, attachments=[file := upload(room, "report.pdf", b"%PDF-")])
    send(room, "a", f"_attachments/{file}-report.txt")
    room.reply("a", f"Here, and [not made](_attachments/{file}-report.png).")
    assert posted(room) == [(f"{file}-report.txt", b"x")]
