"""Runs one of a project's own shell scripts, such as its `setup` or a check, and keeps the end of its output."""

import asyncio
import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace

from orchestra.core.secrets.secret_masking import SecretMasker
from orchestra.host.concurrency import move_on_after
from orchestra.host.projects.paths import ChannelPaths
from orchestra.host.projects.program_environment import surround
from orchestra.host.proxy.agent_network import AgentNetwork
from orchestra.host.proxy.approval_waits import ApprovalWaits
from orchestra.host.proxy.program_connections import NetworkUse
from orchestra.host.sandbox.launch import WORKSPACE, Launch
from orchestra.host.sandbox.process import Process
from orchestra.host.sandbox.spawn import Sandbox
from orchestra.host.tools.shell import shell_program
from orchestra.protocol.remotes import ProjectOrder

REPORT_EVERY_S = 3.0
TAIL_BYTES = 64 * 1024
_COLOURS = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]")
# The script runs in its own shell with `-e`, so that it stops at the first line that fails.
_IN_ITS_FOLDER = 'exec 2>&1; cd "$1" && exec "$0" -ec "$2"'


@dataclass(frozen=True)
class ScriptOutcome:
    # None if it ran out of time.
    code: int | None
    output: str
    # The limits and network rules that it met.
    notices: list[str]

    def explained(self, name: str, limit_s: float) -> str:
        """Returns the output. After a failure, that ends with the exit code or the timeout, and the notices."""
        if self.code == 0:
            return self.output
        how = f"was ended after {limit_s / 60:g} minutes" if self.code is None else f"exited with code {self.code}"
        return " ".join([self.output, f"({name} {how})", *self.notices]).strip()


class _Tail:
    def __init__(self, masker: SecretMasker) -> None:
        self._masker = masker
        self._kept = b""

    async def drain(self, stream: asyncio.StreamReader) -> None:
        while chunk := await stream.read(TAIL_BYTES):
            self._kept = (self._kept + chunk)[-TAIL_BYTES:]

    def text(self) -> str:
        """Returns the kept output with secrets masked, even a secret that is cut off at either end."""
        plain = _COLOURS.sub("", self._kept.decode(errors="replace"))
        masked = self._masker.mask_truncated_end(self._masker.mask_truncated_start(plain))
        return re.sub(r"\r\n?", "\n", masked).replace("\0", "\ufffd").strip()


@dataclass(frozen=True)
class ProjectScripts:
    """Runs scripts in one folder of a workspace, under an agent's limits and network lists."""

    sandbox: Sandbox
    network: AgentNetwork
    places: ChannelPaths
    project: ProjectOrder
    folder: str
    agent: str
    masker: SecretMasker

    async def run(
        self, script: str, use: NetworkUse, limit_s: float, progress: Callable[[str], None] = lambda _: None
    ) -> ScriptOutcome:
        """Runs a script. A run that gave up while it waited for a card is repeated once the card is accepted."""
        shell, sandbox, places = shell_program()[0], self.sandbox, self.places
        launch = Launch(
            [shell, "-c", _IN_ITS_FOLDER, shell],
            places.setup_home,
            places.workspace,
            streams="output",
            operands=[f"{sandbox.inside(places.workspace, WORKSPACE)}/{self.folder}", script],
        )
        where = (sandbox, places, self.agent)
        launch = await asyncio.to_thread(surround, launch, [self.project], *where, keeps_home=False)
        while True:
            tail, waits = _Tail(self.masker), ApprovalWaits()
            process = await self.network.spawn(launch, replace(use, waits=waits))
            code = await _see_through(process, waits, limit_s, tail, progress)
            if code == 0 or not await waits.missed():
                return ScriptOutcome(code, tail.text(), [self.masker.whole(notice) for notice in process.notices])


async def _see_through(
    process: Process, waits: ApprovalWaits, limit_s: float, tail: _Tail, progress: Callable[[str], None]
) -> int | None:
    code, reported = None, ""
    with suppress(TimeoutError):
        async with process.read_by(tail.drain(process.stdout), tail.drain(process.stderr)), waits.timeout(limit_s):
            while code is None:
                async with move_on_after(REPORT_EVERY_S):
                    code = await process.wait()
                if code is None and (text := tail.text()) != reported:
                    progress(reported := text)
    return code
