"""Manages each generation's folder. They are for diagnosis only, so a failure to write one is never raised."""

import json
import logging
import os
import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path

from orchestra.protocol.turns import StartGeneration

log = logging.getLogger(__name__)

ROOT = "runners"
CURRENT = "current"
INBOX = "inbox.jsonl"
KEEP_S = 7 * 24 * 3600.0
KEEP_PER_AGENT = 20
# The size at which an inbox file loses its older half. In a channel that is never idle, a generation lives for months.
INBOX_BYTES = 8 * 1024 * 1024


class GenerationFolder:
    def __init__(self, root: Path, order: StartGeneration) -> None:
        self.path = root / order.channel / order.agent / str(order.number)
        self._link = self.path.with_name(CURRENT)
        self._warned = False

    def __enter__(self) -> None:
        with self._best_effort():
            # The folder is private, because the inbox holds backstage text.
            self.path.mkdir(mode=0o700, parents=True, exist_ok=True)
            self._link.unlink(missing_ok=True)
            self._link.symlink_to(self.path.name, target_is_directory=True)
            # Prune now, because a runner that keeps dying would leave thousands of folders between two sweeps.
            for surplus in _newest_first(self.path.parent)[KEEP_PER_AGENT:]:
                if surplus != self.path:
                    shutil.rmtree(surplus, ignore_errors=True)

    def __exit__(self, *_: object) -> None:
        with self._best_effort():
            self._link.unlink(missing_ok=True)

    def record(self, turn: int, attempt: int, prompt: str) -> None:
        line = {"at": datetime.now(UTC).isoformat(), "turn": turn, "attempt": attempt, "input": prompt}
        with self._best_effort(), (self.path / INBOX).open("a+b") as inbox:
            if inbox.tell() > INBOX_BYTES:
                inbox.seek(-INBOX_BYTES // 2, os.SEEK_END)
                newer = inbox.read().partition(b"\n")[2]
                inbox.truncate(0)
                inbox.write(newer)
            inbox.write(json.dumps(line, ensure_ascii=False).encode(errors="replace") + b"\n")

    @contextmanager
    def _best_effort(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            if not self._warned:
                log.warning("Cannot write %s: %s. Turns go on without it.", self.path, error)
            self._warned = True


def remove_stale_links(root: Path) -> None:
    """Deletes the `current` links that a killed host left. Call it at boot, when no generation is running."""
    for agent in _agent_folders(root):
        with suppress(OSError):
            (agent / CURRENT).unlink()


def sweep(root: Path) -> None:
    """Removes dead generations' folders that are old, or beyond an agent's newest few, and then those left empty."""
    for agent in _agent_folders(root):
        with suppress(OSError):
            for rank, folder in enumerate(_newest_first(agent)):
                written = max(path.lstat().st_mtime for path in [folder, *folder.glob("*")])
                expired = rank >= KEEP_PER_AGENT or time.time() - written > KEEP_S
                if expired and folder.resolve() != (agent / CURRENT).resolve():
                    shutil.rmtree(folder, ignore_errors=True)
            # Every thread leaves these, and each sweep would read them all. One that is in use is not empty, or is new.
            if time.time() - agent.stat().st_mtime > KEEP_S:
                agent.rmdir()
                agent.parent.rmdir()


def _newest_first(agent: Path) -> list[Path]:
    folders = [path for path in agent.iterdir() if path.name.isdecimal() and not path.is_symlink()]
    return sorted(folders, key=lambda path: -int(path.name))


def _agent_folders(root: Path) -> list[Path]:
    try:
        return list(root.glob("*/*/"))
    except OSError:
        return []
