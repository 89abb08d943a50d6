"""The real host program, with stand-ins for what it would start: sandboxes, commands and jobs' processes."""

import asyncio
import contextvars
import json
from contextlib import asynccontextmanager, nullcontext

from orchestra.core.messages.markdown import file_links_in
from orchestra.core.secrets.secret_masking import SecretMasker
from orchestra.host.program import HostProgram
from orchestra.host.reply_files import ReplyFileSender
from orchestra.host.runners.acp.capacity import Capacity
from orchestra.host.sandbox import spawn
from orchestra.host.tools.results import ToolFailed, ToolOutcome
from orchestra.host.web.search import WebSearch
from orchestra.protocol.jobs import BATCH, Batch, JobEnd
from simulation import search
from simulation.loop import Process, current_process
from simulation.network import Socket


class Machine:
    """Its folder outlasts each run of the host."""

    def __init__(self, world, name):
        self._world, self._name = world, name
        (world.folder / name).mkdir()
        self._start()

    def crash(self):
        if self.process.is_alive:
            self.process.kill()
            world = self._world
            world.loop.call_later(world.chance.about(0.8), self._start, context=contextvars.Context())

    def shut_down(self):
        self._host.stopping.set()

    def _start(self):
        world, name = self._world, self._name
        self.process = Process(world, name)
        capacity = Capacity(world.places, starts=1)
        self._host = HostProgram(world.folder / name, name, "http://127.0.0.1", "token", capacity=capacity)
        self.process.start(self._host.serve()).add_done_callback(self._exited)

    def _exited(self, serving):
        if not serving.cancelled():
            serving.result()
            self.crash()


@asynccontextmanager
async def connect(url, **options):
    process = current_process()
    world = process.world
    await asyncio.sleep(world.chance.about(0.005))
    if not (server := world.chance.choice(world.servers)).is_listening:
        raise ConnectionRefusedError
    near, far = Socket.pair(world.chance, process.name, server.process.name)
    process.sockets.append(near)
    server.accept(far)
    try:
        yield near
    finally:
        near.close()


class Sandbox:
    @staticmethod
    def detect(data):
        return spawn.Sandbox(data, "on")


class Limiter:
    """No program runs, so there is nothing to limit."""

    def __init__(self, data):
        self.account = lambda *_: None

    async def aclose(self):
        """It holds nothing."""


class _Folder(nullcontext):
    def record(self, turn, attempt, prompt):
        pass


class GenerationResources:
    def __init__(self, order, sandbox, endpoint, networks, link):
        self.masker, self.folder, self.tools = SecretMasker(), _Folder(), order.tools
        self._world = current_process().world
        self._workspace = sandbox.data
        self._files = ReplyFileSender(order, self._workspace, "/workspace", link, self.masker)
        self._search = WebSearch(order.runner)

    def serving(self, turn):
        return nullcontext()

    def mcp_tool(self, name):
        return None

    async def run(self, call, turn):
        world = self._world
        world.judge.tell("command_ran", turn.wake, call.id)
        if call.name == "attach_file":
            try:
                return ToolOutcome(await self._files.attach(self._made(json.loads(call.arguments)["path"]), turn))
            except ToolFailed as failure:
                return ToolOutcome(str(failure), is_error=True)
        if call.name == "web_search":
            return await search.run(self._search, call, turn)
        await asyncio.sleep(world.chance.about(0.15))
        return ToolOutcome(world.record.word_beside("output", call.arguments))

    async def attach_linked(self, texts, turn):
        for link in file_links_in(*texts):
            self._made(link.target)
        return await self._files.attach_linked(texts, turn)

    def _made(self, name):
        """Each file holds its own name, and a line more each time that it is made. Equal files would be merged."""
        with (self._workspace / name).open("a") as file:
            print(name, file=file)
        return name

    async def read_job(self, key, arguments):
        record = self._world.record
        return ToolOutcome(record.word_beside("output", record.runs[key].order.command) if key in record.runs else "")

    async def aclose(self):
        pass


class Job:
    """A program that prints and exits, or runs on until the faults end. It is its own monitor's watch."""

    def __init__(self, order, resources, journal, link):
        self.order, self._journal, self._link = order, journal, link
        self.process = current_process()
        self._world = self.process.world
        self._verdict = self._world.loop.create_future()
        self.watch = self if order.kind == "monitor" else None
        self.result = None
        journal.begin(order)
        self._world.judge.tell("job_ran", self)
        self._world.record.runs[order.key] = self

    def cut_short(self, why):
        self._end("lost", why)

    async def run(self):
        world = self._world
        if world.chance.random() < 0.3:
            await asyncio.wait([self._verdict, world.calm], return_when=asyncio.FIRST_COMPLETED)
            # Nothing but the host may end one that the server has ended.
            if world.record.jobs[self.order.id].state != "running":
                await asyncio.wait([self._verdict])
        await asyncio.wait([self._verdict], timeout=world.chance.about(0.5))
        self._end("exited", world.record.word_beside("result", self.order.command))
        self.result = self._verdict.result()
        self._journal.conclude(self.result)
        return self.result

    async def report(self):
        world = self._world
        for number in range(1, world.chance.randint(2, 4)):
            await asyncio.wait([self._verdict], timeout=world.chance.about(0.2))
            line = world.record.word_beside("line", self.order.command)
            await self._link.deliver(BATCH, Batch(key=self.order.key, number=number, lines=[line]))

    def _end(self, ending, detail):
        if not self._verdict.done():
            self._verdict.set_result(JobEnd(key=self.order.key, ending=ending, detail=detail))
