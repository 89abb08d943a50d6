"""Runs a project's `setup` in a checkout."""

import asyncio
import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace

from orchestra.core.redaction import Redactor
from orchestra.host.projects.places import Places
from orchestra.host.projects.surroundings import surround
from orchestra.host.sandbox.launch import WORKSPACE, Launch
from orchestra.host.sandbox.starting import Sandbox
from orchestra.host.shielding import to_the_end
from orchestra.host.tools.shell import shell_program
from orchestra.protocol.remotes import ProjectOrder

SETUP_S = 30 * 60.0
REPORT_EVERY_S = 3.0
TAIL_BYTES = 64 * 1024
TAIL_CHARS = 6_000
_COLOURS = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]")
# The command is a script of its own, so that it stops at the first line that fails.
_IN_ITS_FOLDER = 'exec 2>&1; cd "$1" && exec "$0" -ec "$2"'


class _Tail:
    def __init__(self, redactor: Redactor) -> None:
        self._redactor = redactor
        self._kept = b""

    async def drain(self, stream: asyncio.StreamReader) -> None:
        while chunk := await stream.read(TAIL_BYTES):
            self._kept = (self._kept + chunk)[-TAIL_BYTES:]

    def text(self) -> str:
        """Either end may fall in the middle of a secret."""
        plain = _COLOURS.sub("", self._kept.decode(errors="replace"))
        masked = self._redactor.broken_off(self._redactor.joined_late(plain))
        return re.sub(r"\r\n?", "\n", masked).replace("\0", "\ufffd")[-TAIL_CHARS:].strip()


async def run_setup(
    sandbox: Sandbox,
    places: Places,
    project: ProjectOrder,
    folder: str,
    agent: str,
    redactor: Redactor,
    progress: Callable[[str], None],
) -> tuple[bool, str]:
    """Whether it succeeded, and the tail of its output. The last line of a failure's says how it ended."""
    shell = shell_program()[0]
    launch = Launch(
        [shell, "-c", _IN_ITS_FOLDER, shell],
        places.setup_home,
        places.workspace,
        streams="output",
        operands=[f"{sandbox.inside(places.workspace, WORKSPACE)}/{folder}", project.setup],
    )
    launch = await asyncio.to_thread(surround, launch, [project], sandbox, places, agent, keeps_home=False)
    tail, code, reported = _Tail(redactor), None, ""
    process = await sandbox.spawn(replace(launch, network=True))
    readers = asyncio.gather(tail.drain(process.stdout), tail.drain(process.stderr))

    async def finish() -> None:
        await process.end()
        await readers

    try:
        with suppress(TimeoutError):
            async with asyncio.timeout(SETUP_S):
                while code is None:
                    with suppress(TimeoutError):
                        async with asyncio.timeout(REPORT_EVERY_S):
                            code = await process.wait()
                    if code is None and (text := tail.text()) != reported:
                        progress(reported := text)
    finally:
        await to_the_end(finish())
    if code == 0:
        return True, tail.text()
    verdict = f"setup was ended after {SETUP_S / 60:g} minutes" if code is None else f"setup exited with code {code}"
    return False, f"{tail.text()} ({verdict})".strip()
