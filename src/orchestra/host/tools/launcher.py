"""Installs the folder that puts `orchestra agent` on a program's PATH. It holds no token, so generations share it."""

import shlex
from importlib.resources import files
from pathlib import Path

from orchestra.host.sandbox.program_files import PYTHON

FOLDER = "agent-bin"


def install(data: Path) -> Path:
    folder = data / FOLDER
    folder.mkdir(parents=True, exist_ok=True)
    # -I keeps the workspace and its variables off the module path.
    script = f'#!/bin/sh\nexec {shlex.quote(str(PYTHON))} -I -S -X utf8 "$0.py" "$@"\n'
    _keep(folder / "orchestra", script.encode(), 0o755)
    _keep(folder / "orchestra.py", files(__package__).joinpath("agent_command.py").read_bytes(), 0o644)
    return folder


def _keep(path: Path, content: bytes, mode: int) -> None:
    """Writes a file atomically if its content differs, because a running program may be reading it."""
    if not path.exists() or path.read_bytes() != content:
        draft = path.with_name(f".{path.name}.tmp")
        draft.write_bytes(content)
        draft.chmod(mode)
        draft.replace(path)
