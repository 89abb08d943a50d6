"""Answers what the server asks about remotes and workspaces."""

import asyncio
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Any

from orchestra.git.check_remote import check_remote
from orchestra.host import browsing, generation_folders
from orchestra.host.jobs import journal
from orchestra.host.limits import disk_use
from orchestra.host.projects import forge_polls, merges
from orchestra.host.projects.changes import read_changes
from orchestra.host.projects.paths import ChannelPaths, lock_on
from orchestra.host.projects.scratch import scratch_folder
from orchestra.host.projects.unsaved_work import leftovers
from orchestra.host.sandbox.spawn import Sandbox
from orchestra.protocol.projects import (
    CHANGES,
    CHECK_REMOTE,
    MERGES,
    RELEASE,
    REMOTE_VERSION,
    ReleaseResult,
    ReleaseWorkspace,
)
from orchestra.protocol.rpc import REFUSED, Peer, RpcError

DYING_S = 5.0

# Returns the tasks of a channel's generations and jobs, including those that are still shutting down.
Living = Callable[[str], list[asyncio.Task[Any]]]


def answer_on(peer: Peer, sandbox: Sandbox, living: Living, starts: Mapping[str, int]) -> None:
    """Registers the handlers of the server's project requests. `starts` counts each channel's generations so far."""
    peer.answer(CHECK_REMOTE, check_remote)
    peer.answer(CHANGES, partial(read_changes, sandbox))
    browsing.answer_on(peer, sandbox.data)
    peer.answer(REMOTE_VERSION, merges.read_version)
    peer.answer(MERGES, partial(merges.find_merges, sandbox.data))
    forge_polls.answer_on(peer)
    peer.answer(RELEASE, partial(_release, sandbox, living, starts))


async def _release(
    sandbox: Sandbox, living: Living, starts: Mapping[str, int], order: ReleaseWorkspace
) -> ReleaseResult:
    places, started = ChannelPaths(sandbox.data, order.channel), starts.get(order.channel)

    def require_vacant() -> None:
        if living(order.channel) or starts.get(order.channel) != started:
            raise RpcError(REFUSED, "an agent is still at work in this workspace")

    if dying := living(order.channel):
        await asyncio.wait(dying, timeout=DYING_S)
    async with lock_on(places.workspace):
        require_vacant()
        if not order.discard and (left := await leftovers(sandbox, places, order)):
            return ReleaseResult(left=left)
        # Without `discard`, journals stay until they expire, so that a closed channel's jobs can still be read.
        journals = await asyncio.to_thread(journal.folders_of, sandbox.data, order.channel) if order.discard else []
        try:
            async with scratch_folder(sandbox.data) as bin_:
                # Nothing is awaited from here to the last rename, so a reopened channel finds all or nothing.
                require_vacant()
                accounts = (sandbox.data / generation_folders.ROOT / order.channel).glob(f"*/{disk_use.FILE}")
                _move([*places.everything(), *journals, *accounts], bin_)
        except OSError as error:
            return ReleaseResult(left=[f"the host could not delete {error.filename}: {error.strerror}"])
    return ReleaseResult(left=[])


def _move(folders: list[Path], bin_: Path) -> None:
    for number, folder in enumerate(filter(Path.exists, folders)):
        # A folder that was made read-only cannot be given another parent.
        if not folder.is_symlink():
            folder.chmod(0o700)
        folder.rename(bin_ / str(number))
