"""Adds a channel's project settings to the programs that agents run: variables, mounts and a git identity."""

import os
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from orchestra.host.projects.paths import ChannelPaths
from orchestra.host.sandbox.launch import HOME, WORKSPACE, Bind, Launch
from orchestra.host.sandbox.program_files import find_program
from orchestra.host.sandbox.spawn import Sandbox
from orchestra.host.tools.safe_paths import folder_of
from orchestra.protocol.remotes import ProjectOrder

# `setup` runs once for a whole crew, so its home is also the home of their shells.
SETUP_HOME = "/home/setup"
# A coding agent keeps its own home, so these variables point its commands to what `setup` has installed.
_IN_THE_HOME = {
    "PYTHONUSERBASE": ".local",
    "GOPATH": "go",
    "CARGO_HOME": ".cargo",
    "GRADLE_USER_HOME": ".gradle",
    "PLAYWRIGHT_BROWSERS_PATH": ".cache/ms-playwright",
}
_HOME_PREFIX = re.compile(r"^(~|\$HOME|\$\{HOME\})(?=/)")
_THE_SANDBOXES_OWN = [Path(name) for name in ("/proc", "/sys", "/dev", "/run/orchestra", WORKSPACE, SETUP_HOME)]


def surround(
    launch: Launch,
    projects: Sequence[ProjectOrder],
    sandbox: Sandbox,
    places: ChannelPaths,
    agent: str,
    *,
    keeps_home: bool,
) -> Launch:
    """Returns a launch with the projects' variables and mounts added. This function blocks.

    The launch's own variables override the projects'.
    """
    home = sandbox.inside(places.setup_home, SETUP_HOME)
    given = {name: _expanded(value, project, home) for project in projects for name, value in project.env.items()}
    env = {name: f"{home}/{folder}" for name, folder in _IN_THE_HOME.items()} if keeps_home else {"HOME": home}
    env |= {"GIT_EDITOR": "true"} | {name: value for name, value in given.items() if name not in ("HOME", "PATH")}
    for role in ("AUTHOR", "COMMITTER"):
        env |= {f"GIT_{role}_NAME": agent, f"GIT_{role}_EMAIL": f"{agent}@orchestra.invalid"}
    folders = [_expanded(folder, each, home) for each in projects for folder in each.env.get("PATH", "").split(":")]
    path = [folder for folder in folders if folder not in ("", "$PATH", "${PATH}")]
    named = [mount for each in projects for mount in each.mounts if not mount_fault(mount, places.data)]
    mounts = [_on_host(mount) for mount in named]
    places.setup_home.mkdir(mode=0o700, parents=True, exist_ok=True)
    if sandbox.state == "on":
        # It is mounted only if it exists, and a program may outlive a checkout that did not borrow.
        places.objects.mkdir(mode=0o700, parents=True, exist_ok=True)
    for mount in named:
        _link_into(places.setup_home, mount)
    return replace(
        launch,
        command=_with_its_interpreter(launch) if path else launch.command,
        env=env | dict(launch.env),
        path=[*launch.path, *path, *([] if keeps_home else [f"{home}/.local/bin"])],
        binds=[*launch.binds, Bind(places.setup_home, SETUP_HOME, writable=True)],
        shown=[*launch.shown, *mounts, *(mount.resolve() for mount in mounts)],
    )


def mount_fault(mount: str, data: Path) -> str | None:
    """Returns why a project's mount cannot be used, or None if it can."""
    try:
        named = _on_host(mount)
        real, home = named.resolve(strict=True), Path.home().resolve()
    except (OSError, RuntimeError):
        return "the host has no such folder"
    if real.is_relative_to(data) or named.is_relative_to(data) or data.is_relative_to(real):
        return "it would show the host's data folder"
    if home.is_relative_to(real):
        return "it would show the whole home"
    for path in (named, real):
        covers = any(own.is_relative_to(path) for own in (*_THE_SANDBOXES_OWN, Path(HOME), Path("/tmp")))
        if covers or any(path.is_relative_to(own) for own in _THE_SANDBOXES_OWN):
            return "the sandbox has a folder of its own there"
    return None


def _on_host(mount: str) -> Path:
    return Path(os.path.normpath(Path(mount).expanduser()))


def _link_into(home: Path, mount: str) -> None:
    """Links a mount below `~` into the shared home, so that `. ~/.nvm/nvm.sh` works.

    It is a link and not a mount, because agents could replace a mount point's parent folders.
    """
    start, *names = Path(os.path.normpath(mount)).parts
    if start == "~" and names:
        with suppress(OSError), folder_of(home, names[:-1], create=True) as folder:
            os.symlink(_on_host(mount), names[-1], dir_fd=folder)


def _expanded(value: str, project: ProjectOrder, home: str) -> str:
    """Expands a leading `~` in a value: to the host's home for a path in a mount, and otherwise to the shared home."""
    if not (value := _HOME_PREFIX.sub("~", value)).startswith("~/"):
        return value
    in_a_mount = any(f"{value}/".startswith(f"{mount}/") for mount in project.mounts)
    return f"{Path.home() if in_a_mount else home}{value[1:]}"


def _with_its_interpreter(launch: Launch) -> Sequence[str]:
    """Returns the command with its `#!/usr/bin/env` interpreter resolved on the host.

    A coding agent needs the host's Node, whichever version the project puts on PATH.
    """
    name, *arguments = launch.command
    if (program := find_program(name, launch.env.get("PATH"))) is None:
        return launch.command
    try:
        with program.open("rb") as file:
            words = os.fsdecode(file.readline(256)).split()
    except OSError:
        return launch.command
    if len(words) == 2 and words[0] == "#!/usr/bin/env" and (found := find_program(words[1], launch.env.get("PATH"))):
        return [str(found), str(program), *arguments]
    return launch.command
