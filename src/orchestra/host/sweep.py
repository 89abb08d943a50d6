"""Deletes what a host no longer needs: a crash's scratch folders, old generations' folders and old downloads."""

import asyncio
from contextlib import suppress
from pathlib import Path

from orchestra.core.names import names_a_thread
from orchestra.host import generation_folders
from orchestra.host.projects import download_caches, scratch
from orchestra.host.projects.ignored_files import mcp_files
from orchestra.host.projects.paths import ChannelPaths
from orchestra.host.skills import stored

EVERY_S = 3600.0


async def keep_swept(data: Path, debris: list[Path]) -> None:
    for left in debris:
        await asyncio.to_thread(scratch.erase, left)
    while True:
        await asyncio.to_thread(generation_folders.sweep, data / generation_folders.ROOT)
        await download_caches.sweep(data)
        await sweep_mcp_homes(data)
        await stored.sweep(data)
        await asyncio.sleep(EVERY_S)


async def sweep_mcp_homes(data: Path) -> None:
    """Deletes what MCP servers downloaded in threads that have long been idle, and have no workspace to go with."""

    def is_unused(places: ChannelPaths) -> bool:
        return not (places.workspace.exists() or (data / generation_folders.ROOT / places.channel).exists())

    for homes in await asyncio.to_thread(lambda: list(data.glob("mcp-homes/*"))):
        places = ChannelPaths(data, homes.name)
        with suppress(OSError):
            if names_a_thread(homes.name) and is_unused(places) and not await asyncio.to_thread(mcp_files, places):
                async with scratch.scratch_folder(data) as bin_:
                    # A generation may have started meanwhile.
                    if is_unused(places):
                        homes.rename(bin_ / "homes")
