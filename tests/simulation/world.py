"""One history: people, agents and faults for a while, and then a calm in which everything must settle."""

import asyncio
from datetime import UTC, datetime, timedelta

from orchestra.queries.invariants import breaches
from simulation.agent import TOOLS
from simulation.cluster import Cluster
from simulation.coverage import UPSETS
from simulation.host import Machine
from simulation.judge import Judge
from simulation.people import AGENTS, People
from simulation.record import Record
from simulation.server import HOST_TIMEOUT_S, Server

_EPOCH = datetime(2030, 1, 1, tzinfo=UTC)
_DEEDS = (4, 12)
_SETTLING_S = 60


class World:
    def __init__(self, loop, chance, store, installed, folder):
        self.loop, self.chance, self.store, self.installed, self.folder = loop, chance, store, installed, folder
        self.record = Record()
        self.judge = Judge(self)
        self.tools = chance.some(TOOLS, always=("dispatch", "set_status"))
        self.thinking_s = chance.choice((0.03, 0.1, 0.2))
        self.tool_use = chance.choice((0.15, 0.5, 0.7))
        self.places = chance.choice((1, 1, 1, 2))
        self.cluster, self.is_clustered = Cluster(loop, chance), chance.random() < 0.35
        self.servers = [None] * (2 if self.is_clustered else 1)
        self._people = People(self)
        self._skipped_s = 0

    def clock(self):
        return _EPOCH + timedelta(seconds=self.loop.now + self._skipped_s)

    def start_server(self, place):
        self.servers[place] = Server(self, place)

    async def run(self):
        chance = self.chance
        self.calm = self.loop.create_future()
        if self.is_clustered:
            chance.reach("there are two nodes")
        for place in range(len(self.servers)):
            self.start_server(place)
        self._machines = [Machine(self, name) for name in ("h1", "h2")[: chance.choice((1, 1, 2))]]
        for agent in chance.sample(AGENTS, chance.choice((0, 0, 0, 0, 2, 3, 3))):
            await self._people.make_coding_agent(agent)
        for name in ("one", "two")[: chance.choice((1, 1, 1, 2))]:
            await self._people.open_channel(name)
        channels = list(self.record.channels.values())
        upsets, pace_s = chance.some(UPSETS), chance.choice((0.05, 0.2, 0.5))
        upsets["a node loses the database"] *= self.is_clustered
        async with asyncio.TaskGroup() as deeds:
            deeds.create_task(self._people.send(channels[0]))
            for _ in range(chance.randint(*_DEEDS)):
                await asyncio.sleep(chance.about(pace_s))
                deeds.create_task(self._people.ctx(chance.choice(channels)))
                if upset := chance.weighted(upsets | {None: 45}):
                    self.loop.call_later(chance.about(pace_s), self._upset, upset)
            await asyncio.sleep(chance.about(pace_s))
            # Left to itself, this would hardly ever meet a dispatch that waits for a job.
            if upsets["half an hour passes"] and self._a_job_holds_a_dispatch():
                self._upset("half an hour passes")
                await asyncio.sleep(2)
            chance.trace("* the faults end")
            chance.is_calm = True
            self.calm.set_result(None)
        await self._settle()
        for channel in list(self.record.channels.values()):
            if owed := [agent for agent in AGENTS if self.judge.results.unheard(channel.name, agent)]:
                await self._people.check_nodes(channel, owed)
                # The next may change the mode of the same channel, which would stop this one's turns.
                await self._settle()
        self.judge.tell("at_rest")
        assert self.loop.failure or not (found := breaches(self.store.reader())), f"orchestra check finds {found}"

    def _upset(self, upset):
        chance = self.chance
        if chance.is_calm:
            return
        chance.reach(upset)
        machine, server = chance.choice(self._machines), chance.choice(self.servers)
        match upset:
            case "the server is killed":
                server.crash()
            case "a host is killed":
                machine.crash()
            case "a host shuts down":
                machine.shut_down()
            case "a node loses the database":
                self.cluster.end_sessions_of(server.process)
            case "half an hour passes":
                self._skipped_s += 31 * 60
            case _:
                process = (machine if upset == "a host freezes" else server).process
                process.freeze()
                self.loop.call_later(chance.uniform(0, 2 * HOST_TIMEOUT_S), process.thaw)

    def _a_job_holds_a_dispatch(self):
        return any(job.state == "running" and job.channel.secretary for job in self.record.jobs.values())

    async def _settle(self):
        deadline = self.loop.now + _SETTLING_S
        while self.cluster.unheard or not self.record.is_at_rest():
            if self.loop.now > deadline:
                self.judge.tell("stuck")
                raise TimeoutError(f"there is still work {_SETTLING_S} s after the last fault")
            for channel in list(self.record.channels.values()):
                await self._people.clear_the_way(channel)
            await asyncio.sleep(0.1)
