"""Prepares the environment variables and mounts that a coding agent's process starts with."""

import json
import os
from collections.abc import Mapping, Sequence
from pathlib import Path, PurePosixPath
from typing import Any

from orchestra.host.generation_resources import GenerationResources
from orchestra.host.runners.interface import TurnFailed
from orchestra.host.sandbox.launch import HOME, Bind
from orchestra.host.state_files import write_whole
from orchestra.host.tools.safe_paths import folder_of

# The timeout for a call to Orchestra's tools. It is longer than any card waits, and short enough for JavaScript's
# timers, which overflow after 24 days.
TOOL_WAIT_S = 14 * 24 * 3600
INSIDE = "/run/coding-agent"


class Setup:
    """The environment and mounts of a coding agent's process, which a dialect fills in. Its methods write files."""

    def __init__(
        self, resources: GenerationResources, home: Path, folder: Path, env: Mapping[str, str], preamble: str
    ) -> None:
        self.env = dict(env)
        self.binds: list[Bind] = []
        self.preamble = preamble
        self.url, self.headers = resources.endpoint()
        self.workspace = resources.workspace_inside
        self.is_sandboxed = resources.sandbox.state == "on"
        # A program's own search runs at its provider, where the proxy cannot judge it.
        self.may_search = resources.may_search
        # Whether the program gets the preamble and the tools from its configuration, and not over ACP.
        self.has_preamble = self.has_tools = False
        self._resources = resources
        self._home = home
        self._folder = folder
        self.by_default(NO_BROWSER="1")
        self.keep_apart(".cache/", ".local/state/")

    def by_default(self, **variables: str) -> None:
        self.env = variables | self.env

    def merge_json(self, variable: str, ours: Mapping[str, Any]) -> None:
        """Merges Orchestra's settings over the JSON object that the runner's `env` has in the same variable."""
        try:
            theirs = json.loads(self.env.get(variable) or "{}")
        except ValueError:
            theirs = None
        if not isinstance(theirs, dict):
            raise TurnFailed(f"{variable}, in its runner's `env`, must be a JSON object")
        self.env[variable] = json.dumps(_merged(theirs, ours))

    def keep_apart(self, *paths: str) -> None:
        """Mounts a per-channel file or folder over each of these paths in the shared home.

        A folder's ends in a slash.
        """
        for path in paths if self.is_sandboxed else ():
            source = self._kept(path)
            source.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            source.mkdir(exist_ok=True) if path.endswith("/") else source.touch()
            self._bind(source, f"{HOME}/{path.strip('/')}", writable=True)

    def locate_kept(self, path: str) -> tuple[Path, Sequence[str]]:
        """Locates on the host a path given to `keep_apart`.

        Returns a trusted folder, and the untrusted names below it.
        """
        return (self._kept(path), ()) if self.is_sandboxed else (self._home, PurePosixPath(path).parts)

    def own_folder(self, name: str) -> str:
        """Mounts a persistent folder for this channel alone, and returns its path as the program sees it."""
        (source := self._folder / "kept" / name).mkdir(mode=0o700, parents=True, exist_ok=True)
        return self._bind(source, f"{INSIDE}/{name}", writable=True)

    def settings(self, name: str, files: Mapping[str, str], *, at: str = "") -> str:
        """Mounts these files read-only for this agent and channel, and returns their folder as the program sees it."""
        (source := self._folder / "settings" / name).mkdir(mode=0o700, parents=True, exist_ok=True)
        for file, text in files.items():
            write_whole(source / file, text)
        return self._bind(source, at or f"{INSIDE}/{name}")

    def _kept(self, path: str) -> Path:
        # The layout is flat, so that no mount source is inside another, where the agent could replace it.
        return self._folder / "kept" / path.strip("/").replace("/", "--")

    def _bind(self, source: Path, target: str, *, writable: bool = False) -> str:
        if self.is_sandboxed:
            for root, inside in ((self._home, HOME), (self._resources.workspace, self.workspace)):
                if PurePosixPath(target).is_relative_to(inside):
                    _make_mount_point(root, PurePosixPath(target).relative_to(inside), is_folder=source.is_dir())
            self.binds.append(Bind(source, target, writable))
        return self._resources.sandbox.inside(source, target)


def _make_mount_point(root: Path, path: PurePosixPath, *, is_folder: bool) -> None:
    """Creates a mount point without following links. Bubblewrap would follow a link that an agent had put there."""
    root.mkdir(mode=0o700, parents=True, exist_ok=True)
    try:
        with folder_of(root, path.parts if is_folder else path.parent.parts, create=True) as folder:
            if not is_folder:
                flags = os.O_CREAT | os.O_WRONLY | os.O_NOFOLLOW | os.O_NONBLOCK
                os.close(os.open(path.name, flags, 0o600, dir_fd=folder))
    except OSError as error:
        kind = "folder" if is_folder else "file"
        raise TurnFailed(f"on its host, {root / path} must be a plain {kind} ({error.strerror}); remove it") from None


def _merged(theirs: Any, ours: Any) -> Any:
    if isinstance(theirs, dict) and isinstance(ours, Mapping):
        return theirs | {key: _merged(theirs.get(key), value) for key, value in ours.items()}
    return [*theirs, *ours] if isinstance(theirs, list) and isinstance(ours, list) else ours
