"""Starts programs for agents, in a sandbox where the machine has one. All such programs start here."""

import asyncio
import json
import os
import tempfile
import uuid
from collections.abc import Sequence
from contextlib import AsyncExitStack, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from subprocess import DEVNULL, PIPE
from typing import IO, Any, Self

from orchestra.core.types import Sandboxing
from orchestra.host.concurrency import to_the_end
from orchestra.host.limits.account import Account
from orchestra.host.limits.limiter import Limiter
from orchestra.host.limits.process_settings import FILE_CEILING_ENV
from orchestra.host.sandbox import bubblewrap, environment
from orchestra.host.sandbox.detection import OPT_IN, obstacle
from orchestra.host.sandbox.launch import HOME, CannotStart, JoinedNetwork, Launch, NoSandbox, NoSuchProgram
from orchestra.host.sandbox.process import MARK, Pipes, Process, family, namespace
from orchestra.host.sandbox.program_files import PYTHON, ProgramFiles, find_program
from orchestra.host.sandbox.temporary_files import make_temporary, remove_temporary
from orchestra.protocol.resource_limits import ResourceLimits

_STREAMS = {"pipes": (PIPE, PIPE, PIPE), "output": (DEVNULL, PIPE, PIPE), "terminal": (None, None, None)}


@dataclass(frozen=True)
class Sandbox:
    data: Path
    state: Sandboxing
    bwrap: Path | None = None
    # Why the machine has no sandbox, and how to fix that.
    problem: str = ""
    # None outside a host, as in `orchestra login`, where a human runs the program.
    limiter: Limiter | None = None
    # The agent whose limits its programs count towards.
    account: Account | None = None

    @classmethod
    def detect(cls, data: Path) -> Self:
        """Detects the sandbox by trying one, which blocks.

        The opt-in to run without one never disables one that works.
        """
        bwrap = find_program("bwrap")
        if (problem := obstacle(bwrap)) is None:
            return cls(data.resolve(), "on", bwrap)
        return cls(data.resolve(), "off" if os.environ.get(OPT_IN) == "1" else "missing", None, problem)

    def require(self) -> None:
        if self.state == "missing":
            raise NoSandbox(
                f"its host has no sandbox. {self.problem} Then restart the host. "
                f"An admin who accepts the risk can instead start it with `{OPT_IN}=1`."
            )

    def inside(self, source: Path, target: str) -> str:
        """Returns the path at which a program finds `source`: `target` in a sandbox, and otherwise `source`."""
        return target if self.state == "on" else str(source)

    def for_agent(self, channel: str, agent: str, settings: ResourceLimits) -> Self:
        """Returns a sandbox whose programs count towards the limits of one agent in one channel."""
        return replace(self, account=self.limiter.account(channel, agent, settings)) if self.limiter else self

    def for_host(self) -> Self:
        """Returns a sandbox for the host's own programs, such as git, which count towards no agent's limits."""
        return replace(self, account=None)

    async def spawn(self, launch: Launch) -> Process:
        """Starts a program.

        Call it on the event loop's thread, because bubblewrap dies with the thread that started it.
        """
        self.require()
        if self.account:
            # Find out whether files that were over the limit have since been deleted.
            await self.account.enforce_disk()
        if self.limiter:
            launch = replace(launch, env=FILE_CEILING_ENV | dict(launch.env))
        started: list[Process] = []
        try:
            await to_the_end(self._start(launch, started))
        except BaseException:
            for process in started:
                await process.end()
            raise
        return started[0]

    async def _start(self, launch: Launch, started: list[Process]) -> None:
        """Adds a program to `started`. It waits on a pipe until its limits apply, so all its children inherit them."""
        try:
            async with AsyncExitStack() as cleanup:
                gate, opener = os.pipe()
                with os.fdopen(gate, "rb"), os.fdopen(opener, "wb", 0) as opening:
                    temporary = None
                    if self.state == "on":
                        temporary = await asyncio.to_thread(make_temporary, self.data)
                        cleanup.push_async_callback(asyncio.to_thread, remove_temporary, temporary)
                        process = await self._confined(launch, temporary, gate)
                    else:
                        process = await self._unconfined(launch, gate)
                    started.append(process)
                    process.after_end.push_async_exit(cleanup.pop_all())
                    if self.limiter:
                        account = self.account or self.limiter.host_account
                        # A coding agent or an MCP server takes requests on its stdin, and may run commands for them.
                        serves = launch.streams == "pipes" and self.account is not None
                        await self.limiter.admit(account, process, temporary, outlives_children=serves)
                    opening.write(b"\n")
        except OSError as error:
            raise CannotStart(f"{launch.command[0]} could not be started: {error.strerror or error}") from None

    async def _confined(self, launch: Launch, temporary: Path | None, gate: int) -> Process:
        command, options = await asyncio.to_thread(self._plan, launch, temporary)
        reading, writing = os.pipe()
        with os.fdopen(reading, "rb") as info:
            # Options come from a file, so that no variable is on a command line or acts on bubblewrap itself.
            with os.fdopen(writing, "wb"), os.fdopen(os.memfd_create("options"), "w+b") as file:
                file.write(b"".join(os.fsencode(word) + b"\0" for word in options))
                file.seek(0)
                wrapper = [str(self.bwrap), "--args", str(file.fileno()), "--info-fd", str(writing)]
                enter = launch.network.enter if isinstance(launch.network, JoinedNetwork) else ()
                wrapped = [*enter, *wrapper, "--block-fd", str(gate), "--", *command, *launch.operands]
                passed = (file.fileno(), writing, gate)
                transport, pipes = await _execute(wrapped, launch, env={}, cwd="/", pass_fds=passed)
            return Process(transport, pipes, namespace(await asyncio.to_thread(_first_process, info)))

    def _plan(self, launch: Launch, temporary: Path | None) -> tuple[list[str], list[str]]:
        home = _host_home()
        installed = ProgramFiles(self.data, home, launch.env.get("PATH"))
        command = _prepared(launch)
        installed.add_command(Path(command[0]), command[1:])
        if launch.workspace:
            installed.add_program(PYTHON)
        certificates = [Path(path) for path in environment.from_host(environment.CERTIFICATES).values()]
        installed.add_files(certificates)
        path = [*launch.path, *installed.search]
        env = environment.complete(
            launch.env, HOME, path, terminal=launch.streams == "terminal", has_hosts_network=launch.network == "host"
        )
        if isinstance(launch.network, JoinedNetwork):
            env |= launch.network.env
        if any("\0" in name + value for name, value in env.items()):
            raise CannotStart("a variable holds a NUL character")
        hidden = [self.data, *([home] if home else [])]
        return command, bubblewrap.options(launch, env, installed.paths, hidden, temporary)

    async def _unconfined(self, launch: Launch, gate: int) -> Process:
        command, mark = _prepared(launch), uuid.uuid4().hex
        given = environment.from_host(["PATH"]) | dict(launch.env) | {MARK: mark, "TMPDIR": tempfile.gettempdir()}
        env = environment.complete(
            given, str(launch.home), launch.path, terminal=launch.streams == "terminal", has_hosts_network=True
        )
        folder = launch.workspace or launch.home
        gated = ["/bin/sh", "-c", f'read -r _ </dev/fd/{gate} && exec "$@"', "sh", *command, *launch.operands]
        transport, pipes = await _execute(gated, launch, env=env, cwd=folder, pass_fds=(gate,))
        return Process(transport, pipes, family(transport.get_pid(), mark))


def _prepared(launch: Launch) -> list[str]:
    """Creates the program's folders, and returns its command with the program's absolute path."""
    name, *arguments = launch.command
    if (program := find_program(name, launch.env.get("PATH"))) is None:
        raise NoSuchProgram(f"the host has no program {name!r}; install it there, or give its absolute path")
    for folder in filter(None, (launch.home, launch.workspace)):
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        # After a `chmod -R 644 .` no program could start there, not even one to undo it.
        if folder.stat().st_mode & 0o700 != 0o700:
            folder.chmod(0o700)
    return [str(program), *arguments]


async def _execute(command: Sequence[str], launch: Launch, **how: Any) -> tuple[asyncio.SubprocessTransport, Pipes]:
    stdin, stdout, stderr = _STREAMS[launch.streams]
    return await asyncio.get_running_loop().subprocess_exec(
        lambda: Pipes(launch.line_bytes),
        *command,
        stdin=stdin,
        stdout=stdout,
        stderr=stderr,
        start_new_session=launch.streams != "terminal",
        **how,
    )


def _first_process(info: IO[bytes]) -> int | None:
    """Reads the pid of the sandbox's init process. Returns None if bubblewrap failed first, and said why on stderr."""
    with suppress(ValueError, KeyError):
        return int(json.load(info)["child-pid"])
    return None


def _host_home() -> Path | None:
    """Returns the host user's home, which sandboxes hide, or None if it is a system folder.

    Service accounts have homes such as / and /usr/sbin, which hold nothing of theirs and must stay visible.
    """
    with suppress(RuntimeError):
        home = Path.home().resolve()
        if len(home.parts) > 1 and str(home) not in ("/usr", "/usr/bin", "/usr/sbin", "/bin", "/sbin"):
            return home
    return None
