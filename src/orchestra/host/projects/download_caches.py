"""Gives a new workspace a copy of what package managers downloaded when the same projects were set up before.

Only a `setup` that ran on the base, in a workspace where no agent had worked, is a source. So nothing that an agent
wrote reaches another workspace. Each workspace gets its own copy, since package managers write to their caches.
"""

import asyncio
import hashlib
import json
import logging
import os
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from subprocess import DEVNULL

from orchestra.host.projects.paths import ChannelPaths, lock_on
from orchestra.host.projects.scratch import scratch_folder
from orchestra.host.state_files import write_whole
from orchestra.protocol.remotes import ProjectOrder

log = logging.getLogger(__name__)

ROOT = "download-caches"
# After this long a cache is made anew, so that it follows the projects' dependencies.
KEEP_S = 7 * 24 * 3600.0
# The folders of a home in which package managers keep downloads, and no settings or credentials.
FOLDERS = (
    ".bun/install/cache",
    ".cache/composer",
    ".cache/ms-playwright",
    ".cache/pip",
    ".cache/pnpm",
    ".cache/pypoetry/artifacts",
    ".cache/pypoetry/cache",
    ".cache/uv",
    ".cache/yarn",
    ".cargo/registry/cache",
    ".cargo/registry/index",
    ".gradle/caches/modules-2",
    ".local/share/pnpm/store",
    ".m2/repository",
    ".npm/_cacache",
    ".yarn/berry/cache",
    "go/pkg/mod/cache/download",
)
_UNTOUCHED = "untouched"


def note_if_new(places: ChannelPaths) -> None:
    """Records that no agent has worked in a workspace, if it is about to be made."""
    if not (places.workspace.exists() or places.setup_home.exists()):
        write_whole(places.records / _UNTOUCHED, "")


def begin_work(places: ChannelPaths) -> bool:
    """Records that an agent that can write is about to work in a workspace. Returns whether it is the first."""
    try:
        (places.records / _UNTOUCHED).unlink()
    except FileNotFoundError:
        return False
    return True


def cache_of(data: Path, projects: Sequence[ProjectOrder]) -> Path:
    """Returns the cache's folder. A channel's projects share one home, so it belongs to all of them together."""
    facts = [
        [each.name, each.remote.source, each.remote.base, each.setup, each.env, each.mounts, each.network]
        for each in projects
    ]
    return data / ROOT / hashlib.sha256(json.dumps(facts, sort_keys=True).encode()).hexdigest()[:32]


async def fill_home(places: ChannelPaths, cache: Path) -> None:
    """Makes the home of a workspace's `setup` from a cache, if there is one."""
    async with lock_on(cache):
        if await asyncio.to_thread(cache.exists):
            await _copy(places.data, cache, places.setup_home)


async def keep(places: ChannelPaths, cache: Path) -> None:
    """Makes a cache from the home of a workspace in which no program is running, unless it exists."""
    async with lock_on(cache):
        if not await asyncio.to_thread(cache.exists):
            await _copy(places.data, places.setup_home, cache)


async def sweep(data: Path) -> None:
    """Deletes the caches that have expired."""
    for cache in list((data / ROOT).glob("*")):
        with suppress(OSError):
            if time.time() - cache.stat().st_mtime > KEEP_S:
                async with scratch_folder(data) as bin_, lock_on(cache):
                    cache.rename(bin_ / "expired")


def _folders_in(home: Path) -> list[str]:
    """Returns a home's download folders. One that is reached through a link may be anywhere, and is left out."""
    paths = {name: home.resolve() / name for name in FOLDERS}
    return [name for name, path in paths.items() if os.path.realpath(path) == str(path) and path.is_dir()]


async def _copy(data: Path, source: Path, target: Path) -> None:
    """Copies the download folders, all or none. A failure is only logged, since `setup` can download them again."""
    if not (names := _folders_in(source)):
        return
    try:
        async with scratch_folder(data) as scratch:
            (draft := scratch / "copy").mkdir(mode=0o700)
            # `cp` follows no link with `-a`, and shares blocks where the file system can.
            command = ("cp", "-a", "--reflink=auto", "--parents", "--", *names, str(draft))
            env = {"PATH": os.environ.get("PATH", os.defpath)}
            process = await asyncio.create_subprocess_exec(*command, cwd=source, env=env, stdin=DEVNULL, stderr=DEVNULL)
            try:
                code = await process.wait()
            finally:
                with suppress(ProcessLookupError):
                    process.kill()
                await process.wait()
            if code:
                raise OSError(f"cp exited with code {code}")
            target.parent.mkdir(mode=0o700, exist_ok=True)
            draft.rename(target)
    except OSError as error:
        log.warning("Could not copy a download cache: %s", error)
