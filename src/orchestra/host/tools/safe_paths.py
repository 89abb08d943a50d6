"""Resolves and opens paths in a workspace without letting a symbolic link lead outside it.

The kernel must not follow a link that an agent made, because it would look for the target among the host's files. So
links are resolved here, as the sandbox would see them, and the result is opened one component at a time with
O_NOFOLLOW.
"""

import os
import re
import uuid
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path, PurePosixPath
from typing import BinaryIO

MOST_LINKS = 40


def locate(workspace: Path, inside: str, path: str) -> Sequence[str] | None:
    """Resolves a path to its components below the workspace, none of them a link. Returns None if it leads outside.

    `inside` is the workspace's path as sandboxed programs see it.
    """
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
    """Opens the folder at these path components, and yields its descriptor. Raises if one has become a link."""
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
    """Opens a file without following a link or waiting for a FIFO's writer. The caller closes the descriptor."""
    return os.open(name, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK | os.O_NOCTTY, dir_fd=folder)


@contextmanager
def replacing(folder: int, name: str) -> Iterator[BinaryIO]:
    """Yields a new file that takes this name by one rename if the block succeeds. A link there is not followed."""
    draft = f".orchestra-{uuid.uuid4().hex}"
    try:
        with os.fdopen(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o666, dir_fd=folder), "wb") as file:
            yield file
        os.replace(draft, name, src_dir_fd=folder, dst_dir_fd=folder)
    finally:
        with suppress(FileNotFoundError):
            os.unlink(draft, dir_fd=folder)


def _link_target(workspace: Path, names: Sequence[str]) -> str | None:
    with suppress(OSError, UnicodeError), folder_of(workspace, names[:-1]) as folder:
        return os.readlink(names[-1], dir_fd=folder)
    return None
