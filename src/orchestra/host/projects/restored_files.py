"""Keeps the agents' files in a restored checkout safe from `setup`, which has to run again there."""

import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from orchestra.host.projects.checkout import Checkout, entered
from orchestra.host.projects.places import Places
from orchestra.host.projects.records import amending, read_record
from orchestra.host.sandbox.starting import Sandbox

_LIST_BYTES = 256 * 1024 * 1024


@asynccontextmanager
async def set_aside(sandbox: Sandbox, places: Places, folder: str) -> AsyncIterator[None]:
    """The block finds no ignored file, as in a new clone. Afterwards every uncommitted file is as it was before.

    Meanwhile they are in a tar in the workspace. If the block is cut short, the next run goes on with that tar.
    """
    if not ((record := read_record(places, folder)) and record.is_restored):
        yield
        return
    name = f".{folder}.restored.tar"
    async with entered(sandbox, places.workspace, folder, writable=True) as checkout:
        tar = checkout.path.removesuffix(folder) + name
        if not _exists(places, name) and (paths := await _uncommitted(checkout)):
            await _run(checkout, "tar", "-C", checkout.path, "-cf", f"{tar}.new", "--null", "-T", "-", feed=paths)
            await _run(checkout, "mv", "--", f"{tar}.new", tar)
        await checkout.git("clean", "-ffdXq")
    yield
    async with entered(sandbox, places.workspace, folder, writable=True) as checkout:
        if _exists(places, name):
            await _run(checkout, "tar", "-C", checkout.path, "--no-same-owner", "-xpf", tar)
        with amending(places, folder) as record:
            record.is_restored = False
        await _run(checkout, "rm", "-f", "--", tar)


async def _uncommitted(checkout: Checkout) -> bytes:
    others = await checkout.git("ls-files", "-z", "--others", most_bytes=_LIST_BYTES)
    command = ("diff", "-z", "--name-only", "--no-renames", "--diff-filter=d", "--ignore-submodules", "HEAD", "--")
    changed = await checkout.git(*command, most_bytes=_LIST_BYTES)
    return b"".join(b"./%s\0" % path for path in (others.out + changed.out).split(b"\0") if path)


async def _run(checkout: Checkout, program: str, *operands: str, feed: bytes = b"") -> None:
    checkout.require(await checkout.program(program, *operands, feed=feed), program)


def _exists(places: Places, name: str) -> bool:
    return os.path.lexists(places.workspace / name)
