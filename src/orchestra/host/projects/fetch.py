"""The `project_fetch` tool, and the sentences that tell an agent how its checkout compares with the remote."""

from orchestra.core.projects import refs
from orchestra.core.projects.remotes import branch_of
from orchestra.git import missing_content, transfers
from orchestra.git.run import run_git
from orchestra.host.projects import after_merge, clone, mirror
from orchestra.host.projects.checkout import entered
from orchestra.host.projects.pack_transfer import copy_in
from orchestra.host.projects.paths import ChannelPaths, lock_on
from orchestra.host.projects.records import amending
from orchestra.host.sandbox.spawn import Sandbox
from orchestra.host.tools.results import ToolFailed
from orchestra.protocol.remotes import ProjectOrder


async def fetch_base(sandbox: Sandbox, places: ChannelPaths, project: ProjectOrder, folder: str) -> str:
    """Updates the origin/ branches, and says what each folder lacks. `folder` is the one in which the agent works."""
    name, base, branch = project.name, project.remote.base or "", branch_of(places.channel)
    async with lock_on(places.workspace / name):
        fetched = await clone.refresh(sandbox, places, project)
        new = await commits_behind(sandbox, places, name, fetched.base)
        try:
            rebuilt = await after_merge.drop_merged(sandbox, places, project, fetched)
        except after_merge.Blocked as blocked:
            rebuilt = str(blocked)
        has_moved = await clone.catch_up(sandbox, places, name, fetched.base)
    ours = f"is at {fetched.branch[:8]}" if fetched.branch else "does not exist"
    if after_merge.is_merged(places, project, fetched.branch):
        ours += ", which is merged already, so do not merge it"
    lines = [f"origin/{base} is at {fetched.base[:8]}, and origin/{branch} {ours}.", rebuilt]
    for each in dict.fromkeys([name, folder]):
        if behind := await commits_behind(sandbox, places, each, fetched.base):
            lines.append(f"{behind_note(each, base, behind)} `git merge origin/{base}` there takes them in.")
        elif each == name and new:
            why = " had no work of its own, and" * has_moved
            lines.append(f"{name}/{why} now holds that base, which had moved by {counted(new)}.")
        else:
            lines.append(f"{each}/ has every commit of origin/{base}.")
    return " ".join(filter(None, [*lines, missing_note(f"{name}/", clone.missing_in(places, name))]))


async def fetch_ref(sandbox: Sandbox, places: ChannelPaths, project: ProjectOrder, ref: str) -> str:
    """Copies one ref or commit of the remote into the checkout, under origin/. No branch and no file changes.

    Returns an empty string for the base and the channel's branch, which are left to `fetch_base`.
    """
    remote, name = project.remote, project.name
    if refs.is_commit_id(ref):
        full = ref.lower()
    elif found := await transfers.find_ref(remote, refs.remote_names(ref)):
        full = found
    else:
        raise ToolFailed(f"The remote has no branch, tag or ref {ref!r}. A commit needs its whole id.")
    if full in (f"refs/heads/{remote.base}", f"refs/heads/{branch_of(places.channel)}"):
        return ""
    async with lock_on(places.workspace / name):
        fetched = await clone.refresh(sandbox, places, project)
        if (commit := await mirror.fetch_ref(places.data, remote, full)) is None:
            raise ToolFailed(f"{ref} is not a commit, and leads to none.")
        async with entered(sandbox, places.workspace, name, writable=True) as checkout:
            await copy_in(places.data, fetched.mirror, checkout, [commit], [fetched.base, refs.local_name(full)])
            await checkout.git("update-ref", "--no-deref", refs.local_name(full), commit)
        with amending(places, name) as record:
            record.fetched_refs[full] = commit
    count = ("rev-list", "--left-right", "--count", f"{commit}...{fetched.base}", "--")
    ahead, behind = map(int, (await run_git(*count, repository=fetched.mirror)).text.split())
    local = refs.local_name(full).removeprefix("refs/remotes/")
    missing = await missing_content.in_commits(fetched.mirror, commit)
    told = f"{local} is at {commit[:8]}, {counted(ahead)} ahead of origin/{remote.base} and {behind:,} behind."
    return f"{told} It is not checked out; project_diff shows its changes. {missing_note('It', str(missing))}".strip()


async def commits_behind(sandbox: Sandbox, places: ChannelPaths, folder: str, base: str) -> int:
    """Counts the commits of `base` that a folder's `HEAD` lacks."""
    async with entered(sandbox, places.workspace, folder) as checkout:
        return await checkout.count([base], ["HEAD"])


def behind_note(folder: str, base: str, behind: int) -> str:
    return f"{folder}/ is {counted(behind)} behind origin/{base}, so its files may be out of date."


def missing_note(subject: str, missing: str) -> str:
    """Says that a checkout lacks the content that `missing` names. It is empty if that is."""
    return missing and (
        f"{subject} has {missing}, whose content Orchestra can neither fetch nor push. A submodule is an empty folder, "
        "and an LFS file only a pointer. Take neither for the real thing, and say so if your task needs one."
    )


def counted(count: int) -> str:
    return f"{count:,} commit{'s' * (count != 1)}"
