"""Makes a temporary workspace that holds one commit, and nothing that an agent has written anywhere else."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass
from pathlib import Path

from orchestra.core.projects.remotes import branch_of
from orchestra.git.run import run_git
from orchestra.host.concurrency import to_the_end
from orchestra.host.projects import mirror, shared_objects
from orchestra.host.projects.checkout import entered
from orchestra.host.projects.pack_transfer import origin
from orchestra.host.projects.paths import ChannelPaths
from orchestra.host.projects.records import CheckoutRecord, write_record
from orchestra.host.projects.scratch import checks_folder, erase
from orchestra.host.sandbox.spawn import Sandbox
from orchestra.protocol.remotes import ProjectOrder


@dataclass(frozen=True)
class CleanPaths(ChannelPaths):
    """A workspace and a home that a sandbox shows in place of the channel's, at the same paths."""

    @property
    def workspace(self) -> Path:
        return checks_folder(self.data, self.channel) / self.channel

    @property
    def setup_home(self) -> Path:
        return checks_folder(self.data, self.channel) / ".home"

    @property
    def records(self) -> Path:
        return checks_folder(self.data, self.channel) / ".records"


@asynccontextmanager
async def clean_places(places: ChannelPaths) -> AsyncIterator[CleanPaths]:
    """Yields the paths of an empty workspace, and deletes it afterwards. A channel can have one at a time."""
    root = checks_folder(places.data, places.channel)
    # This fails if an earlier run could not be deleted, whose files must not be taken for the commit's.
    root.mkdir(mode=0o700, parents=True)
    try:
        yield CleanPaths(places.data, places.channel)
    finally:
        await to_the_end(asyncio.to_thread(erase, root))


async def check_out(
    sandbox: Sandbox, clean: CleanPaths, project: ProjectOrder, fetched: mirror.Fetched, source: Path, commit: str
) -> None:
    """Checks a commit out into a new repository, from the verified objects in `source`.

    Like an agent's checkout, it is on the channel's branch and has the history and `origin/BASE`.
    """
    base, tree = project.remote.base or "", clean.workspace / project.name
    tree.mkdir(mode=0o700, parents=True)
    repository, branch = tree / ".git", branch_of(clean.channel)
    options = ("--quiet", "--template=", mirror.object_format(commit), f"--initial-branch={branch}")
    await run_git(f"--work-tree={tree}", "init", *options, repository=repository)
    objects, alternates = None, repository / shared_objects.ALTERNATES
    if sandbox.state == "on":
        objects, newest = await shared_objects.lend(clean, fetched, base)
        alternates.write_bytes(bytes(objects.source) + b"\n")
        await run_git("update-ref", origin(base), newest, repository=repository)
    fetch = ("fetch", "--quiet", "--no-write-fetch-head", "--no-auto-gc", "--update-head-ok", str(source))
    await run_git(*fetch, f"+{fetched.base}:{origin(base)}", f"+{commit}:refs/heads/{branch}", repository=repository)
    if objects:
        alternates.write_bytes(shared_objects.alternates(objects))
    await move_to(sandbox, clean, project.name, commit)
    # No agent works here, so the files of its `setup` need no fingerprints and it never counts as ended.
    write_record(clean, project.name, CheckoutRecord(clone="", setup="begun"))


async def move_to(sandbox: Sandbox, clean: ChannelPaths, folder: str, commit: str) -> None:
    async with entered(sandbox, clean.workspace, folder, writable=True) as checkout:
        await checkout.git("reset", "--quiet", "--hard", commit)


async def snapshot(sandbox: Sandbox, clean: ChannelPaths, folder: str) -> str:
    """Returns a commit that has the tracked files as they are now. No branch moves."""
    async with entered(sandbox, clean.workspace, folder, writable=True) as checkout:
        return (await checkout.git("stash", "create")).text or (await checkout.git("rev-parse", "HEAD")).text


async def put_back(sandbox: Sandbox, clean: ChannelPaths, folder: str, commit: str) -> list[str]:
    """Restores the tracked files that differ from a snapshot, and returns their paths."""
    async with entered(sandbox, clean.workspace, folder, writable=True) as checkout:
        options = ("-z", "--name-only", "--no-renames", "--no-ext-diff", "--ignore-submodules", "--diff-filter=a")
        if paths := (await checkout.git("diff", *options, commit, "--")).out:
            from_input = ("--pathspec-from-file=-", "--pathspec-file-nul")
            await checkout.git("restore", f"--source={commit}", *from_input, feed=paths)
    return paths.decode(errors="replace").split("\0")[:-1]
