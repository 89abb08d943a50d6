"""What a host answers about a workspace that its agents are free to change."""

import os

import pytest

from orchestra.host import browsing
from orchestra.protocol import workspace_files as wire

pytestmark = pytest.mark.anyio


class Browser:
    """Stands where the link would, and calls the host's handlers."""

    def __init__(self, data):
        self._handlers = {}
        browsing.answer_on(self, data)

    def answer(self, method, handler):
        self._handlers[method.name] = handler

    async def ask(self, method, path, **fields):
        paging = {"after": 0, "limit": 100} if method is wire.LIST_FOLDER else {}
        query = method.params(**{"channel": "dev", "path": path, "with_attachments": False} | paging | fields)
        return await self._handlers[method.name](query)


@pytest.fixture
def browser(tmp_path):
    return Browser(tmp_path)


@pytest.fixture
def workspace(tmp_path):
    (tmp_path / "outside").mkdir()
    (tmp_path / "outside/a.txt").write_text("the host's own")
    (workspace := tmp_path / "workspaces/dev").mkdir(parents=True)
    return workspace


async def test_links_and_fifos_are_listed_and_never_opened(browser, workspace, tmp_path):
    (workspace / "folder").symlink_to(tmp_path / "outside")
    (workspace / "file").symlink_to(tmp_path / "outside/a.txt")
    os.mkfifo(workspace / "pipe")
    listed = await browser.ask(wire.LIST_FOLDER, "")
    assert [(it.kind, it.size) for it in listed.entries] == [("link", None), ("link", None), ("other", None)]
    for method in (wire.READ_PART, wire.PREVIEW_FILE):
        faults = [(await browser.ask(method, path)).fault for path in ("file", "folder/a.txt", "pipe", "pipe/a", "")]
        assert faults == ["link", "not_a_folder", "not_a_file", "not_a_folder", "not_a_file"]
    assert [(await browser.ask(wire.LIST_FOLDER, path)).fault for path in ("folder", "pipe")] == ["not_a_folder"] * 2


@pytest.mark.parametrize(("swapped", "fault"), [("link", "link"), ("fifo", "not_a_file")])
async def test_what_is_swapped_in_between_the_look_and_the_open_is_not_read(
    browser, workspace, tmp_path, monkeypatch, swapped, fault
):
    (file := workspace / "a.txt").write_text("the agent's")
    real_open = browsing.open_to_read

    def swap_and_open(folder, name):
        file.unlink()
        file.symlink_to(tmp_path / "outside/a.txt") if swapped == "link" else os.mkfifo(file)
        return real_open(folder, name)

    monkeypatch.setattr(browsing, "open_to_read", swap_and_open)
    assert await browser.ask(wire.READ_PART, "a.txt") == wire.FilePart(fault=fault)


async def test_a_file_that_was_replaced_after_its_first_part_is_not_continued(browser, workspace):
    (workspace / "a.bin").write_bytes(b"a" * 2 * wire.PART_BYTES)
    first = await browser.ask(wire.READ_PART, "a.bin")
    (workspace / "new").write_bytes(b"b" * 2 * wire.PART_BYTES)
    (workspace / "new").replace(workspace / "a.bin")
    second = await browser.ask(wire.READ_PART, "a.bin", offset=wire.PART_BYTES, version=first.version)
    assert second == wire.FilePart(fault="changed")


async def test_credentials_and_the_copies_of_attachments_are_neither_listed_nor_read(browser, workspace):
    paths = [".env", "app/.git/config", "_attachments/1-a.txt"]
    for path in paths:
        (workspace / path).parent.mkdir(parents=True, exist_ok=True)
        (workspace / path).write_text("private")
    assert [it.name for it in (await browser.ask(wire.LIST_FOLDER, "")).entries] == ["app"]
    assert (await browser.ask(wire.LIST_FOLDER, "app")).total == 0
    assert [(await browser.ask(wire.READ_PART, path)).fault for path in paths] == ["missing"] * 3
    assert (await browser.ask(wire.READ_PART, paths[2], with_attachments=True)).data == b"private"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
async def test_a_secret_that_only_the_host_knows_is_masked_and_never_downloaded(
    browser, workspace, monkeypatch, encoding
):
    monkeypatch.setenv("DEPLOY_TOKEN", "a-dummy-token")
    (workspace / "log").write_text("token=a-dummy-token", encoding)
    known = {"passed_variables": ["DEPLOY_TOKEN"]}
    assert (await browser.ask(wire.PREVIEW_FILE, "log", **known)).text == "token=[redacted]"
    assert await browser.ask(wire.READ_PART, "log", **known) == wire.FilePart(fault="secret")


async def test_only_so_much_of_a_huge_folder_is_read(browser, workspace, monkeypatch):
    monkeypatch.setattr(wire, "FOLDER_ENTRIES", 5)
    for number in range(9):
        (workspace / str(number)).touch()
    listed = await browser.ask(wire.LIST_FOLDER, "", limit=2)
    assert (len(listed.entries), listed.total, listed.is_cut) == (2, 5, True)
