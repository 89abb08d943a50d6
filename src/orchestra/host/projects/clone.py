"""Creates and updates a channel's clone and agents' worktrees.

Each appears by one rename, so none is left half made.
"""

import os
import uuid

from orchestra.core.projects.remotes import branch_of, own_branch, own_folder
from orchestra.git import missing_content
from orchestra.git.run import run_git
from orchestra.host.projects import mirror, setup_files, shared_objects
from orchestra.host.projects.checkout import entered
from orchestra.host.projects.pack_transfer import carry_in, origin
from orchestra.host.projects.paths import ChannelPaths
from orchestra.host.projects.records import CheckoutRecord, amending, read_record, write_record
from orchestra.host.projects.scratch import scratch_folder
from orchestra.host.sandbox.spawn import Sandbox
from orchestra.protocol.remotes import ProjectOrder

# The checkout's `origin` URL. Git quotes it in the error that an agent gets from `git fetch` or `git push`.
NO_REMOTE = "/unreachable/use-the-project_fetch-and-publish-tools"
_NO_LOGS = ("-c", "core.logAllRefUpdates=false")


def is_cloned(places: ChannelPaths, project: str) -> bool:
    return places.holds_checkout(project) and read_record(places, project) is not None


async def clone(sandbox: Sandbox, places: ChannelPaths, project: ProjectOrder) -> str | None:
    """Clones a project into the channel's workspace. Returns the new name of anything that had to be moved aside."""
    name, base, branch = project.name, project.remote.base or "", branch_of(places.channel)
    fetched = await mirror.fetch(places.data, project.remote, branch)
    old = read_record(places, name)
    published = project.published or (old.published if old and not old.is_moved(project.remote.source) else None)
    ours = fetched.branch if published else None
    async with scratch_folder(places.data) as staging:
        # No agent can reach the staging folder, and it has no files until the reset, so git may run here unsandboxed.
        options = ("--quiet", "--template=", mirror.object_format(fetched.base), f"--initial-branch={branch}")
        (repository := staging / name / ".git").parent.mkdir()
        await run_git(f"--work-tree={staging / name}", "init", *options, repository=repository)
        # Without a sandbox, nothing would keep an agent from changing a shared pack.
        borrowed, alternates = [], repository / shared_objects.ALTERNATES
        if sandbox.state == "on":
            objects, newest = await shared_objects.lend(places, fetched, base)
            borrowed.append(objects)
            alternates.write_bytes(bytes(objects.source) + b"\n")
            await run_git(*_NO_LOGS, "update-ref", origin(base), newest, repository=repository)
        refspecs = [f"{fetched.base}:{origin(base)}", *([f"{ours}:{origin(branch)}"] if ours else [])]
        command = ("fetch", "--quiet", "--no-write-fetch-head", "--no-auto-gc", str(fetched.mirror), *refspecs)
        await run_git(*_NO_LOGS, *command, repository=repository)
        await run_git("remote", "add", "origin", NO_REMOTE, repository=repository)
        if borrowed:
            alternates.write_bytes(shared_objects.alternates(*borrowed))
        async with entered(sandbox, staging, name, writable=True, binds=borrowed) as checkout:
            await checkout.git("reset", "--quiet", "--hard", ours or fetched.base)
        for folder in ("hooks", "info"):
            (repository / folder).mkdir(exist_ok=True)
        record = CheckoutRecord(clone=uuid.uuid4().hex, source=project.remote.source, base=base, published=published)
        record.borrows, record.base_tip = bool(borrowed), fetched.base
        record.saw(fetched.base, ours)
        record.missing = str(await missing_content.in_commits(fetched.mirror, *fetched.tips))
        places.workspace.mkdir(mode=0o700, exist_ok=True)
        aside = _move_aside(places, name)
        write_record(places, name, record)
        (staging / name).rename(places.workspace / name)
    return aside


async def refresh(sandbox: Sandbox, places: ChannelPaths, project: ProjectOrder) -> mirror.Fetched:
    """Fetches the remote, and updates the checkout's origin/ branches and its record. No file changes."""
    base, branch = project.remote.base or "", branch_of(places.channel)
    fetched = await mirror.fetch(places.data, project.remote, branch)
    # A merge may follow, and git overwrites an ignored file without asking.
    await setup_files.update_excludes(places, project.name)
    async with entered(sandbox, places.workspace, project.name, writable=True) as checkout:
        await carry_in(places.data, fetched, checkout, base, branch)
    missing = str(await missing_content.in_commits(fetched.mirror, *fetched.tips))
    with amending(places, project.name) as record:
        record.missing = missing
        if record.is_moved(project.remote.source):
            record.published, record.remote_tips, record.fetched_refs, record.merged = None, [], {}, {}
        record.source, record.base, record.base_tip = project.remote.source, base, fetched.base
        record.saw(*fetched.tips)
    return fetched


def missing_in(places: ChannelPaths, project: str) -> str:
    """Names the submodules and LFS files that the base or the remote's branch had at the last fetch, if any."""
    return (record.missing or "") if (record := read_record(places, project)) else ""


async def catch_up(sandbox: Sandbox, places: ChannelPaths, project: str, commit: str) -> bool:
    """Moves the channel's branch forward to a fetched commit, if it has no work that the commit lacks."""
    await setup_files.update_excludes(places, project)
    async with entered(sandbox, places.workspace, project, writable=True) as checkout:
        current = (await checkout.git("symbolic-ref", "--quiet", "HEAD", check=False)).text
        if current != f"refs/heads/{branch_of(places.channel)}" or await checkout.commits("HEAD") == [commit]:
            return False
        if await setup_files.changed_files(places, checkout, untracked="no"):
            return False
        await checkout.git("merge", "--quiet", "--ff-only", "--no-verify-signatures", commit, check=False)
        return await checkout.commits("HEAD") == [commit]


async def ensure_worktree(sandbox: Sandbox, places: ChannelPaths, project: str, agent: str) -> str | None:
    """Creates an agent's worktree if it has none. Returns the new name of anything that had to be moved aside."""
    folder, branch = own_folder(project, agent), own_branch(agent)
    clone_id = (read_record(places, project) or CheckoutRecord(clone="")).clone
    if places.holds_checkout(folder) and (record := read_record(places, folder)) and record.clone == clone_id:
        return None
    aside = _move_aside(places, folder)
    write_record(places, folder, CheckoutRecord(clone=clone_id))
    async with entered(sandbox, places.workspace, project, writable=True) as checkout:
        root = checkout.path.removesuffix(project)
        draft = f"{root}.{folder}.new"
        # Clean up whatever an interrupted attempt has left.
        await checkout.git("worktree", "unlock", draft, check=False)
        await checkout.program("rm", "-rf", "--", draft)
        await checkout.git("worktree", "prune")
        [kept] = await checkout.commits(f"refs/heads/{branch}")
        start = [draft, branch] if kept else ["-b", branch, draft, f"refs/heads/{branch_of(places.channel)}"]
        await checkout.git("worktree", "add", "--quiet", "--force", *start)
        await checkout.git("worktree", "move", draft, root + folder)
    return aside


def _move_aside(places: ChannelPaths, folder: str) -> str | None:
    """Renames whatever is at this name in the workspace, and returns its new name. A link is moved, not followed."""
    if not os.path.lexists(places.workspace / folder):
        return None
    aside = f"{folder}.old-{uuid.uuid4().hex[:6]}"
    (places.workspace / folder).rename(places.workspace / aside)
    return aside
