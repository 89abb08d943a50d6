"""Distinguishes files that `setup` made from agents' work where git cannot: among ignored files and in homes.

Each file that `setup` makes is recorded by a fingerprint of its path, size and time, which any later write changes.
"""

import asyncio
import hashlib
import json
import os
import stat
from collections.abc import AsyncIterator, Collection, Iterable, Iterator
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from pathlib import Path, PurePath

from orchestra.git.errors import GitFailed
from orchestra.host.projects.checkout import SandboxedCheckout, entered
from orchestra.host.projects.file_walk import FileEntry, walk
from orchestra.host.projects.paths import ChannelPaths
from orchestra.host.sandbox.spawn import Sandbox
from orchestra.host.state_files import write_whole

MADE_SUFFIX = ".made"
# Folders of a home that hold tools' downloads, as its hidden entries do, and so are not agents' work.
_TOOLS_FOLDERS = ("go",)


@dataclass(frozen=True)
class SetupRun:
    # No agent or job can write to the checkout meanwhile.
    is_alone: bool
    # The last run was stopped, or its host died. No agent has had a turn there since.
    is_resumed: bool

    def state_before(self, kept_at: Path, present: Collection[str]) -> set[str]:
        """Returns the `present` state, or if the run is resumed, the one that was kept when it first began."""
        if self.is_alone and self.is_resumed:
            with suppress(OSError, ValueError):
                return set(json.loads(kept_at.read_bytes()))
        if self.is_alone:
            write_whole(kept_at, json.dumps(list(present)))
        else:
            kept_at.unlink(missing_ok=True)
        return set(present)


@asynccontextmanager
async def recording_setup(sandbox: Sandbox, places: ChannelPaths, folder: str, run: SetupRun) -> AsyncIterator[None]:
    """Records the files that appear or change during the block as made by `setup`.

    If git cannot list them, they count as agents' work.
    """

    async def fingerprints(*, or_untracked: bool) -> set[str] | None:
        with suppress(GitFailed):
            async with entered(sandbox, places.workspace, folder) as checkout:
                paths = [*await ignored_paths(places, checkout, or_untracked=or_untracked), *home_paths(places)]
            return await asyncio.to_thread(lambda: {fingerprint(entry) for entry in _files(places, paths)} - {""})
        return None

    # An agent's new file stays its own, even if it is ignored from now on.
    if (before := await fingerprints(or_untracked=True)) is not None:
        before = run.state_before(places.records / f"{folder}.fingerprints-before", before)
    yield
    if before is not None and (after := await fingerprints(or_untracked=False)) is not None:
        made = (after - before) | (after & made_by_setup(places))
        write_whole(places.records / f"{folder}{MADE_SUFFIX}", "\n".join(made))


def made_by_setup(places: ChannelPaths) -> set[str]:
    return {line for path in places.records.glob(f"*{MADE_SUFFIX}") for line in path.read_text("utf-8").split()}


def fingerprint(entry: FileEntry) -> str:
    if entry.status is None:
        return ""
    facts = f"{entry.path}\0{entry.status.st_size}\0{entry.status.st_mtime_ns}"
    return hashlib.blake2b(os.fsencode(facts), digest_size=8).hexdigest()


async def ignored_paths(
    places: ChannelPaths, checkout: SandboxedCheckout, *, or_untracked: bool = False
) -> list[PurePath]:
    """Returns the files and whole folders that git ignores, as paths from the data folder."""
    command = ("status", "--porcelain", "-z", "--no-renames", "--ignored=matching", "--untracked-files=all")
    status = await checkout.git(*command, "--ignore-submodules=all", most_bytes=64 * 1024 * 1024)
    root = (places.workspace / checkout.folder).relative_to(places.data)
    kinds = (b"!! ", b"?? ") if or_untracked else (b"!! ",)
    return [root / os.fsdecode(line[3:]) for line in status.out.split(b"\0") if line.startswith(kinds)]


def home_paths(places: ChannelPaths) -> list[PurePath]:
    """Returns what may be work in the homes of `setup` and the shell, as paths from the data folder."""
    return _visible_in(places, places.shell_homes)


def mcp_files(places: ChannelPaths) -> list[PurePath]:
    """Returns the files that may be work in the homes of MCP servers, as paths from the data folder."""
    return made_by_agents(places, _visible_in(places, places.mcp_homes), ())


def made_by_agents(places: ChannelPaths, paths: Iterable[PurePath], by_setup: Collection[str]) -> list[PurePath]:
    return [entry.path for entry in _files(places, paths) if fingerprint(entry) not in by_setup]


def _visible_in(places: ChannelPaths, homes: Iterable[Path]) -> list[PurePath]:
    found = (path for home in homes for path in sorted(home.glob("[!.]*")))
    return [path.relative_to(places.data) for path in found if path.name not in _TOOLS_FOLDERS]


def _files(places: ChannelPaths, paths: Iterable[PurePath]) -> Iterator[FileEntry]:
    entries = (entry for path in paths for entry in walk(places.data, path))
    return (entry for entry in entries if entry.status is None or stat.S_ISREG(entry.status.st_mode))
