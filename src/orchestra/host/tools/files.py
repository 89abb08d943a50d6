"""The tools that read, write and edit files. They block, and run in the host's process, outside any sandbox."""

import errno
import io
import os
import stat
import threading
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from orchestra.core import limits
from orchestra.core.words import MASK
from orchestra.host.tools.confinement import folder_of, locate, open_to_read
from orchestra.host.tools.outcome import ToolFailed
from orchestra.protocol.host_tools import EditArguments, ReadArguments, WriteArguments

FILE_BYTES = 16 * 1024 * 1024
PAGE_CHARS = limits.RESULT_CHARS - 200

# A crew shares its workspace, and of two edits at once one would undo the other.
_changing = threading.Lock()


@dataclass(frozen=True)
class Files:
    workspace: Path
    inside: str

    def read(self, arguments: ReadArguments) -> str:
        with self._place(arguments.path) as (folder, name):
            text = _load(folder, name, arguments.path).decode(errors="replace")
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

    def write(self, arguments: WriteArguments) -> str:
        content, old = arguments.content, ""
        with _changing, self._place(arguments.path, create=True) as (folder, name):
            with suppress(FileNotFoundError, PermissionError, ToolFailed):
                old = _load(folder, name, arguments.path).decode(errors="replace")
            if old and content.count(MASK) > old.count(MASK):
                raise ToolFailed(f"That would write {MASK} over a secret. Use edit_file on the other lines.")
            _store(folder, name, data := (_with_crlf(content) if _is_crlf(old) else content).encode(), arguments.path)
        return f"Wrote {len(data):,} bytes to {arguments.path}."

    def edit(self, arguments: EditArguments) -> str:
        path, old, new = arguments.path, arguments.old, arguments.new
        with _changing, self._place(path) as (folder, name):
            # Bytes that are not UTF-8 are written back as they were.
            text = _load(folder, name, path).decode(errors="surrogateescape")
            if _is_crlf(text) or old not in text:
                old, new = _with_crlf(old), _with_crlf(new)
            if not (count := text.count(old)):
                raise ToolFailed(f"{path} does not hold that text. Read the file, and copy `old` exactly.")
            if count > 1 and not arguments.replace_all:
                raise ToolFailed(f"{path} holds that text {count} times. Give more of it, or set `replace_all`.")
            if len(text) + count * (len(new) - len(old)) > FILE_BYTES:
                raise _too_large(path)
            _store(folder, name, text.replace(old, new).encode(errors="surrogateescape"), path)
        return f"Replaced {count} {'occurrence' if count == 1 else 'occurrences'} in {path}."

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


def _load(folder: int, name: str, path: str) -> bytes:
    descriptor = open_to_read(folder, name)
    try:
        _require_regular(os.fstat(descriptor).st_mode, path)
        with os.fdopen(descriptor, "rb", closefd=False) as file:
            data = file.read(FILE_BYTES + 1)
    finally:
        os.close(descriptor)
    if len(data) > FILE_BYTES:
        raise _too_large(path)
    if b"\0" in data:
        raise ToolFailed(f"{path} is a binary file. Use `shell` to look at it.")
    return data


def _store(folder: int, name: str, data: bytes, path: str) -> None:
    """Replaces the file in one step, so a full disk leaves it as it was."""
    mode = None
    with suppress(FileNotFoundError):
        _require_regular(mode := os.stat(name, dir_fd=folder, follow_symlinks=False).st_mode, path)
        if not mode & stat.S_IWUSR:
            raise ToolFailed(f"{path} is read-only.")
    draft = f".orchestra-{uuid.uuid4().hex}"
    try:
        with os.fdopen(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o666, dir_fd=folder), "wb") as file:
            if mode is not None:
                os.fchmod(file.fileno(), mode & 0o777)
            file.write(data)
        os.replace(draft, name, src_dir_fd=folder, dst_dir_fd=folder)
    finally:
        with suppress(FileNotFoundError):
            os.unlink(draft, dir_fd=folder)


def _require_regular(mode: int, path: str) -> None:
    if not stat.S_ISREG(mode):
        raise ToolFailed(f"{path} is {'a folder, not a file' if stat.S_ISDIR(mode) else 'not a regular file'}.")


def _too_large(path: str) -> ToolFailed:
    return ToolFailed(f"{path} is too large for this tool, whose limit is {FILE_BYTES // 2**20} MiB. Use `shell`.")


def _is_crlf(text: str) -> bool:
    return 0 < text.count("\r\n") == text.count("\n")


def _with_crlf(text: str) -> str:
    return text.replace("\r\n", "\n").replace("\n", "\r\n")
