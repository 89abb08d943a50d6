"""The host's lock and id, and its generations' folders."""

import errno
import json
import os
import threading
from datetime import datetime
from pathlib import Path

import pytest

from orchestra.core.errors import Conflict, Invalid
from orchestra.host import data_folder, generation_folders
from orchestra.host.data_folder import RunningHost, occupy, running_host
from orchestra.protocol.turns import HELLO
from support.fakes.fake_server import hosting, script, until

pytestmark = pytest.mark.anyio


def test_a_host_is_running_only_while_it_holds_the_folder(tmp_path):
    data = tmp_path / "data"
    assert running_host(data) is None
    with occupy(data, supervised=True):
        assert running_host(data) == RunningHost(os.getpid(), supervised=True)
    assert running_host(data) is None


def test_a_pid_file_without_the_lock_is_not_believed(tmp_path):
    with occupy(tmp_path, supervised=False):
        left_behind = (tmp_path / data_folder.PID_FILE).read_text()
    (tmp_path / data_folder.PID_FILE).write_text(left_behind)
    assert running_host(tmp_path) is None


def test_the_id_belongs_to_the_folder_and_a_damaged_one_is_replaced(tmp_path):
    def id_of(name):
        with occupy(tmp_path / name, supervised=False) as host_id:
            return host_id

    assert id_of("a") == id_of("a") != id_of("b")
    (tmp_path / "a" / "host-id").write_bytes(b"\xff not an id")
    assert id_of("a").isalnum()


def test_a_second_host_is_refused_and_leaves_the_first_alone(tmp_path, monkeypatch):
    monkeypatch.setattr(data_folder, "LOCK_WAIT_S", 0.05)
    with occupy(tmp_path, supervised=True):
        with pytest.raises(Conflict, match=f"process {os.getpid()}"), occupy(tmp_path, supervised=False):
            pass
        assert running_host(tmp_path).supervised


def test_probing_does_not_turn_a_starting_host_away(tmp_path):
    done, seen = threading.Event(), set()

    def keep_probing():
        while not done.wait(0.001):
            seen.add(running_host(tmp_path))

    (prober := threading.Thread(target=keep_probing)).start()
    try:
        for _ in range(30):
            with occupy(tmp_path, supervised=False):
                assert running_host(tmp_path) is not None
    finally:
        done.set()
        prober.join()
    assert seen <= {None, RunningHost(os.getpid(), supervised=False)}


def test_a_folder_that_cannot_be_made_is_named(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(Invalid, match="file/data"), occupy(tmp_path / "file" / "data", supervised=False):
        pass


async def test_current_points_at_a_generation_only_while_it_lives(link, tmp_path):
    current = tmp_path / "runners/dev/coder/current"
    for number in (1, 2):
        await link.start(script("Hi."), generation=number + 10, number=number)
        await link.take(generation=number + 10)
        assert current.readlink() == Path(str(number))
    await link.retire(12)
    await until(lambda: not current.is_symlink())
    assert sorted(path.name for path in current.parent.iterdir()) == ["1", "2"]


async def test_the_inbox_has_each_input_once_with_its_time(link, tmp_path):
    await link.start(script("Hi."))
    await link.take(1, prompt="first\ninput")
    await link.wake(1, prompt="first\ninput")
    await link.take(2, prompt="zweite Eingabe ✓")
    inbox = (tmp_path / "runners/dev/coder/1/inbox.jsonl").read_text(encoding="utf-8")
    lines = [json.loads(line) for line in inbox.splitlines()]
    assert [(line["turn"], line["input"]) for line in lines] == [(1, "first\ninput"), (2, "zweite Eingabe ✓")]
    assert all(datetime.fromisoformat(line["at"]).tzinfo for line in lines)


async def test_turns_go_on_when_folders_cannot_be_written(server, tmp_path):
    (tmp_path / "runners").touch()
    async with hosting(tmp_path, server.url):
        await server.nth(HELLO)
        await server.start(script("Hi."))
        assert (await server.take()).outcome == "done"


async def test_links_left_by_a_killed_host_are_removed_at_boot(server, tmp_path):
    agent = tmp_path / "runners/dev/coder"
    (agent / "4").mkdir(parents=True)
    (agent / "current").symlink_to("4")
    async with hosting(tmp_path, server.url):
        await server.nth(HELLO)
        assert [path.name for path in agent.iterdir()] == ["4"]


def test_the_sweep_takes_old_and_surplus_folders_but_not_a_living_one(tmp_path):
    agent = tmp_path / "dev" / "coder"
    for name in [*range(1, 26), "notes"]:
        (agent / str(name)).mkdir(parents=True)
    (agent / "current").symlink_to("25")
    (agent / "23" / "inbox.jsonl").touch()
    for name in ("23", "24", "25", "notes"):
        os.utime(agent / name, (0, 0))
    generation_folders.sweep(tmp_path)
    assert {path.name for path in agent.iterdir()} == {*map(str, range(6, 24)), "25", "current", "notes"}


async def test_a_runner_that_keeps_dying_leaves_no_more_folders_than_are_kept(link, tmp_path, monkeypatch):
    monkeypatch.setattr(generation_folders, "KEEP_PER_AGENT", 3)
    for number in range(1, 7):
        await link.start(script("Hi."), generation=number, number=number)
        await link.take(generation=number)
    assert sorted(path.name for path in (tmp_path / "runners/dev/coder").iterdir()) == ["4", "5", "6", "current"]


async def test_a_long_lived_inbox_loses_its_oldest_lines_whole(link, tmp_path, monkeypatch):
    monkeypatch.setattr(generation_folders, "INBOX_BYTES", 1000)
    await link.start(script("Hi."))
    for turn in range(1, 31):
        await link.take(turn, prompt="é" * 20)
    inbox = (tmp_path / "runners/dev/coder/1/inbox.jsonl").read_bytes()
    turns = [json.loads(line)["turn"] for line in inbox.splitlines()]
    assert 400 < len(inbox) < 1200
    assert turns == list(range(turns[0], 31))


def test_a_start_that_fails_on_a_full_disk_leaves_no_draft(tmp_path, monkeypatch):
    def write_nothing(path, *_, **__):
        path.touch()
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(Path, "write_text", write_nothing)
    with pytest.raises(Invalid, match="No space left"), occupy(tmp_path, supervised=True):
        pass
    assert list(tmp_path.glob("*.tmp")) == []
