"""Finds out from git alone which published commits the base has taken in: merged, rebased or squashed."""

import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from orchestra.git.run import run_git
from orchestra.host.projects import mirror
from orchestra.host.projects.proposal import fork_point
from orchestra.host.projects.scratch import scratch_folder
from orchestra.protocol.projects import MergeQuery, Merges, PublishedBranch

# How many of the base's new commits are compared with the branches' changes.
COMPARED_COMMITS = 500
REMEMBERED_BRANCHES = 10_000
# No context, so that a patch keeps its id when lines near it have changed. The same lines in another part of the file,
# or with other white space, then have that id too. So an equal id only says which commits to look at.
_PATCH = ("--patch", "--unified=0", "--full-index", "--no-renames")


@dataclass(frozen=True)
class _Work:
    """What a branch adds to the base."""

    fork: str
    # The patch id of all of its changes together, and that of each commit.
    squashed: frozenset[str]
    patches: frozenset[str]
    # The entry that it leaves at each path that it changes, or None if it deletes the file.
    files: dict[bytes, bytes | None]

    def is_in(self, files: dict[bytes, bytes]) -> bool:
        return bool(self.files) and all(files.get(path) == entry for path, entry in self.files.items())


# Each commit is read once, so a branch that waits starts no program when the base moves.
_works: dict[tuple[Path, str], _Work | None] = {}


async def find(data: Path, query: MergeQuery) -> Merges:
    """Returns the merged branches. The cursor is the base's commit at the time of a search."""
    fetched = await mirror.fetch(data, query.remote)
    repository, base = fetched.mirror, fetched.base
    cursor = query.cursor if await mirror.holds(repository, query.cursor) else None
    files = await _files_of(repository, base)
    landed: dict[str, tuple[set[str], dict[str, str]]] = {}
    merged = []
    for each in query.branches:
        if (work := await _work_of(data, query, fetched, each)) is None:
            continue
        start = cursor if cursor and each.was_checked else work.fork
        if start not in landed:
            listed = await run_git("rev-list", base, f"^{start}", "--", repository=repository)
            landed[start] = set(listed.text.split()), await _patches_between(repository, start, base)
        commits, patches = landed[start]
        is_ancestor = work.fork == each.commit or each.commit in commits
        if is_ancestor or work.is_in(files) or await _was_applied(data, repository, work, patches):
            merged.append(each.branch)
    return Merges(merged=merged, cursor=base)


async def has_landed_rewritten(data: Path, repository: Path, base: str, commit: str) -> bool:
    """Whether the base has a commit's changes but not the commit, as after a squash or a rebase."""
    if (work := await _read_work(repository, base, commit)) is None or not work.files or work.fork == base:
        return False
    if work.is_in(await _files_of(repository, base)):
        return True
    return await _was_applied(data, repository, work, await _patches_between(repository, work.fork, base))


async def _was_applied(data: Path, repository: Path, work: _Work, patches: dict[str, str]) -> bool:
    """Whether the commits in `patches` include a branch's changes, as one patch or as a patch for each commit."""
    found = set(patches.values())
    wanted = {each for ids in (work.squashed, work.patches) if ids <= found for each in ids}
    for commit in (commit for commit, patch in patches.items() if patch in wanted):
        if await _has_changes(data, repository, commit, work):
            return True
    return False


async def _has_changes(data: Path, repository: Path, commit: str, work: _Work) -> bool:
    """Whether merging a branch into a commit would change none of its files."""
    landed, forked = await _files_of(repository, commit), await _files_of(repository, work.fork)
    for path, entry in work.files.items():
        versions = (landed.get(path), forked.get(path), entry)
        if versions[0] != entry and not await _merges_to_first(data, repository, versions):
            return False
    return True


async def _merges_to_first(data: Path, repository: Path, entries: Sequence[bytes | None]) -> bool:
    """Whether the three-way merge of a file (ours, the ancestor, theirs) is clean, and equal to ours."""
    blobs = [entry.split()[2].decode() for entry in entries if entry and entry.split()[1] == b"blob"]
    if len(blobs) < len(entries):
        return False
    async with scratch_folder(data) as scratch:
        paths = [scratch / name for name in ("ours", "ancestor", "theirs")]
        for path, blob in zip(paths, blobs, strict=True):
            with path.open("wb") as file:
                await run_git("cat-file", "blob", blob, repository=repository, sink=file)
        if (await run_git("merge-file", "--quiet", *map(str, paths), repository=repository, check=False)).code:
            return False
        return (await run_git("hash-object", "--no-filters", str(paths[0]), repository=repository)).text == blobs[0]


async def _work_of(data: Path, query: MergeQuery, fetched: mirror.Fetched, published: PublishedBranch) -> _Work | None:
    """Returns None if the commit cannot be had, or shares no history with the base."""
    repository, commit = key = fetched.mirror, published.commit
    if key in _works and published.was_checked:
        return _works[key]
    if not await mirror.holds(repository, commit):
        await mirror.fetch(data, query.remote, published.branch)
    work = await _read_work(repository, fetched.base, commit)
    if len(_works) >= REMEMBERED_BRANCHES:
        del _works[next(iter(_works))]
    _works[key] = work
    return work


async def _read_work(repository: Path, base: str, commit: str) -> _Work | None:
    if not (fork := await fork_point(repository, base, commit)):
        return None
    listing = await run_git("diff-tree", "-r", "-z", "--name-only", fork, commit, repository=repository)
    files = await _files_of(repository, commit)
    return _Work(
        fork,
        frozenset((await _patch_ids(repository, "diff-tree", *_PATCH, fork, commit)).values()),
        frozenset((await _patches_between(repository, fork, commit)).values()),
        {path: files.get(path) for path in listing.out.split(b"\0") if path},
    )


async def _files_of(repository: Path, commit: str) -> dict[bytes, bytes]:
    listing = await run_git("ls-tree", "-r", "-z", commit, repository=repository)
    return {path: entry for entry, _, path in (line.partition(b"\t") for line in listing.out.split(b"\0"))}


async def _patches_between(repository: Path, start: str, end: str) -> dict[str, str]:
    options = ("--no-merges", f"--max-count={COMPARED_COMMITS}", "--format=commit %H", *_PATCH)
    return await _patch_ids(repository, "log", *options, end, f"^{start}", "--")


async def _patch_ids(repository: Path, *command: str) -> dict[str, str]:
    """Returns the id of each patch that a command prints, by its commit and in that order."""
    with tempfile.TemporaryFile(dir=repository) as patches:
        await run_git(*command, repository=repository, sink=patches)
        listing = await run_git("patch-id", "--stable", repository=repository, feed=patches)
    return {commit: patch for patch, commit in map(str.split, listing.text.splitlines())}
