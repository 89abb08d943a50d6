"""Lists the work that deleting a workspace would lose. Whatever cannot be checked counts as unsaved."""

import asyncio
import re
from collections.abc import AsyncIterator, Collection, Sequence
from pathlib import Path, PurePath

from orchestra.core.names import names_a_thread
from orchestra.core.text.sizes import listed, one_line
from orchestra.git.errors import GitFailed
from orchestra.host.attachments import holds_only_copies
from orchestra.host.projects import setup_files
from orchestra.host.projects.checkout import SandboxedCheckout, entered, revisions
from orchestra.host.projects.ignored_files import home_paths, ignored_paths, made_by_agents, made_by_setup, mcp_files
from orchestra.host.projects.paths import ChannelPaths
from orchestra.host.projects.records import folders_of, read_record
from orchestra.host.sandbox.launch import CannotStart
from orchestra.host.sandbox.spawn import Sandbox
from orchestra.protocol.projects import ReleaseWorkspace

LOOKING_S = 5 * 60.0
LINES = 50


async def leftovers(sandbox: Sandbox, places: ChannelPaths, order: ReleaseWorkspace) -> list[str]:
    """Returns one line for each kind of work that deleting the workspace would lose."""
    folders, left = folders_of(places), []
    known = {checkout.project: checkout for checkout in order.checkouts}
    try:
        async with asyncio.timeout(LOOKING_S):
            by_setup = await asyncio.to_thread(made_by_setup, places)
            for folder in folders:
                project = folder.partition("@")[0]
                told, record = known.get(project), read_record(places, project)
                safe = [told.published if told else None, *(record.on_remote if record else [])]
                if folder == project and told and record and record.published and record.is_moved(told.source):
                    left.append(f"{folder}/ has commits that were published only to the project's earlier address")
                try:
                    async with entered(sandbox, places.workspace, folder) as checkout:
                        await setup_files.update_excludes(places, project)
                        left += [line async for line in _in_files(places, checkout)]
                        ignored = await ignored_paths(places, checkout)
                        if made := await asyncio.to_thread(made_by_agents, places, ignored, by_setup):
                            left.append(f"{folder}/ has files that git ignores: {listed(_names(made, 3))}")
                        if folder == project or not await _is_worktree_of(checkout, project):
                            left += [line async for line in _in_history(checkout, safe, folders)]
                except (GitFailed, CannotStart) as failure:
                    left.append(f"{folder}/ could not be examined: {failure}")
            left += await asyncio.to_thread(_outside, places.workspace, folders)
            if made := await asyncio.to_thread(made_by_agents, places, home_paths(places), by_setup):
                left.append(f"in the shell's home: {listed(_names(made, 2))}")
            # A thread's workspace may be freed without anyone asking for it.
            if names_a_thread(places.channel) and (made := await asyncio.to_thread(mcp_files, places)):
                left.append(f"in MCP servers' homes: {listed(_names(made, 3))}")
    except TimeoutError:
        left.append("examining the workspace took too long")
    except OSError as error:
        left.append(f"the workspace could not be examined: {error.strerror}")
    return [one_line(line, 500) for line in left[:LINES]]


async def _in_files(places: ChannelPaths, checkout: SandboxedCheckout) -> AsyncIterator[str]:
    if changed := await setup_files.changed_files(places, checkout, untracked="normal"):
        yield f"{checkout.folder}/ has uncommitted work: {listed(changed)}"
    if (
        "could not open directory"
        in (await checkout.git("ls-files", "--others", "--exclude-standard", "--directory", "--no-empty-directory")).err
    ):
        yield f"{checkout.folder}/ has a folder that cannot be read"
    index = (await checkout.git("ls-files", "-z", "-v", "--stage", most_bytes=256 * 1024 * 1024)).out
    if hidden := _matches(rb"(?:^|\0)[a-zS] [^\t]*\t([^\0]*)", index):
        yield f"{checkout.folder}/ has files whose changes git was told to overlook: {listed(hidden)}"
    # Submodules keep their commits and changes in their own repositories, which the checks above do not see.
    if modules := _matches(rb"(?:^|\0). 160000 [^\t]*\t([^\0]*)", index):
        paths = (f"{checkout.path}/{module}" for module in modules)
        inside = await checkout.program("find", *paths, "-mindepth", "1", "-print", "-quit")
        if inside.out or inside.code != 0:
            yield f"{checkout.folder}/ has submodules that are checked out, and may hold work"


async def _in_history(
    checkout: SandboxedCheckout, safe: Sequence[str | None], folders: Collection[str]
) -> AsyncIterator[str]:
    walk = ("log", "--ignore-missing", "--exclude=refs/stash", "--all", "--source", "--format=%S", "--stdin")
    if sources := (await checkout.git(*walk, feed=revisions([], safe))).text.split():
        count = "1 commit that is" if len(sources) == 1 else f"{len(sources):,} commits that are"
        names = [name.removeprefix("refs/heads/") for name in dict.fromkeys(sources)]
        yield f"{checkout.folder}/ has {count} not published, on {listed(names)}"
    if await checkout.commits("refs/stash") != [None]:
        yield f"{checkout.folder}/ has a stash"
    root = checkout.path.removesuffix(checkout.folder)
    for block in (await checkout.git("worktree", "list", "--porcelain")).text.split("\n\n"):
        name = block.partition("\n")[0].removeprefix("worktree ").removeprefix(root)
        if name not in folders and "\nprunable" not in block:
            yield f"{checkout.folder}/ has another worktree, {name}, which may hold work"


async def _is_worktree_of(checkout: SandboxedCheckout, project: str) -> bool:
    shared = (await checkout.git("rev-parse", "--path-format=absolute", "--git-common-dir")).text
    return shared == f"{checkout.path.removesuffix(checkout.folder)}{project}/.git"


def _outside(workspace: Path, folders: Collection[str]) -> list[str]:
    """Describes the workspace's files outside its checkouts. Empty folders, such as old mount points, do not count."""
    if not workspace.exists():
        return []
    others = (path for path in workspace.iterdir() if path.name not in folders and not holds_only_copies(path))
    strangers = sorted(path.name for path in others if _holds_a_file(path))
    return [f"{'outside the checkouts' if folders else 'in the workspace'}: {listed(strangers)}"] if strangers else []


def _holds_a_file(path: Path) -> bool:
    ahead = [path]
    while ahead:
        if (path := ahead.pop()).is_symlink() or not path.is_dir():
            return True
        ahead += path.iterdir()
    return False


def _names(paths: Sequence[PurePath], skipped_parts: int) -> list[str]:
    return ["/".join(path.parts[skipped_parts:]) for path in paths]


def _matches(pattern: bytes, output: bytes) -> list[str]:
    return [found.decode(errors="replace") for found in re.findall(pattern, output)]
