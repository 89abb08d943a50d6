import errno
import os
import time
from itertools import pairwise
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from orchestra.core.secrets.secret_masking import SecretMasker
from orchestra.host.jobs import journal, spool
from orchestra.host.jobs.spool import Spool, StreamMasker


def read_all(folder, most):
    pieces = [spool.read(folder, "stdout", 0, most)]
    while pieces[-1].next < pieces[-1].size:
        pieces.append(spool.read(folder, "stdout", pieces[-1].next, most))
    return pieces


@given(st.lists(st.integers(0, 80), max_size=12))
def test_secrets_characters_and_colours_come_out_the_same_wherever_reads_divide_them(cuts):
    raw = "é key-è-12345 key-\x1b[1;31mè-12\x1b[0m345\0 key 😀 key-è-123".encode()
    masker, edges = StreamMasker(SecretMasker(["key-è-12345"])), [0, *sorted(cuts), len(raw)]
    text = "".join(masker.feed(raw[start:end]) for start, end in pairwise(edges))
    assert text + masker.finish() == "é [redacted] [redacted]\ufffd key 😀 [redacted]"


def test_the_cap_keeps_the_end_and_moves_no_offset(tmp_path, monkeypatch):
    monkeypatch.setattr(spool, "PART_BYTES", 100)
    out, lines = Spool(tmp_path, "stdout"), [f"{number} é😀\n" for number in range(500)]
    for line in lines:
        out.append(line)
    whole, pieces = "".join(lines).encode(), read_all(tmp_path, 37)
    assert 600 < sum(file.stat().st_size for file in tmp_path.iterdir()) <= spool.PARTS * 100
    assert "".join(piece.text for piece in pieces).encode() == whole[pieces[0].start :]
    assert all(piece.text.encode() == whole[piece.start : piece.next] for piece in pieces)
    assert spool.read(tmp_path, "stdout", None, 3).text == "\n"
    assert spool.read(tmp_path, "stdout", 10**9).next == out.tail.size == len(whole)
    assert spool.read(tmp_path, "stderr", None).size == 0


def test_a_full_disk_leaves_a_gap_that_reading_steps_over(tmp_path, monkeypatch):
    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    out = Spool(tmp_path, "stdout")
    out.append("before ")
    with monkeypatch.context() as disk:
        disk.setattr(Path, "open", full)
        out.append("during ")
        out.append("still ")
    out.append("after")
    assert [(piece.start, piece.text) for piece in read_all(tmp_path, 100)] == [(0, "before "), (20, "after")]
    assert (out.tail.text, out.fault) == ("before during still after", "No space left on device")


@pytest.mark.parametrize(("limit", "value"), [("KEEP_S", 250), ("KEEP_BYTES", 25), ("KEEP_JOURNALS", 2)])
def test_the_sweep_keeps_the_newest_journals_and_any_whose_result_is_owed(tmp_path, monkeypatch, limit, value):
    monkeypatch.setattr(journal, limit, value)
    for age in range(1, 6):
        (folder := tmp_path / "jobs" / (str(age) * 32)).mkdir(parents=True)
        (folder / "stdout.0").write_text("x" * 10)
        os.utime(folder, (time.time() - 100 * age,) * 2)
    journal.sweep(tmp_path, {"5" * 32})
    assert sorted(folder.name[0] for folder in (tmp_path / "jobs").iterdir()) == ["1", "2", "5"]
