import os

import pytest
from pydantic import ValidationError

from orchestra.core import limits
from orchestra.host.tools import files as file_tools
from orchestra.host.tools.files import FILE_BYTES, Files
from orchestra.host.tools.results import ToolFailed
from orchestra.host.tools.safe_paths import locate
from orchestra.protocol.host_tools import EditArguments, ReadArguments, ShellArguments, WriteArguments


class Desk:
    def __init__(self, root):
        self.root, self._files = root, Files(root, "/workspace")
        root.mkdir()

    def read(self, path, **more):
        return self._files.read(ReadArguments(path=path, **more))

    def write(self, path, content="new", **more):
        return self._files.write(WriteArguments(path=path, content=content, **more))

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
    desk.write("f", "a\nb\n", encoding="cp1252")
    assert file.read_bytes() == b"a\r\nb\r\n" and file.stat().st_mode & 0o777 == 0o755
    assert list(desk.root.iterdir()) == [file]


LEGACY = [
    ("cp1252", "titre=Société à 5 €"),
    ("shift_jis", "題=表示ソフト"),
    ("gbk", "标题=数据库"),
    ("koi8_r", "имя=Пётр"),
]


@pytest.mark.parametrize(("encoding", "line"), LEGACY)
@pytest.mark.parametrize("lines_before", [0, 50_000])
def test_a_file_in_another_encoding_is_rewritten_only_once_that_is_named(desk, encoding, line, lines_before):
    text = "# a\r\n" * lines_before + f"{line}\r\nlimit=10\r\n"
    (file := desk.root / "f").write_bytes(text.encode(encoding))
    cause = rf"is not UTF-8 \(byte 0x.. on line {lines_before + 1}\)"
    assert desk.read("f").startswith("[The file is not UTF-8")
    for content in (desk.read("f"), text, "plain"):
        with pytest.raises(ToolFailed, match=cause):
            desk.write("f", content)
    with pytest.raises(ToolFailed, match=cause):
        desk.edit("f", "limit", "é")
    assert file.read_bytes() == text.encode(encoding)

    assert desk.read("f", encoding=encoding, offset=lines_before + 1).startswith(line)
    desk.write("f", text.replace("\r", "").replace("10", "20"), encoding=encoding)
    desk.edit("f", line, line * 2, encoding=encoding)
    desk.edit("f", "limit", "most")
    assert file.read_bytes() == text.replace(line, line * 2).replace("limit=10", "most=20").encode(encoding)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be"])
def test_a_byte_order_mark_names_the_encoding_and_is_kept_once(desk, encoding):
    (file := desk.root / "f").write_bytes("\ufeffé=1\r\n".encode(encoding))
    assert desk.read("f") == "é=1\r\n"
    for content in ("é=2\n", "\ufeffé=2\r\n"):
        desk.write("f", content)
        desk.edit("f", "é=2", "é=3\n日")
        assert file.read_bytes() == "\ufeffé=3\r\n日\r\n".encode(encoding)


@pytest.mark.parametrize(
    ("data", "tool", "arguments", "cause"),
    [
        ("表示".encode("shift_jis"), "edit", {"old": "\\", "new": "/"}, "is not UTF-8"),
        ("a=é".encode("cp1252"), "edit", {"old": "a", "new": "日", "encoding": "cp1252"}, "has no '日'"),
        ("a=é".encode(), "edit", {"old": "a", "new": "è", "encoding": "cp1252"}, "is UTF-8, not CP1252"),
        (b"a=\xed\x40", "edit", {"old": "a", "new": "b", "encoding": "ascii"}, "is not ASCII"),
        (b"a=\x87\x90", "edit", {"old": "a", "new": "b", "encoding": "cp932"}, "would change other bytes"),
        ("a=1".encode("utf-16-le"), "write", {"content": "a=2"}, "UTF-16 with no byte-order mark"),
        (b"a\r\nb\n", "write", {"content": "a\nc\n"}, "line endings"),
        (b"a\rb\r", "write", {"content": "a\nc\n"}, "line endings"),
        (b"a", "edit", {"old": "a", "new": "caf\ufffd"}, "U\\+FFFD"),
    ],
)
def test_a_change_that_would_damage_other_bytes_is_refused_with_the_cause(desk, data, tool, arguments, cause):
    (file := desk.root / "f").write_bytes(data)
    with pytest.raises(ToolFailed, match=cause):
        getattr(desk, tool)("f", **arguments)
    assert file.read_bytes() == data


def test_text_with_lost_bytes_goes_into_no_new_file_and_no_command(desk):
    with pytest.raises(ToolFailed, match=r"U\+FFFD"):
        desk.write("copy", "caf\ufffd")
    with pytest.raises(ValidationError, match=r"U\+FFFD"):
        ShellArguments(command="echo caf\ufffd > f")
    (desk.root / "f").write_text("\ufffd 1")
    desk.write("f", "\ufffd 2")
    assert [path.read_text() for path in desk.root.iterdir()] == ["\ufffd 2"]


@pytest.mark.parametrize("name", ["ansi", "hex", "punycode", "undefined", "a\0"])
def test_an_unknown_encoding_is_a_bad_argument(name):
    with pytest.raises(ValidationError, match="not a known text encoding"):
        ReadArguments(path="f", encoding=name)
