"""What to start, and what it may see."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

WORKSPACE = "/workspace"
HOME = "/home/agent"

Streams = Literal[
    "pipes",
    "output",  # pipes for stdout and stderr, and nothing on stdin
    "terminal",  # the caller's own streams
]


class CannotStart(Exception):
    """The program did not start. The message is fit for people and agents."""


class NoSandbox(CannotStart):
    """This host runs no program at all."""


class NoSuchProgram(CannotStart):
    """The command's program is not installed on this host."""


@dataclass(frozen=True)
class Bind:
    """Shows a file or folder of the host at `target`. No part of `source` may be one that an agent can replace."""

    source: Path
    target: str
    writable: bool = False


@dataclass(frozen=True)
class Launch:
    """The program starts in the workspace, or without one in an empty folder that no other program can write."""

    command: Sequence[str]
    home: Path
    workspace: Path | None = None
    env: Mapping[str, str] = field(default_factory=dict, repr=False)
    binds: Sequence[Bind] = ()
    # Folders to put first on its PATH, as it sees them.
    path: Sequence[str] = ()
    streams: Streams = "pipes"
    line_bytes: int = 64 * 1024
    # An agent's words, which follow the command. A file that `command` names is shown, and one that these name is not.
    operands: Sequence[str] = ()
    # Folders of the host to show read-only where they lie.
    shown: Sequence[Path] = ()
    network: bool = True
