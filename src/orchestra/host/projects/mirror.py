"""The host's copy of a remote. It spares downloads, and holds only what came from that remote."""

import hashlib
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import unquote, urlsplit

from orchestra.git import transfers
from orchestra.git.errors import GitFailed
from orchestra.git.run import run_git
from orchestra.host.projects.paths import lock_on
from orchestra.host.projects.scratch import scratch_folder
from orchestra.protocol.remotes import Remote


@dataclass(frozen=True)
class Fetched:
    """Where the remote's branches stood."""

    mirror: Path
    base: str
    branch: str | None

    @property
    def tips(self) -> list[str]:
        return [self.base, *filter(None, [self.branch])]


async def fetch(data: Path, remote: Remote, branch: str) -> Fetched:
    """Brings in `base`, and the channel's branch if the remote has it."""
    _require_outside(data, remote.source)
    mirror, base = data / "mirrors" / f"{_digest(remote.source)}.git", remote.base or ""
    branches = await transfers.list_branches(remote)
    branches.require(base)
    # Flat, since `release` may one day give way to `release/1`, and git cannot hold both.
    refs = {name: f"refs/fetched/{_digest(name)}" for name in (base, branch) if name in branches.tips}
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


async def create_repository(path: Path, *, like: str) -> None:
    """Bare, without hooks, and with ids of the same kind as that commit's."""
    await run_git("init", "--quiet", "--bare", "--template=", object_format(like), repository=path)


def object_format(commit: str) -> str:
    return f"--object-format={'sha256' if len(commit) == 64 else 'sha1'}"


def _digest(name: str) -> str:
    return hashlib.sha256(name.encode(errors="replace")).hexdigest()[:24]


def _remove_stale_locks(mirror: Path) -> None:
    """Under our own lock, any of git's is from a process that was killed."""
    for stale in (*mirror.glob("*.lock"), *mirror.glob("refs/**/*.lock")):
        stale.unlink(missing_ok=True)


def _require_outside(data: Path, source: str) -> None:
    """A push to a path runs that repository's hooks, outside the sandbox."""
    path = unquote(urlsplit(source).path) if source.startswith("file:") else source
    if path.startswith("/") and Path(path).resolve().is_relative_to(data):
        raise GitFailed("source: it lies in the host's data folder, where agents write")
