"""Represents a running program, and kills every process that it started."""

import asyncio
import logging
import os
import time
from asyncio.subprocess import SubprocessStreamProtocol
from collections import defaultdict
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AsyncExitStack, asynccontextmanager, suppress

import psutil

from orchestra.host.concurrency import move_on_after, to_the_end

log = logging.getLogger(__name__)

# Outside a sandbox, this environment variable is all that ties a daemon to the program that started it.
MARK = "ORCHESTRA_PROCESS"
DYING_S = 10.0
DRAIN_S = 0.5

# Lists processes, and may block.
Members = Callable[[], list[psutil.Process]]


class Pipes(SubprocessStreamProtocol):
    """A subprocess protocol that signals a program's exit separately from the closing of its pipes.

    The public `asyncio.subprocess.Process.wait` also waits for the pipes, which a program's children can hold open for
    ever, and that class offers no way to close them. So this extends its undocumented protocol.
    """

    def __init__(self, line_bytes: int) -> None:
        super().__init__(line_bytes, asyncio.get_running_loop())
        self.exited = asyncio.Event()
        self.closed = asyncio.Event()

    def process_exited(self) -> None:
        super().process_exited()
        self.exited.set()

    def connection_lost(self, exc: Exception | None) -> None:
        self.closed.set()


class Process:
    """A running program. Whoever starts one must call `end`, even after it has exited by itself."""

    def __init__(self, transport: asyncio.SubprocessTransport, pipes: Pipes, members: Members | psutil.Process) -> None:
        """`members` is a sandbox's init process, or a function that lists the processes of a bare program."""
        self._transport = transport
        self._pipes = pipes
        self.sandbox_init = members if isinstance(members, psutil.Process) else None
        # The kernel kills a PID namespace with its init process, which is the last of them to die.
        self.members: Members = (lambda: [members]) if isinstance(members, psutil.Process) else members
        self._ending = asyncio.Lock()
        self._ended = False
        # What the host has to tell the agent about this program, such as a limit that ended it. Each is a sentence.
        self.notices: list[str] = []
        # If so, the last notice says which.
        self.was_ended_by_a_limit = False
        # Callbacks that run once every process is dead, before `end` returns.
        self.after_end = AsyncExitStack()

    @property
    def pid(self) -> int:
        return self._transport.get_pid()

    @property
    def stdin(self) -> asyncio.StreamWriter:
        assert self._pipes.stdin is not None
        return self._pipes.stdin

    @property
    def stdout(self) -> asyncio.StreamReader:
        assert self._pipes.stdout is not None
        return self._pipes.stdout

    @property
    def stderr(self) -> asyncio.StreamReader:
        assert self._pipes.stderr is not None
        return self._pipes.stderr

    @property
    def returncode(self) -> int | None:
        """The exit code as a shell reports it, so 128 plus the signal's number if it was killed. None while it runs."""
        code = self._transport.get_returncode()
        return 128 - code if code is not None and code < 0 else code

    async def wait(self) -> int:
        """Waits until the program itself exits, whatever its children do, and returns its exit code."""
        await self._pipes.exited.wait()
        assert self.returncode is not None
        return self.returncode

    async def kill(self) -> None:
        """Kills the whole process tree but leaves the pipes open, so that a slow reader can empty them before `end`."""
        await kill_all(self.members, blocks=self.sandbox_init is None)

    async def end(self) -> None:
        """Kills the whole process tree, waits until it is dead, and closes the pipes."""
        await to_the_end(self._end())

    @asynccontextmanager
    async def read_by(self, *readers: Awaitable[None]) -> AsyncIterator[None]:
        """Runs the readers of its pipes during the block. Then ends it, and waits for them even if cancelled."""
        reading = asyncio.gather(*readers)

        async def finish() -> None:
            await self.end()
            await reading

        try:
            yield
        finally:
            await to_the_end(finish())

    async def _end(self) -> None:
        async with self._ending:
            if self._ended:
                return
            await self.kill()
            async with move_on_after(DRAIN_S):
                await self._pipes.closed.wait()
            self._transport.close()
            await self._pipes.exited.wait()
            self._ended = True
            await self.after_end.aclose()


def namespace(init_pid: int | None) -> Members | psutil.Process:
    """Returns a sandbox's init process, or a function that lists nothing if the sandbox is already gone."""
    init = _identify(init_pid)
    return init[0] if init else list


def family(pid: int, mark: str) -> Members:
    """Returns a function that lists the processes to kill for a program that has no sandbox.

    Those are the program, every process that has its mark or is in its session, and their descendants.
    """
    root = _identify(pid)
    # Allow a margin, because start times are coarse and shift when the clock is set.
    started = time.time() - 60

    def members() -> list[psutil.Process]:
        found = set(root)
        # A session's id is not reused as a pid while the session has a member.
        session = pid if any(process.is_running() for process in root) or not psutil.pid_exists(pid) else None
        children = defaultdict(list)
        for other in psutil.pids():
            with suppress(psutil.Error, OSError):
                process = psutil.Process(other)
                if process.create_time() >= started:
                    children[process.ppid()].append(process)
                    if os.getsid(other) == session or process.environ().get(MARK) == mark:
                        found.add(process)
        parents = [process for process in found if process.is_running()]
        for parent in parents:
            parents += children.pop(parent.pid, [])
        return list(set(parents))

    return members


def _identify(pid: int | None) -> list[psutil.Process]:
    """Returns the process with this pid in a list, or an empty list. psutil never confuses it with a later one."""
    try:
        return [psutil.Process(pid)] if pid else []
    except psutil.Error:
        return []


async def kill_all(members: Members, *, blocks: bool = True) -> None:
    deadline = time.monotonic() + DYING_S
    while living := list(filter(_lives, await asyncio.to_thread(members) if blocks else members())):
        if time.monotonic() > deadline:
            log.warning("Processes %s were killed, but have not died.", [process.pid for process in living])
            return
        for process in living:
            with suppress(psutil.Error):
                process.kill()
        await asyncio.sleep(0.002)


def _lives(process: psutil.Process) -> bool:
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.Error:
        return False
