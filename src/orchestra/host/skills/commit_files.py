"""Reads the files of one commit in a mirror. A link is followed only within that commit."""

import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from io import BytesIO
from pathlib import Path

from orchestra.core.skills import limits
from orchestra.git.run import run_git

# Git answers with one of these, a size and that many bytes, for a path that it could not follow to its end.
_BROKEN = (b"symlink", b"dangling", b"loop", b"notdir")


@dataclass(frozen=True)
class GitObject:
    # "blob" or "tree". It is "symlink" for a link that leads out of the commit, and something else if there is nothing.
    kind: str
    id: str = ""
    size: int = 0


@dataclass(frozen=True)
class CommitFiles:
    mirror: Path
    commit: str

    async def find(self, paths: Sequence[str]) -> list[GitObject]:
        """Returns what is at each path.

        Pass only paths that the commit lists. Git reads some others as the name of any object in the mirror, which also
        holds other channels' branches.
        """
        asked = "".join(f"{self.commit}:{path}\n" for path in paths).encode()
        done = await run_git("cat-file", "--batch-check", "--follow-symlinks", repository=self.mirror, feed=asked)
        answers = BytesIO(done.out)
        return [_next_object(answers) for _ in paths]

    async def names_in(self, tree: GitObject, *, recursive: bool = False) -> list[str]:
        """Returns a folder's entries, or the paths of all its files, without those that do not fit on a line."""
        if tree.kind != "tree":
            return []
        done = await run_git("ls-tree", "-z", "--name-only", *["-r"] * recursive, tree.id, repository=self.mirror)
        return [name for name in done.out.decode(errors="replace").split("\0")[:-1] if name.isprintable()]

    async def read(self, file: GitObject) -> bytes:
        """Returns a file's bytes. A `ValueError` completes a sentence that begins with the file's name."""
        if file.kind != "blob":
            raise ValueError("leads out of the repository" if file.kind == "symlink" else "is not a file")
        if file.size > limits.FILE_BYTES:
            raise ValueError(f"is larger than {limits.FILE_BYTES >> 20} MiB")
        with tempfile.TemporaryFile() as content:
            await run_git("cat-file", "blob", file.id, repository=self.mirror, sink=content)
            content.seek(0)
            return content.read()


def _next_object(answers: BytesIO) -> GitObject:
    match answers.readline().split():
        case [kind, size] if kind in _BROKEN:
            answers.read(int(size) + 1)
            return GitObject(kind.decode())
        case [name, kind, size] if size.isdigit():
            return GitObject(kind.decode(), name.decode(), int(size))
        case _:
            return GitObject("missing")
