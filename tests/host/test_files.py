import os

import pytest

from orchestra.core import limits
from orchestra.host.tools import files as file_tools
from orchestra.host.tools.confinement import locate
from orchestra.host.tools.files import FILE_BYTES, Files
from orchestra.host.tools.outcome import ToolFailed
from orchestra.protocol.host_tools import EditArguments, ReadArguments, WriteArguments


class Desk:
    def __init__(self, root):
        self.root, self._files = root, Files(root, "/workspace")
        root.mkdir()

    def read(self, path, **more):
        return self._files.read(ReadArguments(path=path, **more))

    def write(self, path, content="new"):
        return self._files.write(WriteArguments(path=path, content=content))

    def edit(self, path, old="private", new="new", **more):
        return self._files.edit(EditArguments(path=path, old=old, new=new, **more))


@pytest.fixture
def desk(tmp_path):
    (tmp_path / "outside").mkdir()
    (tmp_path / "outside/file").write_text("private")
    yield Desk(tmp_path / "workspace")
    assert [(path.name, path.read_text()) for path in (tmp_path / "outside").iterdir()] == [("file", "private")]


def test_a_file_is_written_with_its_folders_and_read_by_either_spelling(desk):
    desk.write("a/b/é.txt", "one\ntwo\n")
    assert desk.read("/workspace/a/../a/b/é.txt") == desk.read("./a/b/é.txt") == "one\ntwo\n"


def test_a_long_file_is_read_in_pages_that_say_how_to_go_on(desk):
    desk.write("f", "1\n2\n3\n4")
    assert desk.read("f", offset=2, limit=2) == "2\n3\n\n[Lines 2 to 3 of 4. Read on with offset=4.]"
    assert desk.read("f", offset=4, limit=10**30) == "4\n[Lines 4 to 4 of 4.]"
    with pytest.raises(ToolFailed, match="only 4 lines"):
        desk.read("f", offset=5)
    desk.write("wide", ("x" * 999 + "\n") * 1000)
    assert len(page := desk.read("wide")) <= limits.RESULT_CHARS and page.endswith("offset=100.]")


@pytest.mark.parametrize("tool", ["read", "write", "edit"])
@pytest.mark.parametrize("path", ["../outside/file", "{outside}/file", "folder/file", "relative", "absolute", "loop"])
def test_no_path_or_link_leads_out_of_the_workspace(desk, tmp_path, tool, path):
    links = {"folder": "../outside", "relative": "../outside/file", "absolute": tmp_path / "outside/file"}
    for name, target in (links | {"loop": "loop"}).items():
        (desk.root / name).symlink_to(target)
    with pytest.raises(ToolFailed, match="outside the workspace"):
        getattr(desk, tool)(path.format(outside=tmp_path / "outside"))


@pytest.mark.parametrize("tool", ["read", "write", "edit"])
@pytest.mark.parametrize(("swapped", "target"), [("folder", "outside"), ("folder/file", "outside/file")])
def test_a_link_that_appears_after_the_check_is_not_followed(desk, tmp_path, monkeypatch, tool, swapped, target):
    desk.write("folder/file", "private")

    def locate_and_swap(*arguments):
        names = locate(*arguments)
        (desk.root / swapped).rename(desk.root / "moved")
        (desk.root / swapped).symlink_to(tmp_path / target)
        return names

    monkeypatch.setattr(file_tools, "locate", locate_and_swap)
    with pytest.raises(ToolFailed):
        getattr(desk, tool)("folder/file")


def test_links_within_the_workspace_are_followed_as_a_command_would_follow_them(desk):
    desk.write("docs/real", "private")
    (desk.root / "alias").symlink_to("/workspace/docs/real")
    desk.edit("alias")
    assert desk.read("docs/real") == "new" and (desk.root / "alias").is_symlink()


@pytest.mark.parametrize(
    ("path", "complaint"),
    [
        ("fifo", "not a regular file"),
        ("folder", "a folder"),
        (".", "a folder"),
        ("binary", "binary"),
        ("huge", "16 MiB"),
        ("absent", "No such file"),
        ("binary/below", "Not a directory"),
        ("n" * 300, "too long"),
    ],
)
def test_what_is_no_text_file_gets_an_error_that_says_why(desk, path, complaint):
    os.mkfifo(desk.root / "fifo")
    (desk.root / "folder").mkdir()
    (desk.root / "binary").write_bytes(b"\x7fELF\0")
    (desk.root / "huge").touch()
    os.truncate(desk.root / "huge", FILE_BYTES * 100)
    for tool in (desk.read, desk.edit):
        with pytest.raises(ToolFailed, match=complaint):
            tool(path)


def test_an_edit_must_match_once_unless_it_replaces_all(desk):
    desk.write("f", "a a")
    for old, complaint in (("a", "2 times"), ("b", "does not hold")):
        with pytest.raises(ToolFailed, match=complaint):
            desk.edit("f", old, "c")
    assert desk.edit("f", "a", "c", replace_all=True) == "Replaced 2 occurrences in f."
    assert desk.read("f") == "c c"


def test_line_endings_foreign_bytes_and_the_mode_outlast_a_change(desk):
    (file := desk.root / "f").write_bytes(b"caf\xe9\r\none\r\ntwo\r\n")
    file.chmod(0o755)
    desk.edit("f", "one\ntwo", "1\n2\n3")
    assert file.read_bytes() == b"caf\xe9\r\n1\r\n2\r\n3\r\n"
    desk.write("f", "a\nb\n")
    assert file.read_bytes() == b"a\r\nb\r\n" and file.stat().st_mode & 0o777 == 0o755
    assert list(desk.root.iterdir()) == [file]
