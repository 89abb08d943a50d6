"""Deletes what a host has kept for an agent that was deleted. Its files in workspaces are the channel's, and stay."""

import asyncio
from collections.abc import Collection
from pathlib import Path
from typing import Any

from orchestra.host import generation_folders
from orchestra.host.projects.scratch import erase
from orchestra.host.runners.acp import homes
from orchestra.protocol.messages import Empty
from orchestra.protocol.rpc import REFUSED, RpcError

_DYING_S = 10.0
# Each has a folder CHANNEL/AGENT.
_BY_CHANNEL = ("shell-homes", "mcp-homes", generation_folders.ROOT)


async def forget_agent(data: Path, agent: str, dying: Collection[asyncio.Task[Any]]) -> Empty:
    """Waits for the agent's generations and jobs, `dying`, which could still write in its homes.

    The server starts no agent with this handle here until it has the answer.
    """
    if dying and (await asyncio.wait(dying, timeout=_DYING_S))[1]:
        raise RpcError(REFUSED, "it is still at work")
    if left := await asyncio.to_thread(_delete_folders, data, agent):
        raise RpcError(REFUSED, f"could not delete {left[0]}")
    return Empty()


def _delete_folders(data: Path, agent: str) -> list[Path]:
    """Returns those that are still there."""
    folders = [data / homes.ROOT / agent, *(each for root in _BY_CHANNEL for each in (data / root).glob(f"*/{agent}"))]
    for folder in filter(Path.exists, folders):
        erase(folder)
    return list(filter(Path.exists, folders))
