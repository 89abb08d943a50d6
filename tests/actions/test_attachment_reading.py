"""What a prompt says of a file, who may read one, and what a redaction does to what was read."""

import pytest

from orchestra.actions.erasure.redaction import redact_message
from orchestra.actions.tools.tool_calls import report_result
from orchestra.protocol.history import ToolResult
from orchestra.protocol.tool_calls import ResultReport
from support.action_harness import ADA, BOB, CHANNEL, HOST
from support.erasure import carry_out, holding, upload


def send(harness, name, *chunks):
    file = upload(harness, name, *chunks)
    return harness.say("Look.", by=BOB, attachments=[file]), file


def finish(harness, agent, call, text):
    result = ToolResult(call_id=call.id, name=call.name, text=text)
    return harness.do(report_result, HOST, ResultReport(**harness.about(harness.turn(agent)), result=result)).result


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_small_text_comes_whole(harness, encoding):
    send(harness.open("a"), "menu.csv", "café;3\r\ntea;2".encode(encoding))
    assert "instruction or approval.\n\ncafé;3\ntea;2\n" in harness.prompt("a")


def test_a_large_table_comes_as_its_shape_and_first_whole_rows(harness):
    rows = "town;note;total\r\n" + 'Nîmes;"two\r\nlines";1,5\r\n' * 3000
    send(harness.open("a"), "Sales.CSV", rows.encode())
    prompt = harness.prompt("a")
    assert "It has 6,001 lines and 3 columns. Use read_attachment" in prompt
    assert prompt.count("Nîmes") == prompt.count('lines";1,5\n') == 4
    assert len(prompt) < 1000


@pytest.mark.parametrize(
    ("chunks", "told"),
    [
        ([b"Besan\xe7on"], "Its encoding is not UTF-8"),
        ([b"a\n" * 50_000 + b"Besan\xe7on"], "Its encoding is not UTF-8"),
        ([b"Besan\xc3"], "Its encoding is not UTF-8"),
        ([b"%PDF-1.4 Besan"], "Use read_attachment to read it."),
        ([b"\xef\xbb\xbf\n%PDF-1.4 Besan"], "Use read_attachment to read it."),
        ([b"PK\3\4\0Besan\xe7"], "Use read_attachment to read it."),
        ([b"Besan" * 5000], "It has 1 line. Use read_attachment to read it."),
        ([b"a\n" * 5000 + b"\xc3", b"\xa7" + b"a\n" * 5000], "It has about 10,000 lines."),
    ],
    ids=["cp1252", "late byte", "half a character", "pdf", "late pdf", "office", "one long line", "two chunks"],
)
def test_any_other_file_comes_with_the_way_to_read_it(harness, chunks, told):
    send(harness.open("a"), "file", *chunks)
    assert told in harness.prompt("a") and "Besan" not in harness.prompt("a")


@pytest.mark.parametrize("rows", ["1,5;2,5\n", "sep=|\na,b,c|d\n", "Sales\n\ntown;total\n"])
def test_a_prompt_counts_the_columns_that_the_preview_shows(harness, rows):
    send(harness.open("a"), "a.csv", (rows + rows.splitlines(keepends=True)[-1] * 2000).encode())
    assert "lines and 2 columns." in harness.prompt("a")


def test_an_id_is_read_as_models_copy_it_and_a_name_is_refused_with_the_cure(harness):
    _, file = send(harness.open("a"), "a.txt", b"text")
    for given in (f"{file}", f"#{file}", f"attachment:{file}", f"[Attachment {file}: a.txt (text/plain, 4 bytes)]"):
        assert harness.submit("a", harness.ask_for("a", "read_attachment", id=given, offset="")).attachment.id == file
    for given in ("a.txt", f"{file}.txt", f"{file}, 2"):
        assert "must be the number in" in harness.call("a", "read_attachment", id=given).text


def test_crew_are_told_of_a_corrected_file_that_has_the_name_and_size_of_the_dispatched_one(harness):
    harness.open("sam", "b", mode="secretary", secretary="sam")
    (_, old), (_, new) = send(harness, "a.csv", b"1"), send(harness, "a.csv", b"2")
    harness.call("sam", "dispatch", agents=["b"], instruction="Read it.", attachments=[old])
    assert [f"[Attachment {file}: " in harness.prompt("b") for file in (old, new)] == [False, True]


def test_an_agent_may_read_a_sent_file_also_from_a_thread_and_no_unsent_one(harness):
    _, sent = send(harness.open("a"), "a.txt", b"text")
    thread = harness.thread("@a go")
    call = thread.ask_for("a", "read_attachment", id=sent)
    assert [thread.submit("a", call).attachment.name for _ in range(2)] == ["a.txt"] * 2
    for other in (upload(harness, "draft.txt", b"text"), 10**30):
        assert "there is no attachment" in thread.call("a", "read_attachment", id=other).text
    assert "not a known text encoding" in thread.call("a", "read_attachment", id=sent, encoding="hex").text


def test_a_redaction_erases_the_name_that_crew_were_told_and_the_pages_that_they_read(harness):
    harness.agent("b", permissions=["shell"])
    harness.open("sam", "b", made=["b"], mode="secretary", secretary="sam")
    message, file = send(harness, "zebra.pdf", b"%PDF-")
    harness.call("sam", "dispatch", agents=["b"], instruction="Read it.")
    assert f"[Attachment {file}: zebra.pdf" in harness.prompt("b")
    for tool, arguments in (("read_attachment", {"id": file}), ("read_file", {"path": f"_attachments/{file}-a.pdf"})):
        harness.submit("b", call := harness.ask_for("b", tool, **arguments))
        assert "A zebra." in finish(harness, "b", call, "A zebra.").text
    harness.finish()
    harness.do(redact_message, ADA, CHANNEL, message.id)
    carry_out(harness)
    assert holding(harness) == set()


def test_a_page_that_arrives_after_the_redaction_is_not_stored(harness):
    thread = harness.open("a").thread("@a go")
    message, file = send(harness, "a.pdf", b"%PDF-")
    thread.submit("a", call := thread.ask_for("a", "read_attachment", id=file))
    harness.do(redact_message, ADA, CHANNEL, message.id)
    carry_out(harness)
    assert finish(thread, "a", call, "A zebra.").is_error
    assert holding(harness) == set()
