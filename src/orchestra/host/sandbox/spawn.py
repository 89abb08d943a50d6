"""Starts programs for agents, in a sandbox where the machine has one. All such programs start here."""

import asyncio
import json
import os
import sys
import tempfile
import uuid
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from subprocess import DEVNULL, PIPE
from typing import IO, Any, Self

from orchestra.core.types import Sandboxing
from orchestra.host.concurrency import to_the_end
from orchestra.host.sandbox import bubblewrap, environment
from orchestra.host.sandbox.detection import OPT_IN, obstacle
from orchestra.host.sandbox.launch import HOME, CannotStart, JoinedNetwork, Launch, NoSandbox, NoSuchProgram
from orchestra.host.sandbox.process import MARK, Pipes, Process, family, namespace
from orchestra.host.sandbox.program_files import ProgramFiles, find_program

# The Python that runs Orchestra's helper scripts in a sandbox. `sys.executable` is only the fallback: in a virtual
# environment made with `--copies` it would get that whole environment mounted.
PYTHON = Path(getattr(sys, "_base_executable", None) or sys.executable).resolve()
_STREAMS = {"pipes": (PIPE, PIPE, PIPE), "output": (DEVNULL, PIPE, PIPE), "terminal": (None, None, None)}


@dataclass(frozen=True)
class Sandbox:
    data: Path
    state: Sandboxing
    bwrap: Path | None = None
    # Why the machine has no sandbox, and how to fix that.
    problem: str = ""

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

    async def spawn(self, launch: Launch) -> Process:
        """Starts a program.

        Call it on the event loop's thread, because bubblewrap dies with the thread that started it.
        """
        self.require()
        started: list[Process] = []

        async def start() -> None:
            try:
                started.append(await (self._confined(launch) if self.state == "on" else self._unconfined(launch)))
            except OSError as error:
                raise CannotStart(f"{launch.command[0]} could not be started: {error.strerror or error}") from None

        try:
            await to_the_end(start())
        except asyncio.CancelledError:
            for process in started:
                await process.end()
            raise
        return started[0]

    async def _confined(self, launch: Launch) -> Process:
        command, options = await asyncio.to_thread(self._plan, launch)
        reading, writing = os.pipe()
        with os.fdopen(reading, "rb") as info:
            # Options come from a file, so that no variable is on a command line or acts on bubblewrap itself.
            with os.fdopen(writing, "wb"), os.fdopen(os.memfd_create("options"), "w+b") as file:
                file.write(b"".join(os.fsencode(word) + b"\0" for word in options))
                file.seek(0)
                wrapper = [str(self.bwrap), "--args", str(file.fileno()), "--info-fd", str(writing), "--"]
                enter = launch.network.enter if isinstance(launch.network, JoinedNetwork) else ()
                wrapped = [*enter, *wrapper, *command, *launch.operands]
                transport, pipes = await _execute(wrapped, launch, env={}, cwd="/", pass_fds=(file.fileno(), writing))
            return Process(transport, pipes, namespace(await asyncio.to_thread(_first_process, info)))

    def _plan(self, launch: Launch) -> tuple[list[str], list[str]]:
        home = _host_home()
        installed = ProgramFiles(self.data, home, launch.env.get("PATH"))
        command = _prepared(launch)
        installed.add_command(Path(command[0]), command[1:])
        if launch.workspace:
            installed.add_program(PYTHON)
        certificates = [Path(path) for path in environment.from_host(environment.CERTIFICATES).values()]
        installed.add_files(certificates)
        path = [*launch.path, *installed.search]
        env = environment.complete(launch.env, HOME, path, terminal=launch.streams == "terminal")
        if isinstance(launch.network, JoinedNetwork):
            env |= launch.network.env
        if any("\0" in name + value for name, value in env.items()):
            raise CannotStart("a variable holds a NUL character")
        return command, bubblewrap.options(launch, env, installed.paths, [self.data, *([home] if home else [])])

    async def _unconfined(self, launch: Launch) -> Process:
        command, mark = _prepared(launch), uuid.uuid4().hex
        given = environment.from_host(["PATH"]) | dict(launch.env) | {MARK: mark, "TMPDIR": tempfile.gettempdir()}
        env = environment.complete(given, str(launch.home), launch.path, terminal=launch.streams == "terminal")
        folder = launch.workspace or launch.home
        transport, pipes = await _execute([*command, *launch.operands], launch, env=env, cwd=folder)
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
