"""Stores one stream of a job's output on disk, with secrets masked."""

import codecs
import logging
import re
from collections import deque
from contextlib import suppress
from pathlib import Path

from orchestra.core import limits
from orchestra.core.erasure.occurrences import Occurrences
from orchestra.core.secrets.secret_masking import SecretMasker
from orchestra.protocol.jobs import Output, Stream, Tail

log = logging.getLogger(__name__)

PART_BYTES = 1024 * 1024
PARTS = 8

_WITHIN_A_CHARACTER = bytes(range(0x80, 0xC0))

_COLOUR = re.compile(r"\x1b\[[0-9;?]{0,40}[A-Za-z]")
_HALF_A_COLOUR = re.compile(r"\x1b(\[[0-9;?]{0,40})?\Z")


class Spool:
    """Writes one stream of a job's output to disk.

    It keeps the tail in memory too, so a result survives a disk error.
    """

    def __init__(self, folder: Path, stream: Stream) -> None:
        self._folder = folder
        self._stream = stream
        self._parts: deque[Path] = deque()
        self._room = self._size = 0
        self._tail = b""
        # Why part of the output could not be written. Empty if all of it was.
        self.fault = ""

    @property
    def tail(self) -> Tail:
        return Tail(text=self._tail.lstrip(_WITHIN_A_CHARACTER).decode(), size=self._size)

    def append(self, text: str) -> None:
        data = text.encode()
        try:
            self._store(data)
        except OSError as error:
            if not self.fault:
                log.warning("Cannot write to %s: %s. The job goes on.", self._folder, error)
            self.fault, self._room = error.strerror or str(error), 0
        self._size += len(data)
        self._tail = (self._tail + data)[-limits.JOB_TAIL_BYTES :]

    def overwrite_tail(self, texts: Occurrences) -> None:
        [self._tail] = texts.overwritten([self._tail])

    def _store(self, data: bytes) -> None:
        if not data:
            return
        is_new = len(data) > self._room
        part = self._folder / f"{self._stream}.{self._size}" if is_new else self._parts[-1]
        try:
            with part.open("ab") as file:
                file.write(data)
        except OSError:
            # Remove the new file, or failed writes would pile up empty ones.
            if is_new:
                part.unlink(missing_ok=True)
            raise
        if is_new:
            self._parts.append(part)
            self._room = PART_BYTES
        self._room -= len(data)
        while len(self._parts) > PARTS:
            self._parts.popleft().unlink(missing_ok=True)


def read(folder: Path, stream: Stream, offset: int | None, most: int = limits.JOB_READ_BYTES) -> Output:
    """Reads whole characters from the first stored byte at or after `offset`, up to any gap. None reads the end."""
    parts = _parts(folder, stream)
    size = parts[-1][1] if parts else 0
    start, data = min(size, max(0, size - most) if offset is None else offset), b""
    for first, end, path in parts:
        if not data and end > start:
            start = max(start, first)
        if first <= (at := start + len(data)) < end and len(data) < most:
            with path.open("rb") as file:
                file.seek(at - first)
                data += file.read(most - len(data))
    whole, decoder = data.lstrip(_WITHIN_A_CHARACTER), codecs.getincrementaldecoder("utf-8")("replace")
    # An incomplete last character is left for the next read only if this read stopped at its size limit.
    text = decoder.decode(whole, final=len(data) < most)
    start += len(data) - len(whole)
    return Output(text=text, start=start, next=start + len(whole) - len(decoder.getstate()[0]), size=size)


def overwrite(folder: Path, stream: Stream, texts: Occurrences) -> None:
    """Masks these texts in a stream's files. It writes in place and changes no size, so a job may append meanwhile."""
    paths = [path for _, _, path in _parts(folder, stream)]
    old = [path.read_bytes() for path in paths]
    for path, before, after in zip(paths, old, texts.overwritten(old), strict=True):
        if after != before:
            with path.open("r+b") as file:
                file.write(after)


def _parts(folder: Path, stream: Stream) -> list[tuple[int, int, Path]]:
    parts = []
    for path in folder.glob(f"{stream}.*"):
        with suppress(ValueError):
            first = int(path.suffix[1:])
            parts.append((first, first + path.stat().st_size, path))
    return sorted(parts)


class StreamMasker:
    """Decodes a stream, strips its colour codes and masks its secrets.

    It holds back whatever the next chunk could complete: a character, a colour code or a secret.
    """

    def __init__(self, masker: SecretMasker) -> None:
        self._masker = masker
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")
        self._held = ""

    @property
    def held(self) -> str:
        """The text that is held back, masked as it would be if the stream ended here."""
        return self._masker.mask_truncated_end(_HALF_A_COLOUR.sub("", self._held))

    def feed(self, chunk: bytes) -> str:
        # Strip colours first, because a colour code in the middle of a secret would hide it from the masker.
        plain = _COLOUR.sub("", self._held + self._decoder.decode(chunk).replace("\0", "\ufffd"))
        text = self._masker.whole(plain)
        half = _HALF_A_COLOUR.search(text[-50:])
        safe = self._masker.mask_streaming(text.removesuffix(half[0] if half else ""))
        self._held = text[len(safe) :]
        return safe

    def finish(self) -> str:
        return self.held + self._decoder.decode(b"", final=True)
