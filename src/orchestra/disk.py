"""Makes writes survive a power cut."""

import fcntl
import os
from contextlib import suppress
from pathlib import Path


def flush(*paths: Path) -> None:
    """Flushes these files to the disk. For a folder, that flushes the names in it."""
    for path in paths:
        descriptor = os.open(path, os.O_RDONLY)
        try:
            _flush(descriptor)
        finally:
            os.close(descriptor)


def write_durably(path: Path, text: str) -> None:
    """Replaces a small private file atomically.

    Readers, and a machine that lost power, find the old text or the new.
    """
    draft = path.with_name(f"{path.name}.{os.getpid()}.tmp")
    try:
        draft.touch(mode=0o600)
        draft.write_text(text, encoding="utf-8", errors="replace")
        flush(draft)
        draft.replace(path)
        flush(path.parent)
    finally:
        # Otherwise a process that keeps restarting on a full disk would leave a temporary file each time.
        draft.unlink(missing_ok=True)


def _flush(descriptor: int) -> None:
    # On macOS, `fsync` stops at the drive's own cache. Some file systems, such as network shares, offer nothing better.
    if (full_sync := getattr(fcntl, "F_FULLFSYNC", None)) is not None:
        with suppress(OSError):
            fcntl.fcntl(descriptor, full_sync)
            return
    os.fsync(descriptor)
