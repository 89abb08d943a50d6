"""Runs a project's `setup` in a checkout. After a restore, it protects the agents' files from that run."""

import asyncio
import os
import re
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress

from orchestra.core.secrets.secret_masking import SecretMasker
from orchestra.host.concurrency import move_on_after
from orchestra.host.projects.checkout import SandboxedCheckout, entered
from orchestra.host.projects.paths import ChannelPaths
from orchestra.host.projects.program_environment import surround
from orchestra.host.projects.records import amending, read_record
from orchestra.host.proxy.agent_network import AgentNetwork
from orchestra.host.proxy.approval_waits import ApprovalWaits
from orchestra.host.proxy.program_connections import NetworkUse
from orchestra.host.sandbox.launch import WORKSPACE, Launch
from orchestra.host.sandbox.process import Process
from orchestra.host.sandbox.spawn import Sandbox
from orchestra.host.tools.shell import shell_program
from orchestra.protocol.remotes import ProjectOrder

SETUP_S = 30 * 60.0
REPORT_EVERY_S = 3.0
TAIL_BYTES = 64 * 1024
TAIL_CHARS = 6_000
_COLOURS = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]")
# The `setup` command runs in its own shell with `-e`, so that it stops at the first line that fails.
_IN_ITS_FOLDER = 'exec 2>&1; cd "$1" && exec "$0" -ec "$2"'

_LIST_BYTES = 256 * 1024 * 1024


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
        return re.sub(r"\r\n?", "\n", masked).replace("\0", "\ufffd")[-TAIL_CHARS:].strip()


async def run_setup(
    sandbox: Sandbox,
    network: AgentNetwork,
    places: ChannelPaths,
    project: ProjectOrder,
    folder: str,
    agent: str,
    masker: SecretMasker,
    progress: Callable[[str], None],
) -> tuple[bool, str]:
    """Runs a project's `setup`, and returns whether it succeeded and the tail of its output.

    After a failure, the output ends with the exit code or the timeout. A run that gave up while it waited for a
    card is repeated once the card is accepted.
    """
    shell = shell_program()[0]
    launch = Launch(
        [shell, "-c", _IN_ITS_FOLDER, shell],
        places.setup_home,
        places.workspace,
        streams="output",
        operands=[f"{sandbox.inside(places.workspace, WORKSPACE)}/{folder}", project.setup],
    )
    launch = await asyncio.to_thread(surround, launch, [project], sandbox, places, agent, keeps_home=False)
    while True:
        tail, use = _Tail(masker), NetworkUse(sets_up=project)
        process = await network.spawn(launch, use)
        code = await _see_through(process, use.waits, tail, progress)
        if code == 0:
            return True, tail.text()
        if not await use.waits.missed():
            break
    verdict = f"setup was ended after {SETUP_S / 60:g} minutes" if code is None else f"setup exited with code {code}"
    return False, " ".join([tail.text(), f"({verdict})", *process.notices]).strip()


async def _see_through(
    process: Process, waits: ApprovalWaits, tail: _Tail, progress: Callable[[str], None]
) -> int | None:
    code, reported = None, ""
    with suppress(TimeoutError):
        async with process.read_by(tail.drain(process.stdout), tail.drain(process.stderr)), waits.timeout(SETUP_S):
            while code is None:
                async with move_on_after(REPORT_EVERY_S):
                    code = await process.wait()
                if code is None and (text := tail.text()) != reported:
                    progress(reported := text)
    return code


@asynccontextmanager
async def set_aside(sandbox: Sandbox, places: ChannelPaths, folder: str) -> AsyncIterator[None]:
    """Protects a restored checkout's uncommitted files while the block runs. Other checkouts are left alone.

    The block finds no ignored file, as in a new clone, and afterwards every uncommitted file is as it was before.
    Meanwhile they are in a tar in the workspace. If the block is interrupted, the next run continues with that tar.
    """
    if not ((record := read_record(places, folder)) and record.is_restored):
        yield
        return
    name = f".{folder}.restored.tar"
    async with entered(sandbox, places.workspace, folder, writable=True) as checkout:
        tar = checkout.path.removesuffix(folder) + name
        if not _exists(places, name) and (paths := await _uncommitted(checkout)):
            await _run(checkout, "tar", "-C", checkout.path, "-cf", f"{tar}.new", "--null", "-T", "-", feed=paths)
            await _run(checkout, "mv", "--", f"{tar}.new", tar)
        await checkout.git("clean", "-ffdXq")
    yield
    async with entered(sandbox, places.workspace, folder, writable=True) as checkout:
        if _exists(places, name):
            await _run(checkout, "tar", "-C", checkout.path, "--no-same-owner", "-xpf", tar)
        with amending(places, folder) as record:
            record.is_restored = False
        await _run(checkout, "rm", "-f", "--", tar)


async def _uncommitted(checkout: SandboxedCheckout) -> bytes:
    others = await checkout.git("ls-files", "-z", "--others", most_bytes=_LIST_BYTES)
    command = ("diff", "-z", "--name-only", "--no-renames", "--diff-filter=d", "--ignore-submodules", "HEAD", "--")
    changed = await checkout.git(*command, most_bytes=_LIST_BYTES)
    return b"".join(b"./%s\0" % path for path in (others.out + changed.out).split(b"\0") if path)


async def _run(checkout: SandboxedCheckout, program: str, *operands: str, feed: bytes = b"") -> None:
    checkout.require(await checkout.program(program, *operands, feed=feed), program)


def _exists(places: ChannelPaths, name: str) -> bool:
    return os.path.lexists(places.workspace / name)
