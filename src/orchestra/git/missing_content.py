"""Finds the submodules and Git LFS files in a commit. Their content is outside the repository, and is not moved."""

import re
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from orchestra.core.text.sizes import listed
from orchestra.git.errors import GitFailed
from orchestra.git.run import run_git
from orchestra.protocol.remotes import Remote

# With the listing before it, this stays within the minute for which the server waits for a host's check.
SAMPLE_S = 25.0
# Git LFS takes no larger file for a pointer.
_POINTER_BYTES = 1024
_POINTER = re.compile(rb"version https://(git-lfs|hawser)\.github\.com/spec/v1\r?\n(ext-.*\n)*oid sha256:[0-9a-f]{64}")
_LFS_RULE = re.compile(rb"(?m)^[ \t]*[^#\s].*\sfilter=lfs(\s|$)")
_BLOBS_AT_ONCE = 20_000


@dataclass(frozen=True)
class MissingContent:
    submodules: list[str]
    pointers: list[str]

    def __str__(self) -> str:
        """Names what is missing, or is empty if nothing is."""
        kinds = {"submodules": self.submodules, "Git LFS files": self.pointers}
        return " and ".join(f"{kind} ({listed(paths)})" for kind, paths in kinds.items() if paths)


@dataclass(frozen=True)
class _Entry:
    kind: str
    id: str
    path: str


def is_pointer(start: bytes) -> bool:
    """Whether a file is a Git LFS pointer, judged by at least its first 1,024 bytes."""
    return len(start) < _POINTER_BYTES and bool(_POINTER.match(start))


async def in_commits(repository: Path, *commits: str) -> MissingContent:
    """Returns what checkouts of these commits lack. Without a rule for LFS, a pointer is only a text, as in a test."""
    entries = [entry for commit in commits for entry in await _entries(repository, commit)]
    uses_lfs = False
    for blob in {each.id for each in entries if f"/{each.path}".endswith("/.gitattributes")}:
        rules = await run_git("cat-file", "blob", blob, repository=repository, check=False)
        # A sample lacks large files.
        uses_lfs |= bool(rules.code or _LFS_RULE.search(rules.out))
    return await _among(repository, [each for each in entries if uses_lfs or each.kind == "commit"])


async def added_by(repository: Path, commit: str, known: Sequence[str]) -> MissingContent:
    """Returns a commit's submodules, and the pointers in it or its history, that no `known` commit has.

    A pointer that a later commit deletes counts too, since nobody could check out the commit that has it.
    """
    old = {entry.id for each in known for entry in await _entries(repository, each)}
    walk = ("rev-list", "--objects", commit, *(f"^{each}" for each in known), "--")
    objects = [line.partition(" ") for line in (await _listing(repository, *walk)).split("\n")]
    entries = [*await _entries(repository, commit), *(_Entry("blob", name, path) for name, _, path in objects if path)]
    return await _among(repository, [each for each in entries if each.id not in old])


async def on_remote(remote: Remote, base: str) -> MissingContent | None:
    """Examines a sample of a remote's branch: its newest commit, without large files. None if that cannot be had."""
    with tempfile.TemporaryDirectory() as folder, suppress(GitFailed):
        sample = Path(folder, "sample.git")
        options = ("--quiet", "--bare", "--no-local", "--template=", "--no-tags", "--depth=1", "--origin=origin")
        command = ("clone", *options, "--filter=blob:limit=8k", f"--branch={base}", "--", remote.source, str(sample))
        await run_git(*command, remote=remote, timeout_s=SAMPLE_S)
        # Or git would ask the remote for each file that it lacks.
        await run_git("config", "--remove-section", "remote.origin", repository=sample)
        await run_git("config", "--unset", "extensions.partialClone", repository=sample, check=False)
        return await in_commits(sample, "HEAD")
    return None


async def _listing(repository: Path, *command: str) -> str:
    """Returns an output of any length."""
    with tempfile.TemporaryFile() as listing:
        await run_git(*command, repository=repository, sink=listing)
        listing.seek(0)
        return listing.read().decode(errors="replace")


async def _entries(repository: Path, commit: str) -> list[_Entry]:
    listing = await _listing(repository, "ls-tree", "-r", "-z", commit)
    lines = [line.partition("\t") for line in listing.split("\0")[:-1]]
    return [_Entry(facts.split()[1], facts.split()[2], path) for facts, _, path in lines]


async def _among(repository: Path, entries: Sequence[_Entry]) -> MissingContent:
    blobs, pointers = list({each.id for each in entries if each.kind == "blob"}), set()
    for start in range(0, len(blobs), _BLOBS_AT_ONCE):
        pointers |= await _pointers(repository, blobs[start : start + _BLOBS_AT_ONCE])
    submodules = sorted({each.path for each in entries if each.kind == "commit"})
    return MissingContent(submodules, sorted({each.path for each in entries if each.id in pointers}))


async def _pointers(repository: Path, blobs: Sequence[str]) -> set[str]:
    sizes = await run_git("cat-file", "--batch-check", repository=repository, feed="\n".join(blobs).encode())
    rows = [row for line in sizes.text.split("\n") if len(row := line.split()) == 3]
    small = {blob: int(size) for blob, _, size in rows if int(size) < _POINTER_BYTES}
    contents = (await run_git("cat-file", "--batch", repository=repository, feed="\n".join(small).encode())).out
    found, at = set(), 0
    for blob, size in small.items():
        at = contents.index(b"\n", at) + 1
        if is_pointer(contents[at : at + size]):
            found.add(blob)
        at += size + 1
    return found
