"""Keeps the files of stored skills on the host, in a folder that sandboxes mount read-only.

A folder holds one set of versions, and is named by their digests. It appears by one rename and never changes, so all
generations with the same skills share it, and a job keeps the files that it started with.
"""

import asyncio
import hashlib
import os
import time
from base64 import b64decode
from contextlib import suppress
from pathlib import Path

from orchestra.core import limits
from orchestra.core.projects.workspaces import can_write
from orchestra.core.skills.files import FOLDER
from orchestra.core.skills.skill_md import SKILL_MD
from orchestra.host.concurrency import to_the_end
from orchestra.host.link import ServerLink
from orchestra.host.projects.paths import lock_on
from orchestra.host.projects.scratch import scratch_folder
from orchestra.host.runners.interface import TurnContext
from orchestra.host.sandbox.launch import Bind
from orchestra.host.tools.safe_paths import locate
from orchestra.protocol.rpc import RpcError
from orchestra.protocol.skills import READ_SKILL_FILE, SkillFileQuery
from orchestra.protocol.turns import StartGeneration

ROOT = "skill-files"
# A job may use a folder for this long after the last turn that did.
KEEP_S = limits.JOB_S + 24 * 3600


class StoredSkills:
    def __init__(self, order: StartGeneration, data: Path, link: ServerLink) -> None:
        self._generation, self._data, self._link = order.generation, data, link
        runs_programs = can_write(order.runner.kind, [tool.name for tool in order.tools])
        self._skills = order.skills if runs_programs else []
        key = hashlib.sha256(" ".join(skill.digest for skill in self._skills).encode()).hexdigest()[:32]
        self._folder = data / ROOT / key
        # The mount for the agent's programs, once the files are there.
        self.bind: Bind | None = None
        # What to tell the agent if they are not.
        self.troubles: list[str] = []

    def holds(self, path: str) -> bool:
        """Whether a path, as a sandboxed program writes it, leads into the mount."""
        return bool(self.bind and path.startswith("/") and locate(self._folder, FOLDER, path) is not None)

    async def prepare(self, turn: TurnContext) -> None:
        """Fetches the files unless the host has them. If that fails, the turn goes on without them."""
        if not self._skills:
            return
        try:
            async with lock_on(self._folder):
                if not self._folder.is_dir():
                    await self._fetch(self._folder)
                os.utime(self._folder)
        except (OSError, RpcError) as error:
            cause = f"the host could not write them ({error.strerror})" if isinstance(error, OSError) else str(error)
            if not self.troubles:
                await turn.note(f"did not get the files of its skills: {cause}.")
            self.bind, self.troubles = None, ["Your programs cannot open your skills' files. read_skill still works."]
        else:
            self.bind, self.troubles = Bind(self._folder, FOLDER), []

    async def _fetch(self, folder: Path) -> None:
        async with scratch_folder(self._data) as scratch:
            for skill in self._skills:
                for path, is_executable in {SKILL_MD: False, **skill.files}.items():
                    query = SkillFileQuery(generation=self._generation, name=skill.name, path=path)
                    data = b64decode((await self._link.deliver(READ_SKILL_FILE, query)).base64)
                    file = scratch / ROOT / skill.name / path
                    await to_the_end(asyncio.to_thread(_write, file, data, 0o555 if is_executable else 0o444))
            folder.parent.mkdir(mode=0o700, exist_ok=True)
            (scratch / ROOT).rename(folder)


def _write(file: Path, data: bytes, mode: int) -> None:
    file.parent.mkdir(parents=True, exist_ok=True)
    with file.open("xb") as opened:
        opened.write(data)
        opened.flush()
        # Nothing checks the folder again, so a power cut must not leave it with empty files.
        os.fsync(opened.fileno())
    file.chmod(mode)


async def sweep(data: Path) -> None:
    """Deletes the folders that no turn has used for longer than a job can run."""
    for folder in await asyncio.to_thread(lambda: list((data / ROOT).glob("*"))):
        with suppress(OSError):
            if _is_unused(folder):
                async with scratch_folder(data) as bin_, lock_on(folder):
                    if _is_unused(folder):
                        folder.rename(bin_ / ROOT)


def _is_unused(folder: Path) -> bool:
    return time.time() - folder.stat().st_mtime > KEEP_S
