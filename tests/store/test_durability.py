"""Writes reach the disk itself, also on macOS."""

import fcntl
import os

import pytest

from orchestra import disk
from orchestra.store.engine import connect


def test_sqlite_asks_for_full_flushes(tmp_path):
    with (engine := connect(tmp_path, None)).connect() as connection:
        names = ("synchronous", "fullfsync", "checkpoint_fullfsync")
        assert [connection.exec_driver_sql(f"PRAGMA {name}").scalar() for name in names] == [2, 1, 1]
    engine.dispose()


@pytest.mark.parametrize(("is_supported", "expected"), [(True, [51, 51]), (False, [51, "fsync", 51, "fsync"])])
def test_a_file_and_its_name_get_a_full_flush_where_there_is_one(tmp_path, monkeypatch, is_supported, expected):
    def control(_, command):
        calls.append(command)
        if not is_supported:
            raise OSError

    calls = []
    monkeypatch.setattr(fcntl, "F_FULLFSYNC", 51, raising=False)
    monkeypatch.setattr(fcntl, "fcntl", control)
    monkeypatch.setattr(os, "fsync", lambda _: calls.append("fsync"))
    disk.write_durably(tmp_path / "file", "text")
    assert (calls, [path.read_text() for path in tmp_path.iterdir()]) == (expected, ["text"])
