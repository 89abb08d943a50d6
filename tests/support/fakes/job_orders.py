"""The server's part in jobs, for a `FakeServer`."""

import asyncio
import itertools
import uuid

from orchestra.protocol import jobs as j
from support.fakes.fake_server import until

GATE = "until [ -e go ]; do sleep 0.02; done"


class JobOrders:
    def __init__(self, server):
        self.server, self.running, self._ids = server, {}, itertools.count(1)

    async def start(self, command=None, *, kind="job", generation=1, channel="dev", **more):
        """Returns its key."""
        key = uuid.uuid4().hex
        place = {"generation": generation, "channel": channel, "agent": "coder"}
        self.running[key] = j.JobOrder(key=key, id=next(self._ids), kind=kind, command=command, **place, **more)
        await self._set([self.running[key]])
        return key

    async def watch(self, command=None, **more):
        return await self.start(command, kind="monitor", **more)

    async def kill(self, key):
        del self.running[key]
        await self._set([])

    async def restate(self):
        """As after a `hello`."""
        await self._set(list(self.running.values()))

    def ends(self, key):
        return [end for end in self.server.all(j.END_JOB) if end.key == key]

    async def end(self, key, count=1):
        return (await until(lambda: self.ends(key)[count - 1 :]))[0]

    def batches(self, key):
        return [batch for batch in self.server.all(j.BATCH) if batch.key == key]

    def lines(self, key):
        return [line for batch in self.batches(key) for line in batch.lines]

    async def read(self, key, **query):
        return await self.server.peer.call(j.READ_OUTPUT, j.OutputQuery(key=key, **query))

    async def printed(self, key, text):
        async with asyncio.timeout(45):
            while text not in (await self.read(key)).text:  # noqa: ASYNC110
                await asyncio.sleep(0.01)

    async def _set(self, orders):
        await self.server.peer.notify(j.SET_JOBS, j.JobSet(orders=orders, running=list(self.running)))
