"""Transfers commits between a mirror and a checkout. Only a pack of objects crosses: no refs, paths or settings."""

import tempfile
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from pathlib import Path

from orchestra.git.errors import GitFailed, gist
from orchestra.git.run import run_git
from orchestra.host.projects.checkout import SandboxedCheckout, revisions
from orchestra.host.projects.mirror import Fetched, create_repository
from orchestra.host.projects.scratch import scratch_folder

PACK_BYTES = 1024**3
_PACK = ("pack-objects", "--revs", "--stdout", "--quiet", "--delta-base-offset")
# The size of a pack with no object: a header, and the longer kind of checksum.
_EMPTY_PACK_BYTES = 12 + 32


def origin(branch: str) -> str:
    return f"refs/remotes/origin/{branch}"


async def carry_in(data: Path, fetched: Fetched, checkout: SandboxedCheckout, base: str, branch: str) -> None:
    """Copies the fetched commits into a checkout, and points its origin/ branches at them."""
    await copy_in(data, fetched.mirror, checkout, fetched.tips, [origin(base), origin(branch)])
    ours = f"update {origin(branch)} {fetched.branch}" if fetched.branch else f"delete {origin(branch)}"
    updates = f"update {origin(base)} {fetched.base}\n{ours}\n"
    await checkout.git("update-ref", "--no-deref", "--stdin", feed=updates.encode())


async def copy_in(
    data: Path, mirror: Path, checkout: SandboxedCheckout, commits: Sequence[str], known: Sequence[str]
) -> None:
    """Copies commits from a mirror into a checkout, without the history of those `known` names that both have."""
    shared = await _shared(mirror, checkout, [*commits, *known])
    with tempfile.TemporaryFile(dir=data) as pack:
        await run_git(*_PACK, repository=mirror, feed=revisions(commits, shared), sink=pack)
        if pack.seek(0, 2) > _EMPTY_PACK_BYTES:
            await checkout.git("index-pack", "--stdin", feed=pack)


@asynccontextmanager
async def carried_out(
    data: Path, fetched: Fetched, checkout: SandboxedCheckout, commit: str, known: Sequence[str]
) -> AsyncIterator[Path]:
    """Copies a commit out of a checkout, and yields a temporary repository that holds it and its verified history.

    The repository borrows objects from the mirror, and adds none to it.
    """
    shared = await _shared(fetched.mirror, checkout, [*fetched.tips, *known])
    async with scratch_folder(data) as scratch:
        await create_repository(received := scratch / "received.git", like=fetched.base)
        (received / "objects/info/alternates").write_bytes(bytes(fetched.mirror / "objects") + b"\n")
        with tempfile.TemporaryFile(dir=scratch) as pack:
            await checkout.git(*_PACK, feed=revisions([commit], shared), sink=pack, most_bytes=PACK_BYTES)
            pack.flush()
            checked = await run_git("index-pack", "--stdin", "--strict", repository=received, feed=pack, check=False)
        if not checked.code:
            walk = revisions([f"{commit}^{{commit}}"], fetched.tips)
            command = ("rev-list", "--objects", "--quiet", "--stdin")
            checked = await run_git(*command, repository=received, feed=walk, check=False)
        if checked.code:
            raise GitFailed(f"the commits are damaged or unsafe: {gist(checked.err)}")
        yield received


async def _shared(mirror: Path, checkout: SandboxedCheckout, names: Sequence[str]) -> list[str]:
    """Returns the commits among these names that both the checkout and the mirror have, which a pack can omit."""
    theirs = "".join(f"{commit}\n" for commit in await checkout.commits(*names) if commit)
    ours = await run_git("cat-file", "--batch-check", repository=mirror, feed=theirs.encode())
    return [words[0] for line in ours.text.split("\n") if (words := line.split())[1:2] == ["commit"]]
