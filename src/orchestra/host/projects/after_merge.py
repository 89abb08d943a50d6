"""Takes the commits that were squashed or rebased into the base off a channel's branch.

The base has their changes but not the commits, so the next pull request would list them again. The remote's branch may
still end in them. That is the one case in which a push replaces a branch, and then only if it is still at that commit.
"""

from contextlib import suppress
from dataclasses import replace

from orchestra.core.projects.remotes import branch_of, own_branch
from orchestra.git.errors import GitFailed
from orchestra.git.forges.addresses import has_api
from orchestra.git.run import run_git
from orchestra.host.projects import clone, merged_commits, mirror
from orchestra.host.projects.checkout import SandboxedCheckout, entered
from orchestra.host.projects.pack_transfer import copy_in
from orchestra.host.projects.paths import ChannelPaths, lock_on
from orchestra.host.projects.proposal import fork_point, is_ancestor
from orchestra.host.projects.rebuild import Rebuilder, move_branch
from orchestra.host.projects.records import CheckoutRecord, amending, folders_of, read_record
from orchestra.host.sandbox.spawn import Sandbox
from orchestra.host.tools.results import ToolFailed
from orchestra.protocol.remotes import ProjectOrder, Remote


class Blocked(ToolFailed):
    """The branch holds merged commits, and the agent has to do something before they can be taken off."""


async def fetch_for_push(sandbox: Sandbox, places: ChannelPaths, project: ProjectOrder) -> tuple[mirror.Fetched, str]:
    """Fetches, and takes merged commits off the branch. Returns the remote's state, and what to tell the agent."""
    if not _published(places, project):
        return await mirror.fetch(places.data, project.remote, branch_of(places.channel)), ""
    # Ask first and fetch second, or the base may lack the merge.
    merged_head = await _merged_head(project.remote, branch_of(places.channel))
    async with lock_on(places.workspace / project.name):
        fetched = await clone.refresh(sandbox, places, project)
        try:
            told = await drop_merged(sandbox, places, project, fetched, merged_head)
        except Blocked as blocked:
            raise ToolFailed(f"Nothing was pushed. {blocked}") from None
        return _without_merged_branch(fetched, _record(places, project)), told


async def commit_to_replace(places: ChannelPaths, project: ProjectOrder, fetched: mirror.Fetched) -> str | None:
    """Returns the merged commit that an approved push is to replace, if any. Raises if the approval is out of date."""
    if not (fetched.branch or fetched.merged_branch):
        return None
    now = await mirror.fetch(places.data, project.remote, branch_of(places.channel))
    if fetched.branch and now.base != fetched.base and await _was_rewritten(places, now, fetched.branch):
        raise ToolFailed("Nothing was pushed, because the earlier commits were merged meanwhile. Publish again.")
    return fetched.merged_branch if now.branch else None


def with_replacement(then: str, fetched: mirror.Fetched) -> str:
    """Puts the merged commit that a push would replace, if any, before a card's line on what follows the push."""
    replaced = fetched.merged_branch and f"in place of {fetched.merged_branch[:8]}, which was merged"
    return "\n".join(filter(None, [replaced, then]))


async def drop_merged(
    sandbox: Sandbox,
    places: ChannelPaths,
    project: ProjectOrder,
    fetched: mirror.Fetched,
    merged_head: str | None = None,
) -> str:
    """Rebuilds the channel's branch if it holds merged commits. The caller has fetched, and holds the clone's lock.

    Returns what to tell the agent, or an empty string if nothing was done.
    """
    await _note_merges(places, project, fetched, merged_head)
    record, branch, base = _record(places, project), branch_of(places.channel), project.remote.base
    if not (merged := record.merged):
        return ""
    remote_tip = _without_merged_branch(fetched, record).branch
    async with entered(sandbox, places.workspace, project.name, writable=True) as checkout:
        if held := [each for each in merged if await mirror.holds(fetched.mirror, each)]:
            await copy_in(places.data, fetched.mirror, checkout, held, [fetched.base])
        [tip] = await checkout.commits(f"refs/heads/{branch}")
        if tip is None or (remote_tip and not await checkout.has_ancestor(tip, remote_tip)):
            return ""
        kept = [fetched.base, *filter(None, [remote_tip])]
        if not (repeated := [each for each in merged if await _repeats(checkout, tip, each, kept)]):
            return ""
        rebuilder = await Rebuilder.of(checkout)
        if all([await checkout.has_ancestor(tip, merged[each]) for each in repeated]):
            start = (await checkout.git("merge-base", fetched.base, tip)).text
            tree: str | None = (await checkout.git("rev-parse", f"{tip}^{{tree}}")).text
        else:
            start, tree = fetched.base, await rebuilder.merged_files(tip, fetched.base, repeated)
        lead = f"The earlier commits of {branch} were merged into {base} under new ids"
        if tree is None:
            raise Blocked(
                f"{lead}, and the newer ones conflict with it. In {project.name}/, run `git merge origin/{base}`, "
                "resolve the conflicts and commit. The next publish then leaves the earlier commits out."
            )
        # A branch that an agent made earlier can bring back the originals of commits that have been copied.
        copied = [old for old, new in record.rebuilt.items() if await checkout.has_ancestor(tip, new)]
        landed = [*repeated, *filter(None, await checkout.commits(*copied))]
        new = await rebuilder.replay(tip, tree, [*filter(None, [remote_tip]), start], landed)
        if not await move_branch(checkout, branch, tip, new):
            raise Blocked(
                f"{lead}, but unfinished work in {project.name}/ keeps them from being taken off. "
                f"Commit that work, finish any merge, be on {branch}, and try again."
            )
        count = await checkout.count([new], [fetched.base])
    with amending(places, project.name) as record:
        record.rebuilt[tip] = new
    await _move_worktrees(sandbox, places, project.name, tip, new)
    return (
        f"{lead}, so they were taken off. It is now at {new[:8]} (was {tip[:8]}), "
        f"with {count:,} commit{'s' * (count != 1)} of its own."
    )


def is_merged(places: ChannelPaths, project: ProjectOrder, commit: str | None) -> bool:
    return commit in _record(places, project).merged


async def _merged_head(remote: Remote, branch: str) -> str | None:
    """Returns the last commit of the branch's pull request, if the forge says that it was merged into the base."""
    if not has_api(remote):
        return None
    from orchestra.host.projects import pull_request

    pull = await pull_request.present(remote, branch)
    return pull.commit if pull and pull.state == "merged" and pull.base == remote.base else None


async def _note_merges(
    places: ChannelPaths, project: ProjectOrder, fetched: mirror.Fetched, merged_head: str | None
) -> None:
    """Records which of the channel's pushed commits the base has taken in under other ids."""
    if not (published := _published(places, project)):
        return
    repository, found = fetched.mirror, _record(places, project).merged
    # A commit that a forced push has taken out of the base again is work like any other.
    known = {commit: seen for commit, seen in found.items() if await is_ancestor(repository, seen, fetched.base)}
    for commit in dict.fromkeys(filter(None, [merged_head, fetched.branch, *published])):
        if commit in known or not await mirror.obtain(places.data, project.remote, commit):
            continue
        if commit != merged_head and commit not in published and await _only_adds_commits(fetched, commit, published):
            continue
        fork = await fork_point(repository, fetched.base, commit)
        # The forge also knows of a squash in which a conflict was resolved.
        is_reported = commit == merged_head and fork not in (None, commit, fetched.base)
        if is_reported or await _was_rewritten(places, fetched, commit):
            known[commit] = fetched.base
    with amending(places, project.name) as record:
        record.merged = known


async def _was_rewritten(places: ChannelPaths, fetched: mirror.Fetched, commit: str) -> bool:
    return await merged_commits.has_landed_rewritten(places.data, fetched.mirror, fetched.base, commit)


async def _only_adds_commits(fetched: mirror.Fetched, commit: str, published: list[str]) -> bool:
    """Whether someone else's commits leave the files as they were. Git cannot tell if those were merged."""
    trees = "".join(f"{each}^{{tree}}\n" for each in [commit, *published]).encode()
    theirs, *ours = (await run_git("cat-file", "--batch-check", repository=fetched.mirror, feed=trees)).text.split("\n")
    return theirs in ours


async def _repeats(checkout: SandboxedCheckout, tip: str, merged: str, kept: list[str]) -> bool:
    """Whether a push of `tip` would add any of the commits that lead to `merged`."""
    return await checkout.count([tip], [*kept, merged]) < await checkout.count([tip], kept)


async def _move_worktrees(sandbox: Sandbox, places: ChannelPaths, project: str, old: str, new: str) -> None:
    """Moves agents' own branches along. One that cannot follow stays, and the next push deals with what it brings."""
    for folder in folders_of(places, project):
        if not (agent := folder.partition("@")[2]):
            continue
        with suppress(GitFailed):
            async with entered(sandbox, places.workspace, folder, writable=True) as checkout:
                [tip] = await checkout.commits(f"refs/heads/{own_branch(agent)}")
                rebuilder = await Rebuilder.of(checkout)
                if tip and (tree := await rebuilder.merged_files(tip, new, [old])):
                    await move_branch(checkout, own_branch(agent), tip, await rebuilder.replay(tip, tree, [new], [old]))


def _without_merged_branch(fetched: mirror.Fetched, record: CheckoutRecord) -> mirror.Fetched:
    return replace(fetched, branch=None, merged_branch=fetched.branch) if fetched.branch in record.merged else fetched


def _published(places: ChannelPaths, project: ProjectOrder) -> list[str]:
    """The channel's last push, as this host and as the server know it. Either may be the newer."""
    return list(filter(None, [_record(places, project).published, project.published]))


def _record(places: ChannelPaths, project: ProjectOrder) -> CheckoutRecord:
    return read_record(places, project.name) or CheckoutRecord(clone="")
