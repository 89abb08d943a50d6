"""Lists the files in a folder that agents write. It follows no link, even one that appears meanwhile."""

import os
import stat
from collections.abc import Iterator
from pathlib import Path, PurePath
from typing import NamedTuple

from orchestra.core.projects.workspaces import is_cache_file, is_cache_folder

DEPTH = 100
_FOLDER = os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW


class FileEntry(NamedTuple):
    path: PurePath
    # None for what could not be read.
    status: os.stat_result | None
    # The descriptor of the entry's folder, which stays open only until the next entry is taken.
    parent: int

    @property
    def is_folder(self) -> bool:
        return self.status is not None and stat.S_ISDIR(self.status.st_mode)


def walk(root: Path, below: PurePath) -> Iterator[FileEntry]:
    """Yields `below` and all in it, each folder before its entries, with paths from `root`. Caches are left out."""
    opened = [os.open(root, os.O_RDONLY | os.O_DIRECTORY)]
    try:
        for name in below.parent.parts:
            opened.append(os.open(name, _FOLDER, dir_fd=opened[-1]))
    except FileNotFoundError:
        return
    except OSError:
        yield FileEntry(below, None, opened[-1])
    else:
        yield from _walk(below, opened[-1])
    finally:
        for descriptor in opened:
            os.close(descriptor)


def _walk(path: PurePath, parent: int) -> Iterator[FileEntry]:
    descriptor = None
    try:
        status = os.stat(path.name, dir_fd=parent, follow_symlinks=False)
        if not stat.S_ISDIR(status.st_mode):
            if (stat.S_ISREG(status.st_mode) or stat.S_ISLNK(status.st_mode)) and not is_cache_file(str(path)):
                yield FileEntry(path, status, parent)
        elif len(path.parts) > DEPTH:
            yield FileEntry(path, None, parent)
        else:
            descriptor = os.open(path.name, _FOLDER, dir_fd=parent)
            names = [each.name for each in os.scandir(descriptor)]
            if is_cache_folder(str(path), names):
                return
            yield FileEntry(path, status, parent)
            # Git writes an object before any reference to it. So a copy in this order has all that it refers to.
            for name in sorted(names, key=lambda name: (name == ".git", name == "objects", name)):
                yield from _walk(path / name, descriptor)
    except FileNotFoundError:
        return
    except OSError:
        yield FileEntry(path, None, parent)
    finally:
        if descriptor is not None:
            os.close(descriptor)
