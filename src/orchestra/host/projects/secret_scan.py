"""Searches all that a push would send for the secrets that Orchestra knows: every new commit, tree and file."""

import asyncio
import os
import tempfile
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import IO

from orchestra.core.secrets.secret_search import SecretSearch
from orchestra.git.errors import GitFailed
from orchestra.git.run import run_git
from orchestra.host.concurrency import to_the_end
from orchestra.host.projects.known_secrets import KnownSecrets
from orchestra.host.projects.mirror import Fetched
from orchestra.host.projects.proposal import listed

# Objects are unpacked to a temporary file, a batch at a time. A small pack can unpack to any size.
BATCH_BYTES = 64 * 1024**2
UNPACKED_BYTES = 4 * 1024**3
CHUNK_BYTES = 1024**2
PLACES = 10


@dataclass(frozen=True)
class _Object:
    id: str
    kind: str
    size: int
    # One of its paths. Empty for a commit or a root folder.
    path: bytes


async def places_with_secrets(received: Path, fetched: Fetched, commit: str, secrets: KnownSecrets) -> list[str]:
    """Returns where the commits that the remote lacks hold a secret, in words that do not repeat it.

    A secret that the base's files already have does not count. It is a test's password, or it has leaked before.
    """
    new = [commit, *(f"^{tip}" for tip in fetched.tips)]
    objects = await _objects(received, *new)
    if sum(each.size for each in objects) > UNPACKED_BYTES:
        raise GitFailed(f"the commits hold over {UNPACKED_BYTES // 1024**3} GiB, too much to search for secrets")
    known = await secrets.on_host()
    for batch in _batches(objects):
        async with _unpacked(received, batch) as contents:
            contents.seek(0, os.SEEK_END)
            contents.writelines(each.path + b"\n" for each in batch)
            known += await secrets.found_by_server(contents)
    if not (hits := await _search(received, objects, search := SecretSearch(known))):
        return []
    suspects = SecretSearch(chain.from_iterable(hits.values()))
    in_base = await _search(received, await _objects(received, f"{fetched.base}^{{tree}}"), suspects)
    public = set(chain.from_iterable(in_base.values()))
    leaks = [each for each, found in hits.items() if found - public]
    return listed([await _place(received, new, each, search) for each in leaks[:PLACES]], len(leaks))


async def _place(received: Path, new: list[str], leak: _Object, search: SecretSearch) -> str:
    if leak.kind == "commit":
        return f"the message or the author of commit {leak.id[:8]}"
    path = leak.path.decode(errors="replace")
    if search.found_in([leak.path]):
        return "the name of a file or folder"
    if leak.kind == "tree":
        return f"the name of a file or folder in {path or 'the top folder'}"
    finding = ("log", "-m", "--no-patch", "--reverse", "--format=%H", f"--find-object={leak.id}", *new, "--")
    first = (await run_git(*finding, repository=received)).text[:8]
    return f"commit {first}, in the file {path}" if first else f"the file {path}"


async def _objects(received: Path, *revisions: str) -> list[_Object]:
    with tempfile.TemporaryFile(dir=received) as names, tempfile.TemporaryFile(dir=received) as facts:
        await run_git("rev-list", "--objects", *revisions, "--", repository=received, sink=names)
        form = "--batch-check=%(objectname) %(objecttype) %(objectsize) %(rest)"
        await run_git("cat-file", form, "--buffer", repository=received, feed=names, sink=facts)
        facts.seek(0)
        rows = (line.removesuffix(b"\n").split(b" ", 3) for line in facts)
        return [_Object(name.decode(), kind.decode(), int(size), path) for name, kind, size, path in rows]


async def _search(received: Path, objects: list[_Object], search: SecretSearch) -> dict[_Object, set[str]]:
    hits: dict[_Object, set[str]] = {}
    for batch in _batches(objects):
        async with _unpacked(received, batch) as contents:
            hits |= await to_the_end(asyncio.to_thread(_read, contents, batch, search))
    return hits


@asynccontextmanager
async def _unpacked(received: Path, batch: list[_Object]) -> AsyncIterator[IO[bytes]]:
    with tempfile.TemporaryFile(dir=received) as contents:
        names = "".join(f"{each.id}\n" for each in batch).encode()
        await run_git("cat-file", "--batch", "--buffer", repository=received, feed=names, sink=contents)
        yield contents


def _batches(objects: list[_Object]) -> Iterator[list[_Object]]:
    batch, size = list[_Object](), 0
    for each in objects:
        if batch and size + each.size > BATCH_BYTES:
            yield batch
            batch, size = [], 0
        batch.append(each)
        size += each.size
    yield batch


def _read(contents: IO[bytes], batch: list[_Object], search: SecretSearch) -> dict[_Object, set[str]]:
    """Searches the output of `git cat-file --batch`, which has a line before each object and a line break after it."""
    contents.seek(0)
    hits = {}
    for each in batch:
        if not contents.readline().startswith(each.id.encode()):
            raise GitFailed("the commits could not be searched for secrets")
        chunks = (contents.read(min(CHUNK_BYTES, left)) for left in range(each.size, 0, -CHUNK_BYTES))
        # A secret with a slash in it can be spread over the names of several folders.
        if found := search.found_in(chunks) | (search.found_in([each.path]) if b"/" in each.path else set()):
            hits[each] = found
        contents.read(1)
    return hits
