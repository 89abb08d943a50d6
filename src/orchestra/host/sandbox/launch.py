"""Describes a program to start and what it may see, and defines the errors of starting one."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

WORKSPACE = "/workspace"
HOME = "/home/agent"
# No channel's name starts with a dot.
OBJECTS = ".objects"

Streams = Literal[
    "pipes",
    "output",  # pipes for stdout and stderr, and nothing on stdin
    "terminal",  # the caller's own streams
]


class CannotStart(Exception):
    """A program did not start. The message can be shown to people and agents."""


class NoSandbox(CannotStart):
    """The host has no sandbox, so it refuses to run any program."""


class NoSuchProgram(CannotStart):
    """The command's program is not installed on this host."""


@dataclass(frozen=True)
class Bind:
    """A bind mount of a host file or folder at `target`. An agent must not be able to replace any part of `source`."""

    source: Path
    target: str
    writable: bool = False


def borrowed_objects(workspace: Path) -> Bind:
    """Returns the read-only mount of the git objects that a workspace's checkouts borrow.

    It lies beside the workspace both on the host and in a sandbox, so that one relative path leads to it in both.
    """
    return Bind(workspace.parent / OBJECTS / workspace.name, f"/{OBJECTS}/{workspace.name}")


@dataclass(frozen=True)
class JoinedNetwork:
    """A network namespace that a program joins."""

    # The command that enters the namespace and then runs the rest of its arguments.
    enter: Sequence[str]
    # The variables that point programs to the namespace's proxy. They override the program's own.
    env: Mapping[str, str]


@dataclass(frozen=True)
class Launch:
    """A program to start, with its environment and mounts.

    It starts in the workspace. Without one, it starts in an empty folder that no other program can write.
    """

    command: Sequence[str]
    home: Path
    workspace: Path | None = None
    env: Mapping[str, str] = field(default_factory=dict, repr=False)
    binds: Sequence[Bind] = ()
    # Folders to put first on the program's PATH, as the program sees them.
    path: Sequence[str] = ()
    streams: Streams = "pipes"
    line_bytes: int = 64 * 1024
    # Untrusted arguments, which follow `command`. A file that `command` names is mounted, and one that these name is
    # not.
    operands: Sequence[str] = ()
    # Folders of the host to mount read-only at the same path.
    shown: Sequence[Path] = ()
    # None gives it a network of its own, with only loopback. "host" shares the host's, and is not for agents.
    network: JoinedNetwork | Literal["host"] | None = None
