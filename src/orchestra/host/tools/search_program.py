"""The program behind `search_files`. It runs in the sandbox, with only the standard library and `regex`.

It reads one JSON request from stdin, and writes a line of JSON for each match and for each path that it could not
search in full. Each line is flushed, because the host may end the program at any moment.
"""

import codecs
import io
import json
import os
import resource
import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO
from unicodedata import normalize

# A short pattern can consume gigabytes of memory, as well as hours.
MEMORY_BYTES = 1024**3
CHUNK_BYTES = 1024**2
BINARY_BYTES = 16 * 1024**2
# How much of a long line is sent on each side of the match. The host masks secrets in it before it cuts further.
MARGIN_CHARS = 2_000


class FileSearch:
    def __init__(self, request: dict[str, Any], find: Callable[[str], Any]) -> None:
        self._find = find
        self._bulky: list[str] = request["bulky"]
        self._marks = {bytes.fromhex(mark): name for mark, name in request["marks"].items()}
        self._named: str | None = request["encoding"]
        self._room: int = request["matches"]

    def run(self, start: Path) -> None:
        for path in self._files(start):
            try:
                with path.open("rb") as file:
                    self._search(path, file)
            except OSError:
                _report("unreadable", path)
            except MemoryError:
                _report("large", path)
            if not self._room:
                return

    def _files(self, start: Path) -> Iterator[Path]:
        ahead = [start]
        while ahead:
            path = ahead.pop()
            try:
                if path.is_symlink():
                    _report("link", path)
                elif path.is_file():
                    yield path
                elif path.is_dir() and path.name in self._bulky:
                    _report("bulky", path)
                elif path.is_dir():
                    ahead += sorted(path.iterdir(), reverse=True)
            except OSError:
                _report("unreadable", path)

    def _search(self, path: Path, file: BinaryIO) -> None:
        head = file.read(4)
        mark = next((mark for mark in self._marks if head.startswith(mark)), b"")
        candidates = [self._marks[mark]] if mark else ["utf-8", *filter(None, [self._named])]
        encoding = next((name for name in candidates if _is_text(file, name)), None)
        file.seek(len(mark))
        if encoding is None and not mark:
            if any(b"\0" in chunk for chunk in _chunks(file)):
                self._search_binary(path, file)
                return
            file.seek(0)
        if encoding is None:
            _report("undecodable", path)
        with io.TextIOWrapper(file, encoding or candidates[0], "replace", newline="\n") as lines:
            for number, line in enumerate(lines, 1):
                self._search_line(path, number, line.rstrip("\r\n"))
                if not self._room:
                    return

    def _search_line(self, path: Path, number: int, line: str) -> None:
        """Reports the matches in a line.

        A lone carriage return ends a line for the pattern, but does not advance the line number, to agree with
        `read_file`.
        """
        for piece in line.split("\r"):
            if self._room and (match := self._match(piece)):
                start = max(0, match.start() - MARGIN_CHARS)
                text = piece[start : match.start() + MARGIN_CHARS]
                _report("match", path, line=number, text=text, column=match.start() - start)
                self._room -= 1

    def _search_binary(self, path: Path, file: BinaryIO) -> None:
        if os.fstat(file.fileno()).st_size > BINARY_BYTES:
            _report("large", path)
            return
        file.seek(0)
        # Without its NULs, UTF-16 that has no byte-order mark still shows its ASCII.
        if any(map(self._find, file.read().replace(b"\0", b"").decode(errors="replace").splitlines())):
            _report("binary", path)

    def _match(self, line: str) -> Any:
        """Searches a line in NFC form, because an accent may be a separate character, as macOS writes it."""
        return self._find(line if line.isascii() else normalize("NFC", line))


def _chunks(file: BinaryIO) -> Iterator[bytes]:
    file.seek(0)
    return iter(partial(file.read, CHUNK_BYTES), b"")


def _is_text(file: BinaryIO, encoding: str) -> bool:
    try:
        return not any("\0" in text for text in codecs.iterdecode(_chunks(file), encoding))
    except UnicodeError:
        return False


def _report(kind: str, path: Path, **more: object) -> None:
    print(json.dumps({"kind": kind, "path": str(path), **more}), flush=True)


def main() -> None:
    request = json.load(sys.stdin)
    with suppress(ValueError, OSError):
        resource.setrlimit(resource.RLIMIT_AS, (MEMORY_BYTES, MEMORY_BYTES))
    sys.path.append(request["libraries"])
    import regex  # type: ignore[import-untyped]

    try:
        pattern = regex.compile(normalize("NFC", request["pattern"]), regex.IGNORECASE | regex.FULLCASE)
    except (regex.error, ValueError, OverflowError, RecursionError, MemoryError) as error:
        sys.exit(f"the pattern is not a valid regular expression: {getattr(error, 'msg', 'it is too complex')}")
    os.chdir(request["workspace"])
    FileSearch(request, pattern.search).run(Path(request["path"]))


if __name__ == "__main__":
    main()
