"""Runs a project's `setup` in a checkout. After a restore, it protects the agents' files from that run."""

import os
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager

from orchestra.core.secrets.secret_masking import SecretMasker
from orchestra.host.projects.checkout import SandboxedCheckout, entered
from orchestra.host.projects.paths import ChannelPaths
from orchestra.host.projects.records import amending, read_record
from orchestra.host.projects.scripts import ProjectScripts
from orchestra.host.proxy.agent_network import AgentNetwork
from orchestra.host.proxy.program_connections import NetworkUse
from orchestra.host.sandbox.spawn import Sandbox
from orchestra.protocol.remotes import ProjectOrder

SETUP_S = 30 * 60.0
TAIL_CHARS = 6_000
_LIST_BYTES = 256 * 1024 * 1024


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

    def report(output: str) -> None:
        progress(output[-TAIL_CHARS:])

    scripts = ProjectScripts(sandbox, network, places, project, folder, agent, masker)
    outcome = await scripts.run(project.setup, NetworkUse(sets_up=project), SETUP_S, report)
    return outcome.code == 0, outcome.explained("setup", SETUP_S)[-TAIL_CHARS:]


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
