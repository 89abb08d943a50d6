"""Paths in a workspace, as the programs in its sandbox spell them.

The host must not let the kernel follow a link that an agent made: the target would be read among the host's files.
So links are followed here, and what comes out is opened one name at a time with following turned off.
"""

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path, PurePosixPath

MOST_LINKS = 40


def locate(workspace: Path, inside: str, path: str) -> Sequence[str] | None:
    """The names that lead from the workspace to the path, with no link among them. None if it leads outside."""
    if re.match(r"~([\w.-]*/|$)", path):
        return None
    root = list(PurePosixPath(inside).parts[1:])
    here, links = ([] if path.startswith("/") else root.copy()), 0
    ahead = path.split("/")[::-1]
    while ahead:
        name = ahead.pop()
        if name == "..":
            del here[-1:]
        elif name not in ("", "."):
            here.append(name)
            if here[: len(root)] != root[: len(here)] or "\0" in name:
                return None
            if len(here) > len(root) and (target := _link_target(workspace, here[len(root) :])) is not None:
                if (links := links + 1) > MOST_LINKS:
                    return None
                here = [] if target.startswith("/") else here[:-1]
                ahead += target.split("/")[::-1]
    return here[len(root) :] if len(here) >= len(root) else None


@contextmanager
def folder_of(workspace: Path, names: Sequence[str], *, create: bool = False) -> Iterator[int]:
    """A descriptor of the folder that those names lead to. Raises if one of them has become a link."""
    folder = os.open(workspace, os.O_RDONLY | os.O_DIRECTORY)
    try:
        for name in names:
            if create:
                with suppress(FileExistsError):
                    os.mkdir(name, dir_fd=folder)
            parent, folder = folder, os.open(name, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW, dir_fd=folder)
            os.close(parent)
        yield folder
    finally:
        os.close(folder)


def open_to_read(folder: int, name: str) -> int:
    """A descriptor for the caller to close. It follows no link, and does not wait for a FIFO's writer."""
    return os.open(name, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK | os.O_NOCTTY, dir_fd=folder)


def _link_target(workspace: Path, names: Sequence[str]) -> str | None:
    with suppress(OSError, UnicodeError), folder_of(workspace, names[:-1]) as folder:
        return os.readlink(names[-1], dir_fd=folder)
    return None
