"""What a host keeps for a channel, and the locks on it."""

import asyncio
import os
import stat
from dataclasses import dataclass
from pathlib import Path
from weakref import WeakValueDictionary

from orchestra.host.tools.safe_paths import folder_of

# One host program holds a data folder, so locks in its memory are enough.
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
    def records(self) -> Path:
        return self.data / "checkouts" / self.channel

    @property
    def setup_home(self) -> Path:
        return self.data / "setup-homes" / self.channel

    @property
    def shell_homes(self) -> list[Path]:
        """The `shell` tool has the first in a channel with projects. Elsewhere each agent has its own."""
        return [self.setup_home, *sorted(self.data.glob(f"shell-homes/{self.channel}/*"))]

    def everything(self) -> list[Path]:
        """The workspace comes first: checkouts that had lost their records would count as strangers' files."""
        homes = [self.data / kind / self.channel for kind in ("shell-homes", "mcp-homes")]
        sessions = [agent / "channels" / self.channel for agent in (self.data / "coding-agents").glob("*")]
        return [self.workspace, self.records, self.setup_home, *homes, *sessions]

    def holds_checkout(self, folder: str) -> bool:
        """A real folder with a `.git`. A link in its place is not followed."""
        try:
            with folder_of(self.workspace, [folder]) as descriptor:
                return not stat.S_ISLNK(os.stat(".git", dir_fd=descriptor, follow_symlinks=False).st_mode)
        except OSError:
            return False
