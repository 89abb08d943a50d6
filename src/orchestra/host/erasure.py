"""Deletes the host's copies of an erased conversation, and the files of a deleted agent."""

import asyncio
import os
import stat
from collections.abc import Collection, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from orchestra.core import limits
from orchestra.core.erasure.occurrences import Occurrences
from orchestra.core.messages.attachments import FOLDER, safe_name
from orchestra.host import generation_folders
from orchestra.host.context_folder import LANES
from orchestra.host.projects.check_results import kept_runs_folder, mask_runs
from orchestra.host.projects.paths import ChannelPaths
from orchestra.host.projects.scratch import erase
from orchestra.host.runners.acp import homes
from orchestra.host.tools.safe_paths import folder_of, open_to_read
from orchestra.protocol.erasure import Forget
from orchestra.protocol.rpc import REFUSED, RpcError
from orchestra.protocol.turns import Empty, StartGeneration

DYING_S = 10.0

# The top-level folders that have a subfolder CHANNEL/AGENT.
_BY_CHANNEL = ("shell-homes", "mcp-homes", generation_folders.ROOT)


async def forget(data: Path, lives: Mapping[asyncio.Task[None], StartGeneration], order: Forget) -> Empty:
    """Deletes a channel's copies of erased text, once its generations have ended.

    The server starts no generation of the channel on this host until it has the answer.
    """
    dying = [life for life, started in lives.items() if started.channel == order.channel]
    await _require_ended(dying, "an agent is still at work in this channel")
    if order.texts or order.files:
        await asyncio.to_thread(_clean_attachments, ChannelPaths(data, order.channel).workspace, order)
    if order.texts:
        await asyncio.to_thread(mask_runs, ChannelPaths(data, order.channel), Occurrences(order.texts))
    await asyncio.to_thread(_delete, data, order)
    return Empty()


def _delete(data: Path, order: Forget) -> None:
    """Deletes a channel's sessions, inboxes and transcripts, and the results of its checks."""
    runners = data / generation_folders.ROOT / order.channel
    doomed = [homes.channel_folder(data, agent.name, order.channel) for agent in (data / homes.ROOT).glob("*")]
    # A job outlasts its generation, and may still need the rest of that generation's folder.
    names = (generation_folders.INBOX, *(f"{lane}.md" for lane in LANES))
    doomed += [runners] if order.whole else [file for name in names for file in runners.glob(f"*/*/{name}")]
    # What checks wrote is kept for as long as what jobs wrote.
    doomed += [] if order.keeps_jobs else [kept_runs_folder(ChannelPaths(data, order.channel))]
    _erase_all(doomed)


def _clean_attachments(workspace: Path, order: Forget) -> None:
    """Deletes the copies of redacted files, and takes the texts out of the other copies and their names."""
    texts = Occurrences(order.texts)
    in_names = Occurrences(safe_name(0, text).partition("-")[2] for text in order.texts)
    # No link is followed, since agents write here.
    with suppress(FileNotFoundError, NotADirectoryError), folder_of(workspace, [FOLDER]) as folder:
        for entry in list(os.scandir(folder)):
            number, _, name = entry.name.partition("-")
            if not (number.isdecimal() and entry.is_file(follow_symlinks=False)):
                continue
            if int(number) in order.files:
                os.unlink(entry.name, dir_fd=folder)
                continue
            if order.texts:
                _overwrite(folder, entry.name, texts)
            if (masked := in_names.masked(name)) != name:
                os.replace(entry.name, safe_name(int(number), masked), src_dir_fd=folder, dst_dir_fd=folder)


def _overwrite(folder: int, name: str, texts: Occurrences) -> None:
    """Masks these texts in a file.

    It keeps the modification time, which tells whether an agent has changed the file.
    """
    before = os.stat(name, dir_fd=folder, follow_symlinks=False)
    with os.fdopen(open_to_read(folder, name), "rb") as file:
        [cleaned] = texts.overwritten([old := file.read(limits.ATTACHMENT_BYTES)])
        if cleaned != old:
            os.fchmod(file.fileno(), before.st_mode | stat.S_IWUSR)
    if cleaned != old:
        with os.fdopen(os.open(name, os.O_WRONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=folder), "wb", 0) as copy:
            copy.write(cleaned)
            os.utime(copy.fileno(), ns=(before.st_atime_ns, before.st_mtime_ns))


async def forget_agent(data: Path, agent: str, dying: Collection[asyncio.Task[Any]]) -> Empty:
    """Deletes an agent's files, once its generations and jobs (`dying`) can no longer write to them.

    The server starts no agent with this handle on this host until it has the answer.
    """
    await _require_ended(dying, "it is still at work")
    await asyncio.to_thread(_delete_folders, data, agent)
    return Empty()


def _delete_folders(data: Path, agent: str) -> None:
    by_channel = [each for root in _BY_CHANNEL for each in (data / root).glob(f"*/{agent}")]
    _erase_all([data / homes.ROOT / agent, *by_channel])


async def _require_ended(dying: Collection[asyncio.Task[Any]], refusal: str) -> None:
    if dying and (await asyncio.wait(dying, timeout=DYING_S))[1]:
        raise RpcError(REFUSED, refusal)


def _erase_all(paths: list[Path]) -> None:
    """Deletes all that it can of these paths, and then refuses if any is left."""
    for path in filter(Path.exists, paths):
        erase(path)
    if left := list(filter(Path.exists, paths)):
        raise RpcError(REFUSED, f"could not delete {left[0]}")
