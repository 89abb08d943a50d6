"""The tools that list and search files."""

import os
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from orchestra.core.redaction import Redactor
from orchestra.host.sandbox.capture import capture
from orchestra.host.sandbox.launch import WORKSPACE, Bind, Launch
from orchestra.host.sandbox.starting import Sandbox
from orchestra.host.tools.confinement import folder_of, locate
from orchestra.host.tools.outcome import ToolFailed
from orchestra.protocol.host_tools import ListArguments, SearchArguments

ENTRIES = 1000
MATCHES = 200
LINE_CHARS = 300
SEARCH_S = 20.0
SEARCH_BYTES = 4 * 1024 * 1024
# Entered only when the path names them.
BULKY = (".git", "node_modules", ".venv", "__pycache__")
# A short pattern can ask for gigabytes, as well as for hours.
_GREP = 'ulimit -v 1048576 2>/dev/null; cd "$1" && shift && exec grep "$@"'


def list_files(workspace: Path, inside: str, arguments: ListArguments) -> str:
    """Blocks. Goes level by level, so that what a limit leaves out is the deepest."""
    start = tuple(_names(workspace, inside, arguments.path))
    found: list[str] = []
    ahead = deque([start])
    while ahead and len(found) <= ENTRIES:
        names = ahead.popleft()
        try:
            for name, is_folder in _entries(workspace, names):
                found.append("/".join([*names, name]) + "/" * is_folder)
                if len(found) > ENTRIES:
                    break
                if is_folder and name not in BULKY:
                    ahead.append((*names, name))
        except OSError as error:
            if names == start:
                raise ToolFailed(f"{arguments.path}: {error.strerror}.") from None
    lines = sorted(path if path.isprintable() else ascii(path) for path in found[:ENTRIES])
    more = [f"[Only the first {ENTRIES:,}, from the top down. List a folder for more.]"] * (len(found) > ENTRIES)
    return "\n".join(lines + more) or "The folder is empty."


async def search_files(
    sandbox: Sandbox, workspace: Path, home: Path, arguments: SearchArguments, redactor: Redactor
) -> str:
    """In a process of its own, which can be ended."""
    inside = sandbox.inside(workspace, WORKSPACE)
    names = _names(workspace, inside, arguments.path)
    skipped = [f"--exclude-dir={name}" for name in BULKY if name not in names]
    grep = ["-rnHIiEs", "--devices=skip", *skipped, "-e", arguments.pattern, "--", "/".join([".", *names])]
    launch = Launch(
        ["/bin/sh", "-c", _GREP, "sh"],
        home,
        binds=[Bind(workspace, WORKSPACE)],
        operands=[inside, *grep],
        network=False,
    )
    found = await capture(sandbox, launch, timeout_s=SEARCH_S, most_bytes=SEARCH_BYTES)
    if found.code not in (0, 1, None) and found.err and not found.out:
        raise ToolFailed(f"The search failed: {found.err.strip()}")
    lines = redactor.broken_off(found.text).split("\n") if found.out else []
    shown = [_shortened(line.removeprefix("./")) for line in lines[:MATCHES]]
    if found.is_cut or len(lines) > MATCHES:
        shown.append("[There are more. Narrow the pattern or the path.]")
    elif found.code is None:
        shown.append(f"[The search was ended after {SEARCH_S:g} s. Simplify the pattern, or narrow the path.]")
    return "\n".join(shown) or "Nothing matches."


def _names(workspace: Path, inside: str, path: str) -> Sequence[str]:
    try:
        workspace.mkdir(mode=0o700, parents=True, exist_ok=True)
        if (names := locate(workspace, inside, path)) is None:
            raise ToolFailed(f"{path} leads outside the workspace, which is {inside}.")
        with folder_of(workspace, names[:-1]) as folder:
            os.stat(names[-1] if names else ".", dir_fd=folder, follow_symlinks=False)
    except OSError as error:
        raise ToolFailed(f"{path}: {error.strerror}.") from None
    return names


def _entries(workspace: Path, names: Sequence[str]) -> Iterator[tuple[str, bool]]:
    with folder_of(workspace, names) as folder, os.scandir(folder) as entries:
        for entry in entries:
            with suppress(FileNotFoundError):
                yield entry.name, entry.is_dir(follow_symlinks=False)


def _shortened(line: str) -> str:
    return line if len(line) <= LINE_CHARS else f"{line[:LINE_CHARS]} […]"
