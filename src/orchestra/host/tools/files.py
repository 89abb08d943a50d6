"""The tools that read, write and edit files. They block, and run in the host's process, outside any sandbox."""

import errno
import io
import os
import re
import stat
import threading
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from typing import Self

from orchestra.core import limits
from orchestra.core.resource_limits import reserve_notice
from orchestra.core.text.encodings import REPLACEMENT, Encoding, encoding_of
from orchestra.core.types import MASK
from orchestra.host.limits.account import Account, OverDiskLimit
from orchestra.host.limits.machine import disk_space
from orchestra.host.tools.results import ToolFailed
from orchestra.host.tools.safe_paths import folder_of, locate, open_to_read, replacing
from orchestra.protocol.host_tools import EditArguments, ReadArguments, WriteArguments

FILE_BYTES = 16 * 1024 * 1024
PAGE_CHARS = limits.RESULT_CHARS - 400
_HEAD_BYTES = 1024
_NAME_IT = "Give its `encoding`, such as cp1252 or shift_jis."

# A crew shares its workspace, and without this lock one of two concurrent edits would undo the other.
_changing = threading.Lock()


@dataclass(frozen=True)
class Files:
    """The file tools for one workspace. `inside` is the workspace's path as sandboxed programs see it."""

    workspace: Path
    inside: str
    # The agent whose disk limit its writes count towards.
    account: Account | None = None

    def read(self, arguments: ReadArguments) -> str:
        with self._place(arguments.path) as (folder, name):
            file = _TextFile.of(_load(folder, name, arguments.path), arguments.encoding, arguments.path)
        warning = f"[The file {file.fault}, so some characters show as U+FFFD. {_NAME_IT}]\n" if file.fault else ""
        return warning + lines_of(file.text, arguments)

    def head(self, path: str) -> bytes:
        """Returns enough of a file to tell its kind."""
        with self._place(path) as (folder, name):
            return _first_bytes(folder, name, path, _HEAD_BYTES)

    def content(self, path: str) -> bytes:
        """Returns the bytes of a document or an image, which may be as large as an attachment."""
        with self._place(path) as (folder, name):
            return _load(folder, name, path, limits.ATTACHMENT_BYTES)

    def write(self, arguments: WriteArguments) -> str:
        path, data = arguments.path, b""
        with _changing, self._place(path, create=True) as (folder, name):
            with suppress(FileNotFoundError, PermissionError, ToolFailed):
                data = _load(folder, name, path)
            file = _TextFile.of(data, arguments.encoding, path)
            content = file.without_mark(arguments.content)
            if file.text and content.count(MASK) > file.text.count(MASK):
                raise ToolFailed(f"That would write {MASK} over a secret. Use edit_file on the other lines.")
            data = file.encoded(_with_crlf(content) if _is_crlf(file.text) else content)
            if _has_odd_line_endings(file.text) and "\r" not in content:
                raise ToolFailed(f"{path} has mixed or CR line endings, which that would change. Use edit_file.")
            with self._room_for(len(data) - len(file.data)):
                _store(folder, name, data, path)
        return f"Wrote {len(data):,} bytes to {path}."

    def edit(self, arguments: EditArguments) -> str:
        path = arguments.path
        with _changing, self._place(path) as (folder, name):
            file = _TextFile.of(_load(folder, name, path), arguments.encoding, path)
            old, new = file.without_mark(arguments.old), file.without_mark(arguments.new)
            if file.fault:
                file = file.for_ascii_edit(old, new)
            text = file.text
            if _is_crlf(text) or old not in text:
                old, new = _with_crlf(old), _with_crlf(new)
            if not old or not (count := text.count(old)):
                raise ToolFailed(f"{path} does not hold that text. Read the file, and copy `old` exactly.")
            if count > 1 and not arguments.replace_all:
                raise ToolFailed(f"{path} holds that text {count} times. Give more of it, or set `replace_all`.")
            if len(text) + count * (len(new) - len(old)) > FILE_BYTES:
                raise _too_large(path)
            data = file.encoded(text.replace(old, new))
            with self._room_for(len(data) - len(file.data)):
                _store(folder, name, data, path)
        return f"Replaced {count} {'occurrence' if count == 1 else 'occurrences'} in {path}."

    @contextmanager
    def _room_for(self, added_bytes: int) -> Iterator[None]:
        """Refuses a change that makes a file larger, if the disk is nearly full or the agent would pass its limit."""
        if added_bytes > 0 and disk_space(self.workspace).is_low:
            raise ToolFailed(reserve_notice(None))
        try:
            with self.account.writing(added_bytes) if self.account else nullcontext():
                yield
        except OverDiskLimit as refusal:
            raise ToolFailed(str(refusal)) from None

    @contextmanager
    def _place(self, path: str, *, create: bool = False) -> Iterator[tuple[int, str]]:
        try:
            self.workspace.mkdir(mode=0o700, parents=True, exist_ok=True)
            if (names := locate(self.workspace, self.inside, path)) is None:
                raise ToolFailed(f"{path} leads outside the workspace, which is {self.inside}.")
            if not names or path.endswith("/"):
                raise ToolFailed(f"{path} is a folder, not a file.")
            with folder_of(self.workspace, names[:-1], create=create) as folder:
                yield folder, names[-1]
        except OSError as error:
            cause = "It became a symbolic link; try again" if error.errno == errno.ELOOP else error.strerror
            raise ToolFailed(f"{path}: {cause}.") from None


@dataclass(frozen=True)
class _TextFile:
    """A file's bytes and its decoded text. An edit is encoded only if the unchanged parts keep their bytes."""

    path: str
    data: bytes
    encoding: Encoding
    text: str
    # Describes the first byte that is invalid in the encoding. Empty if there is none.
    fault: str = ""

    @classmethod
    def of(cls, data: bytes, named: str | None, path: str) -> Self:
        encoding, fault = encoding_of(data, named), ""
        try:
            text = encoding.decode(data)
        except UnicodeDecodeError as error:
            text = encoding.decode(data, "replace")
            line = error.object[: error.start].decode(encoding.name, "replace").count("\n") + 1
            fault = f"is not {encoding.name.upper()} (byte 0x{error.object[error.start]:02X} on line {line})"
        if "\0" in text:
            raise ToolFailed(
                f"{path} is a binary file, so use `shell`. If it is UTF-16 with no byte-order mark, "
                "give `encoding` as utf-16-le or utf-16-be."
            )
        return cls(path, data, encoding, text, fault)

    def without_mark(self, text: str) -> str:
        """Strips a leading byte-order mark if the encoding adds one. Agents copy it from a command's output."""
        return text.removeprefix("\ufeff") if self.encoding.mark else text

    def for_ascii_edit(self, old: str, new: str) -> Self:
        """Returns the file decoded as one character per byte, which is safe for an ASCII edit in any real encoding.

        Refuses a match just after a byte that is not ASCII: in Shift-JIS or GBK it may be the second half of a
        character.
        """
        bytewise = Encoding("iso8859-1")
        text = bytewise.decode(self.data)
        may_split = old >= "0" and re.search(r"[\x80-\xff]" + re.escape(old.splitlines()[0]), text)
        if self.encoding.name != "utf-8" or not (old + new).isascii() or may_split:
            raise self._undecodable()
        return replace(self, encoding=bytewise, text=text, fault="")

    def encoded(self, text: str) -> bytes:
        """Encodes the file's new text. Raises `ToolFailed` if that would lose or change other bytes."""
        name = self.encoding.name.upper()
        if self.fault:
            raise self._undecodable()
        if text.count(REPLACEMENT) > self.text.count(REPLACEMENT):
            raise ToolFailed(
                "That text holds U+FFFD, which stands for bytes that were not UTF-8, so writing it would lose them. "
                "Read the original with its `encoding`. In source code, write the character as an escape."
            )
        is_named = self.encoding.name != "utf-8" and not self.encoding.mark
        if is_named and not self.data.isascii() and _is_utf8(self.data):
            raise ToolFailed(f"{self.path} is UTF-8, not {name}. Leave out `encoding`.")
        if self.data and self.encoding.encode(self.text, "replace") != self.data:
            raise ToolFailed(f"Saving {self.path} in the encoding {name} would change other bytes too. Use `shell`.")
        try:
            return self.encoding.encode(text)
        except UnicodeEncodeError as error:
            raise ToolFailed(f"The encoding of {self.path}, {name}, has no {error.object[error.start]!r}.") from None

    def _undecodable(self) -> ToolFailed:
        return ToolFailed(f"{self.path} {self.fault}, and that change would damage it. {_NAME_IT}")


def lines_of(text: str, arguments: ReadArguments) -> str:
    """Returns the lines of a file's text that `read_file` was asked for, and says how to read on."""
    total = text.count("\n") + (not text.endswith("\n"))
    if not text:
        return "The file is empty."
    if arguments.offset > total:
        raise ToolFailed(f"{arguments.path} has only {total:,} lines.")
    first, page, size = arguments.offset, list[str](), 0
    for line in islice(io.StringIO(text, newline="\n"), first - 1, min(total, first - 1 + arguments.limit)):
        if (size := size + len(line)) > PAGE_CHARS and page:
            break
        page.append(line)
    last = first + len(page) - 1
    more = f" Read on with offset={last + 1}." if last < total else ""
    return "".join(page) + (f"\n[Lines {first} to {last} of {total}.{more}]" if len(page) < total else "")


def _is_utf8(data: bytes) -> bool:
    return b"\0" not in data and data.decode(errors="replace").encode() == data


def _load(folder: int, name: str, path: str, most: int = FILE_BYTES) -> bytes:
    if len(data := _first_bytes(folder, name, path, most + 1)) > most:
        raise _too_large(path, most)
    return data


def _first_bytes(folder: int, name: str, path: str, count: int) -> bytes:
    descriptor = open_to_read(folder, name)
    try:
        _require_regular(os.fstat(descriptor).st_mode, path)
        with os.fdopen(descriptor, "rb", closefd=False) as file:
            return file.read(count)
    finally:
        os.close(descriptor)


def _store(folder: int, name: str, data: bytes, path: str) -> None:
    """Replaces the file in one step, so a full disk leaves it as it was."""
    mode = None
    with suppress(FileNotFoundError):
        _require_regular(mode := os.stat(name, dir_fd=folder, follow_symlinks=False).st_mode, path)
        if not mode & stat.S_IWUSR:
            raise ToolFailed(f"{path} is read-only.")
    with replacing(folder, name) as file:
        if mode is not None:
            os.fchmod(file.fileno(), mode & 0o777)
        file.write(data)


def _require_regular(mode: int, path: str) -> None:
    if not stat.S_ISREG(mode):
        raise ToolFailed(f"{path} is {'a folder, not a file' if stat.S_ISDIR(mode) else 'not a regular file'}.")


def _too_large(path: str, most: int = FILE_BYTES) -> ToolFailed:
    return ToolFailed(f"{path} is too large for this tool, whose limit is {most // 2**20} MiB. Use `shell`.")


def _is_crlf(text: str) -> bool:
    return 0 < text.count("\r\n") == text.count("\n")


def _has_odd_line_endings(text: str) -> bool:
    return not _is_crlf(text) and ("\r\n" in text or ("\r" in text and "\n" not in text))


def _with_crlf(text: str) -> str:
    return text.replace("\r\n", "\n").replace("\n", "\r\n")
