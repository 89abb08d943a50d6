"""A file's way to text: its kind, its encoding, the confined process and the pages."""

import asyncio
import re
import subprocess
import sys
from contextlib import suppress
from io import BytesIO
from zipfile import ZipFile

import psutil
import pytest
from hypothesis import given
from hypothesis import strategies as st

from orchestra.host.documents import confinement, pages
from orchestra.host.documents.convert import Unreadable, bytes_to_text, page_of
from support.samples.documents import edited, sample

pytestmark = pytest.mark.anyio

SALES = "Ville;Total\nBesançon;85 €\n"


def readers():
    found = []
    for each in psutil.Process().children(recursive=True):
        with suppress(psutil.Error):
            found += [each] * (confinement.program.__name__ in each.cmdline())
    return found


def zip_of(name, claimed_size=None):
    with ZipFile(data := BytesIO(), "w") as archive:
        archive.writestr(name, "x")
        archive.getinfo(name).file_size = claimed_size or 1
    return data.getvalue()


@pytest.mark.parametrize(
    ("name", "words"),
    [("report.pdf", "Besançon"), ("report.docx", "Besançon"), ("sales.xlsx", "Nîmes"), ("talk.pptx", "Orléans")],
)
async def test_a_document_is_known_by_its_content_and_read_in_confinement(name, words):
    assert words in await bytes_to_text(sample(name), name="download")


async def test_a_host_with_no_bubblewrap_reads_documents(monkeypatch):
    monkeypatch.setattr(confinement, "_bubblewrap", list)
    assert "Besançon" in await bytes_to_text(sample("report.docx"), name="a.docx")


def test_without_bubblewrap_a_reader_can_still_open_no_file_and_no_socket():
    check = """
import socket
from orchestra.host.documents.program import give_up_access
give_up_access()
for attempt in (socket.socket, lambda: open("/dev/null")):
    try:
        attempt()
    except OSError:
        print("refused")
"""
    assert subprocess.check_output([sys.executable, "-c", check], text=True).split() == ["refused"] * 2


@pytest.mark.parametrize(
    ("name", "data", "cause"),
    [
        ("a.xls", sample("sales.xls"), "old Office format"),
        ("a.xlsx", sample("sales.xls") + "EncryptedPackage".encode("utf-16-le"), "encrypted with a password"),
        ("a.docx", sample("report.docx")[:3000], "damaged"),
        ("a.docx", edited("report.docx", "word/document.xml", b"</w:body>", b""), "damaged"),
        ("a.pdf", bytes(100), "damaged"),
        ("a.zip", zip_of("a.txt"), "ZIP archive"),
        ("a.docx", zip_of("word/document.xml", 2**31 - 1), "unpacks to 2,047 MiB"),
        ("a.csv", SALES.encode("cp1252"), r"encoding is not UTF-8 \(byte 0xE7 on line 2\)"),
        ("a.csv", b"a,b\r\n" * 200_000 + b"\xe9", "encoding is not UTF-8 .* line 200,001"),
        ("a.csv", SALES.encode("utf-16-le"), "give `encoding` as utf-16-le"),
        ("a.csv", SALES.encode("utf-16")[:-1], "byte-order mark names the encoding UTF-16"),
    ],
    ids=lambda each: each if isinstance(each, str) else "",
)
async def test_a_file_that_gives_no_text_says_why(name, data, cause):
    with pytest.raises(Unreadable, match=cause):
        await bytes_to_text(data, name=name)


@pytest.mark.parametrize(
    ("saved_as", "named"),
    [("utf-8", ""), ("utf-8-sig", "cp1252"), ("utf-16", ""), ("utf-32", ""), ("cp1252", " CP1252")],
)
async def test_text_is_utf8_or_what_its_mark_says_or_what_is_named(saved_as, named):
    assert await bytes_to_text(SALES.replace("\n", "\r\n").encode(saved_as), name="a", encoding=named) == SALES


@pytest.mark.parametrize("named", ["klingon", "base64", "rot13", "unicode-escape"])
async def test_a_name_that_is_no_text_encoding_is_refused(named):
    with pytest.raises(Unreadable, match="not a known text encoding"):
        await bytes_to_text(b"a", name="a", encoding=named)


@pytest.mark.parametrize(("limit", "value", "cause"), [("SECONDS", 0, "took over"), ("MEMORY_BYTES", 2**23, "memory")])
async def test_a_reader_past_a_limit_is_ended(monkeypatch, limit, value, cause):
    monkeypatch.setattr(confinement, limit, value)
    monkeypatch.setattr(confinement, "_SAMPLE_S", 0.001)
    with pytest.raises(Unreadable, match=cause):
        await bytes_to_text(sample("sales.xlsx"), name="a")
    assert readers() == []


async def test_only_a_few_readers_run_at_once_and_a_cancelled_one_is_ended(monkeypatch):
    monkeypatch.setattr(confinement, "_bubblewrap", list)
    reading = [asyncio.create_task(bytes_to_text(sample("sales.xlsx"), name="a")) for _ in range(6)]
    while len(running := readers()) < confinement.AT_ONCE:  # noqa: ASYNC110
        await asyncio.sleep(0.01)
    await asyncio.sleep(0.05)
    assert len(readers()) <= confinement.AT_ONCE
    for task in reading:
        task.cancel()
    await asyncio.wait(reading)
    assert not any(each.is_running() for each in running)


@given(st.text("aé\n", min_size=9))
def test_following_the_offsets_gives_the_whole_text_once(text):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(pages, "PAGE_CHARS", 8)
        read, offset = "", 0
        while offset is not None:
            page, _, footer = page_of(text, offset).rpartition("\n")
            offset = int(found[1]) if (found := re.search(r"offset=(\d+)", footer)) else None
            is_cut = "line goes on" in footer
            assert not (is_cut and "\n" in page)
            read += page + "\n" * (not is_cut)
    assert read == text.removesuffix("\n") + "\n"


def test_an_offset_inside_a_line_starts_with_that_line_and_one_past_the_end_is_refused():
    assert page_of("one\ntwo\nthree\n", 6) == "two\nthree\n[Lines 2 to 3 of 3. That is the end.]"
    with pytest.raises(Unreadable, match="only 4 characters"):
        page_of("one\n", 4)
