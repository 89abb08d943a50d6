"""The paths of a channel's files on a host, and the locks on them."""

import asyncio
import os
import stat
from dataclasses import dataclass
from pathlib import Path
from weakref import WeakValueDictionary

from orchestra.host.sandbox.launch import borrowed_objects
from orchestra.host.tools.safe_paths import folder_of

# Only one host process uses a data folder, so locks in its memory are enough.
_locks: WeakValueDictionary[Path, asyncio.Lock] = WeakValueDictionary()


def lock_on(path: Path) -> asyncio.Lock:
    return _locks.setdefault(path, asyncio.Lock())


@dataclass(frozen=True)
class ChannelPaths:
    data: Path
    channel: str

    @property
    def workspace(self) -> Path:
        return self.data / "workspaces" / self.channel

    @property
    def objects(self) -> Path:
        return borrowed_objects(self.workspace).source

    @property
    def records(self) -> Path:
        return self.data / "checkouts" / self.channel

    @property
    def setup_home(self) -> Path:
        return self.data / "setup-homes" / self.channel

    @property
    def shell_homes(self) -> list[Path]:
        """The homes of the `shell` tool: the one shared in a channel with projects, then each agent's own."""
        return [self.setup_home, *sorted(self.data.glob(f"shell-homes/{self.channel}/*"))]

    @property
    def mcp_homes(self) -> list[Path]:
        return sorted(self.data.glob(f"mcp-homes/{self.channel}/*/*"))

    def everything(self) -> list[Path]:
        """Returns every folder of the channel, in the order in which to delete them.

        The workspace comes first, because a checkout that had lost its record would count as unknown files.
        """
        homes = [self.data / kind / self.channel for kind in ("shell-homes", "mcp-homes")]
        sessions = [agent / "channels" / self.channel for agent in (self.data / "coding-agents").glob("*")]
        return [self.workspace, self.objects, self.records, self.setup_home, *homes, *sessions]

    def holds_checkout(self, folder: str) -> bool:
        """Returns whether the workspace has a real folder of this name with a `.git`. Links are not followed."""
        try:
            with folder_of(self.workspace, [folder]) as descriptor:
                return not stat.S_ISLNK(os.stat(".git", dir_fd=descriptor, follow_symlinks=False).st_mode)
        except OSError:
            return False
