"""Deletes what a host has kept of a channel's conversation."""

import asyncio
from collections.abc import Mapping
from pathlib import Path

from orchestra.host import generation_folders
from orchestra.host.context import LANES
from orchestra.host.projects.scratch import erase
from orchestra.host.runners.acp import homes
from orchestra.protocol.forgetting import Forget
from orchestra.protocol.messages import Empty, StartGeneration
from orchestra.protocol.rpc import REFUSED, RpcError

DYING_S = 10.0


async def forget(data: Path, lives: Mapping[asyncio.Task[None], StartGeneration], order: Forget) -> Empty:
    """The server starts no generation of the channel here until this is answered."""
    dying = [life for life, started in lives.items() if started.channel == order.channel]
    if dying and (await asyncio.wait(dying, timeout=DYING_S))[1]:
        raise RpcError(REFUSED, "an agent is still at work in this channel")
    if left := await asyncio.to_thread(_delete, data, order):
        raise RpcError(REFUSED, f"could not delete {left[0]}")
    return Empty()


def _delete(data: Path, order: Forget) -> list[Path]:
    """Returns what is still there."""
    runners = data / generation_folders.ROOT / order.channel
    doomed = [homes.channel_folder(data, agent.name, order.channel) for agent in (data / homes.ROOT).glob("*")]
    # A job outlasts its generation, and may still need the rest of that one's folder.
    names = (generation_folders.INBOX, *(f"{lane}.md" for lane in LANES))
    doomed += [runners] if order.whole else [file for name in names for file in runners.glob(f"*/*/{name}")]
    for path in filter(Path.exists, doomed):
        erase(path)
    return list(filter(Path.exists, doomed))
