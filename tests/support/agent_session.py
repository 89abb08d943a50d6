"""A real host whose runner does nothing, so that a test can act as the agent."""

import asyncio
import itertools
import json
import uuid
from contextlib import asynccontextmanager, suppress
from functools import cache

import psutil
import pytest

from orchestra.host.runners.interface import RunnerReply
from orchestra.host.sandbox.detection import obstacle
from orchestra.host.sandbox.program_files import find_program
from orchestra.protocol import turns
from orchestra.protocol.history import Response, ToolCall
from support.fakes.fake_server import hosting, script, until


@cache
def _obstacle():
    return obstacle(find_program("bwrap"))


def require_sandbox():
    if problem := _obstacle():
        pytest.skip(problem)


class Sleeper:
    """A command line by which a test finds the processes that it caused, and no others."""

    def __init__(self):
        self._seconds = f"600.{uuid.uuid4().int % 10**12}"

    def __str__(self):
        return f"sleep {self._seconds}"

    def living(self):
        found = []
        for process in psutil.process_iter():
            with suppress(psutil.Error):
                found += [process] if process.cmdline()[1:] == [self._seconds] else []
        return found


class AgentSession:
    """The runner of one generation. Its turn lasts until `finish`."""

    secrets = ("the-runners-own-key",)

    def __init__(self, server, order, resources):
        self.server, self.generation, self.resources = server, order.generation, resources
        self.turn = None
        self._turns, self._calls = itertools.count(1), itertools.count(1)
        self._done = asyncio.Event()

    async def take(self, turn):
        self.turn = turn
        self._done.clear()
        try:
            await self._done.wait()
        finally:
            self.turn = None
        return RunnerReply(Response(text="done"))

    async def aclose(self):
        """It starts nothing by itself."""

    async def begin(self, prompt="go"):
        await self.server.wake(next(self._turns), generation=self.generation, prompt=prompt)
        await until(lambda: self.turn)

    async def finish(self):
        ended = len(self.server.all(turns.END))
        self._done.set()
        return await self.server.nth(turns.END, ended + 1)

    async def call(self, tool, **arguments):
        return await self.turn.call(ToolCall(id=f"c{next(self._calls)}", name=tool, arguments=json.dumps(arguments)))

    async def shell(self, command, **more):
        return await self.call("shell", command=command, **more)

    async def output(self, command):
        """The stdout of a command that must succeed and complain of nothing."""
        result = await self.shell(command)
        assert not result.is_error and "\nstderr:\n" not in result.text, result.text
        return result.text.partition("stdout:\n")[2]


@asynccontextmanager
async def seating(server, data):
    """Yields a function that starts a generation and its first turn, and returns its `AgentSession`."""
    seats, numbers = {}, itertools.count(1)

    def runner_for(order, resources):
        seats[order.generation] = AgentSession(server, order, resources)
        return seats[order.generation]

    async def new_agent(runner=None, **order):
        number = next(numbers)
        await server.start(runner or script("unused"), generation=number, number=number, **order)
        await (await until(lambda: seats.get(number))).begin()
        return seats[number]

    hellos = len(server.all(turns.HELLO))
    async with hosting(data, server.url, runner_for=runner_for):
        await server.nth(turns.HELLO, hellos + 1)
        yield new_agent
