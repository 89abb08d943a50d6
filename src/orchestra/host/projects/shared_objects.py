"""Lets the checkouts of a project share one pack of its base's history.

    mirrors/SOURCE.git/shared/BASE/COMMIT/pack/    the pack that new checkouts get
    workspaces/.objects/CHANNEL/NAME/pack/         hard links to it, which the channel's sandboxes can only read

A checkout names its channel's links as git's alternates. They last as long as its workspace, so replacing or deleting
the mirror breaks no checkout. The mirror itself is never shown, because it also holds other channels' branches.
"""

import asyncio
import os
import shutil
from contextlib import suppress
from pathlib import Path

from orchestra.git.run import run_git
from orchestra.host.concurrency import to_the_end
from orchestra.host.projects.checkout import entered, revisions
from orchestra.host.projects.mirror import Fetched, digest
from orchestra.host.projects.paths import ChannelPaths, lock_on
from orchestra.host.projects.proposal import is_ancestor
from orchestra.host.projects.records import amending
from orchestra.host.projects.scratch import scratch_folder
from orchestra.host.sandbox.launch import Bind, borrowed_objects
from orchestra.host.sandbox.spawn import Sandbox

ALTERNATES = "objects/info/alternates"
# Each checkout has its own copy of what is newer than the pack. Past this size, and a tenth of the pack, it is remade.
BEHIND_BYTES = 1024 * 1024


async def lend(places: ChannelPaths, fetched: Fetched, base: str) -> tuple[Bind, str]:
    """Links the base's pack into a channel's objects. Returns their folder, and the newest commit that it holds."""
    root, name = borrowed_objects(places.workspace), digest(f"{fetched.mirror.name} {base}")
    async with lock_on(fetched.mirror):
        shared = await _current_pack(places.data, fetched, base)
        await to_the_end(asyncio.to_thread(_link, shared / "pack", root.source / name / "pack"))
    return Bind(root.source / name, f"{root.target}/{name}"), shared.name


def alternates(objects: Bind) -> bytes:
    """Returns the file that leads a checkout's git to borrowed objects.

    The first path serves a checkout that an agent has moved or copied. The second also works outside the sandbox.
    """
    return f"{objects.target}\n../../../..{objects.target}\n".encode()


async def stop_borrowing(sandbox: Sandbox, places: ChannelPaths, project: str) -> None:
    """Gives a checkout its own copy of the objects that it borrows."""
    async with entered(sandbox, places.workspace, project, writable=True) as checkout:
        await checkout.git("repack", "-a", "-d", "--keep-unreachable", "--quiet")
        checkout.require(await checkout.program("rm", "-f", "--", f"{checkout.path}/.git/{ALTERNATES}"), "rm")
    with amending(places, project) as record:
        record.borrows = False


async def _current_pack(data: Path, fetched: Fetched, base: str) -> Path:
    """Returns the folder of the base's pack, which is named after its commit. The caller holds the mirror's lock."""
    home = fetched.mirror / "shared" / digest(base)
    if (old := next(home.glob("*"), None)) and await _still_serves(old, fetched):
        return old
    async with scratch_folder(data) as scratch:
        (packs := scratch / "new" / fetched.base / "pack").mkdir(parents=True)
        command = ("pack-objects", "--revs", "--quiet", "--delta-base-offset", str(packs / "pack"))
        await run_git(*command, repository=fetched.mirror, feed=revisions([fetched.base], []))
        home.parent.mkdir(exist_ok=True)
        with suppress(FileNotFoundError):
            home.rename(scratch / "old")
        (scratch / "new").rename(home)
    return home / fetched.base


async def _still_serves(shared: Path, fetched: Fetched) -> bool:
    # After a forced push, the pack holds what someone meant to remove.
    if not await is_ancestor(fetched.mirror, shared.name, fetched.base):
        return False
    command = ("rev-list", "--objects", "--disk-usage", fetched.base, f"^{shared.name}", "--")
    behind = int((await run_git(*command, repository=fetched.mirror)).text)
    size = _size_of(shared)
    return size > 0 and behind <= max(BEHIND_BYTES, size // 10)


def _size_of(shared: Path) -> int:
    return sum(pack.stat().st_size for pack in shared.glob("pack/*.pack"))


def _link(source: Path, target: Path) -> None:
    target.mkdir(mode=0o700, parents=True, exist_ok=True)
    # Git uses a pack once it has an index, so that comes last.
    for file in sorted(source.iterdir(), key=lambda file: file.suffix == ".idx"):
        try:
            os.link(file, target / file.name)
        except FileExistsError:
            continue
        except OSError:
            # The file system has no hard links, or allows no more to this file.
            Path(shutil.copyfile(file, target / "copying")).replace(target / file.name)
