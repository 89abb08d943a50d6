"""What a channel's projects add to the programs that agents run: variables, mounts, and a name to commit under."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from orchestra.host.projects.places import Places
from orchestra.host.sandbox.installations import find_program
from orchestra.host.sandbox.launch import HOME, WORKSPACE, Bind, Launch
from orchestra.protocol.remotes import ProjectOrder

# `setup` runs once for a whole crew, and what it installs in its home must lie at the same path for all of them.
SETUP_HOME = "/home/setup"
_THE_SANDBOXES_OWN = [Path(name) for name in ("/proc", "/sys", "/dev", "/run/orchestra", WORKSPACE, SETUP_HOME)]


def surround(launch: Launch, projects: Sequence[ProjectOrder], places: Places, agent: str) -> Launch:
    """Blocks. The launch's own variables outrank the projects'."""
    env = {name: _expanded(value, project) for project in projects for name, value in project.env.items()}
    env = {name: value for name, value in env.items() if name not in ("HOME", "PATH")}
    for role in ("AUTHOR", "COMMITTER"):
        env |= {f"GIT_{role}_NAME": agent, f"GIT_{role}_EMAIL": f"{agent}@orchestra.invalid"}
    folders = [_expanded(each, project) for project in projects for each in project.env.get("PATH", "").split(":")]
    path = [folder for folder in folders if folder not in ("", "$PATH", "${PATH}")]
    mounts = [_on_host(mount) for each in projects for mount in each.mounts if not mount_fault(mount, places.data)]
    places.setup_home.mkdir(mode=0o700, parents=True, exist_ok=True)
    return replace(
        launch,
        command=_with_its_interpreter(launch) if path else launch.command,
        env=env | dict(launch.env),
        path=[*launch.path, *path],
        binds=[*launch.binds, Bind(places.setup_home, SETUP_HOME, writable=True)],
        shown=[*launch.shown, *mounts, *(mount.resolve() for mount in mounts)],
        network=launch.network and all(project.network for project in projects),
    )


def mount_fault(mount: str, data: Path) -> str | None:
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


def _expanded(value: str, project: ProjectOrder) -> str:
    """In the sandbox `~` is another folder, and a mount lies where it does on the host."""
    in_a_mount = value.startswith("~/") and any(f"{value}/".startswith(f"{mount}/") for mount in project.mounts)
    return os.path.expanduser(value) if in_a_mount else value  # noqa: PTH111


def _with_its_interpreter(launch: Launch) -> Sequence[str]:
    """A coding agent that starts with `#!/usr/bin/env node` needs the host's Node, whichever the project wants."""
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
