"""Keeps the host's mirror of a remote, which saves downloads and holds only what came from that remote."""

import hashlib
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import unquote, urlsplit

from orchestra.core.projects.refs import is_commit_id
from orchestra.git import transfers
from orchestra.git.errors import GitFailed
from orchestra.git.run import run_git
from orchestra.host.projects.paths import lock_on
from orchestra.host.projects.scratch import scratch_folder
from orchestra.protocol.remotes import Remote


@dataclass(frozen=True)
class Fetched:
    """The result of a fetch: the mirror, and the tips of the remote's base and of the channel's branch."""

    mirror: Path
    base: str
    branch: str | None
    # For a push: the tip of a branch that holds only merged commits. `branch` is then None.
    merged_branch: str | None = None

    @property
    def tips(self) -> list[str]:
        return [self.base, *filter(None, [self.branch])]


def path_of(data: Path, source: str) -> Path:
    return data / "mirrors" / f"{digest(source)}.git"


async def fetch(data: Path, remote: Remote, branch: str = "") -> Fetched:
    """Fetches `base` into the mirror, and also the channel's branch if the remote has it."""
    _require_outside(data, remote.source)
    mirror, base = path_of(data, remote.source), remote.base or ""
    branches = await transfers.list_branches(remote)
    branches.require(base)
    refs = {name: _ref(name) for name in (base, branch) if name in branches.tips}
    async with lock_on(mirror):
        if not mirror.exists():
            async with scratch_folder(data) as scratch:
                await create_repository(scratch / "new", like=branches.tips[base])
                mirror.parent.mkdir(mode=0o700, exist_ok=True)
                (scratch / "new").rename(mirror)
        _remove_stale_locks(mirror)
        await transfers.fetch(remote, mirror, [f"+refs/heads/{name}:{ref}" for name, ref in refs.items()])
        tips = (await run_git("rev-parse", *refs.values(), repository=mirror)).text.split()
    return Fetched(mirror, tips[0], tips[1] if branch in refs else None)


async def fetch_ref(data: Path, remote: Remote, ref: str) -> str | None:
    """Fetches a full ref name or a commit id into the mirror, which must exist. Returns its commit, if it has one."""
    mirror, kept = path_of(data, remote.source), f"refs/asked/{digest(ref)}"
    async with lock_on(mirror):
        await transfers.fetch(remote, mirror, [f"+{ref}:{kept}"])
        found = await run_git("rev-parse", "--verify", "--quiet", f"{kept}^{{commit}}", repository=mirror, check=False)
    return found.text or None


async def obtain(data: Path, remote: Remote, commit: str) -> bool:
    """Returns whether the mirror has a commit, after asking the remote for it if need be."""
    if is_commit_id(commit) and not await holds(path_of(data, remote.source), commit):
        with suppress(GitFailed):
            await fetch_ref(data, remote, commit)
    return await holds(path_of(data, remote.source), commit)


async def keep_pushed(mirror: Path, source: Path, commit: str, branch: str) -> None:
    """Copies a commit that the remote has just taken. A squash merge may delete it there before the next fetch."""
    async with lock_on(mirror):
        options = ("--quiet", "--no-tags", "--no-write-fetch-head", "--no-auto-gc")
        await run_git("fetch", *options, str(source), f"+{commit}:{_ref(branch)}", repository=mirror)


async def holds(mirror: Path, commit: str) -> bool:
    if not is_commit_id(commit):
        return False
    return not (await run_git("cat-file", "-e", f"{commit}^{{commit}}", repository=mirror, check=False)).code


async def create_repository(path: Path, *, like: str) -> None:
    """Creates a bare repository without hooks, with the same hash algorithm as the commit id `like`."""
    await run_git("init", "--quiet", "--bare", "--template=", object_format(like), repository=path)


def object_format(commit: str) -> str:
    return f"--object-format={'sha256' if len(commit) == 64 else 'sha1'}"


def digest(name: str) -> str:
    return hashlib.sha256(name.encode(errors="replace")).hexdigest()[:24]


def _ref(branch: str) -> str:
    """Hashes a branch's name, because `release` may one day be replaced by `release/1`, and git cannot hold both."""
    return f"refs/fetched/{digest(branch)}"


def _remove_stale_locks(mirror: Path) -> None:
    """Deletes git's lock files in a mirror. The caller holds the mirror's lock, so they are from a killed process."""
    for stale in (*mirror.glob("*.lock"), *mirror.glob("refs/**/*.lock")):
        stale.unlink(missing_ok=True)


def _require_outside(data: Path, source: str) -> None:
    """Refuses a source inside the data folder, because a push to a path runs its hooks outside the sandbox."""
    path = unquote(urlsplit(source).path) if source.startswith("file:") else source
    if path.startswith("/") and Path(path).resolve().is_relative_to(data):
        raise GitFailed("it lies in the host's data folder, where agents write", "source")
