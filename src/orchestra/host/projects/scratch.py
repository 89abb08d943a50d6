"""Manages scratch folders, which are being built or deleted. They are beside the workspaces, so a rename moves them."""

import asyncio
import logging
import os
import subprocess
import tempfile
import uuid
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from pathlib import Path

from orchestra.host.concurrency import to_the_end

log = logging.getLogger(__name__)

# No channel's name starts with a dot.
ROOT = "workspaces/.scratch"
# Sets a name apart from what an earlier run of the host left, which is deleted in the background.
_THIS_RUN = uuid.uuid4().hex[:8]


@asynccontextmanager
async def scratch_folder(data: Path) -> AsyncIterator[Path]:
    (data / ROOT).mkdir(mode=0o700, parents=True, exist_ok=True)
    folder = Path(tempfile.mkdtemp(dir=data / ROOT))
    try:
        yield folder
    finally:
        await to_the_end(asyncio.to_thread(erase, folder))


def checks_folder(data: Path, channel: str) -> Path:
    """Returns the scratch folder in which a channel's checks run. Its name is known, so disk limits can count it."""
    return data / ROOT / f"checks.{_THIS_RUN}.{channel}"


def left_by_a_crash(data: Path) -> list[Path]:
    """Returns the scratch folders that an earlier run of the host left. Call it before any generation starts."""
    return list((data / ROOT).glob("*"))


def erase(folder: Path) -> None:
    """Deletes a file or folder without following links. This function blocks.

    It runs `rm`, which unlike `shutil.rmtree` copes with any depth.
    """
    with suppress(OSError):
        folder.rmdir()
        return
    remove = ["rm", "-rf", "--", str(folder)]
    unlock = ["find", str(folder), "-type", "d", "!", "-perm", "-700", "-exec", "chmod", "u+rwx", "{}", ";"]
    env = {"PATH": os.pathsep.join([os.defpath, os.environ.get("PATH", os.defpath)])}
    for command in (remove, unlock, remove):
        with suppress(OSError):
            subprocess.run(command, env=env, stdin=subprocess.DEVNULL, capture_output=True)
        if not folder.exists():
            return
    log.warning("Could not delete all of %s.", folder)
