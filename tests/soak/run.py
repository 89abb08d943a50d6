"""One soak, from start to verdict. `soak.__main__` starts this in its namespaces."""

import asyncio
import os
import re
import signal
import sys
import time
import traceback
from collections import Counter
from contextlib import suppress
from pathlib import Path
from random import Random
from statistics import median

import psutil

from soak import verdict
from soak.clients import CHANNELS, PROBES, SHARES, Clients
from soak.cluster import POOL, Cluster, until
from soak.faults import Faults
from soak.gauges import Gauges
from soak.model import RUNS, Model

TIMEOUT_S = 90
_CHECK_EVERY = 25
_STREAMED = ("relay", "office", "stops")


class Stuck(Exception):
    pass


class Soak:
    def __init__(self, seed, pace, cluster):
        self._seed, self._pace, self._cluster = seed, pace, cluster
        self._gauges, self._findings, self._recoveries = Gauges(), [], []
        self._tasks, self._began = [], time.monotonic()
        self._diary = (cluster.logs / "faults.log").open("w", buffering=1)
        self._faults = self._clients = None

    async def run(self, count, model):
        """Returns what is wrong."""
        await self._patiently("the start", self._start(model))
        is_over = asyncio.Event()
        load = [self._spawn(self._clients.work(name, self._pace, self._random(name), is_over)) for name in SHARES]
        try:
            await self._strike(count // 2, "server", self._cluster.servers)
            await self._strike(count, "host", self._cluster.hosts)
            is_over.set()
            await self._patiently("the last messages", asyncio.gather(*load))
            await self._patiently("the last work", self._come_to_rest())
            await self._patiently("the live feeds", self._feeds_caught_up())
        except Stuck as stuck:
            self._findings.append(str(stuck))
        await self._patiently("the verdict", self._judge())
        return self._findings

    async def _start(self, model):
        cluster = self._cluster
        if cluster.postgres:
            self._keep(cluster.postgres)
        while (await cluster.command("user", "add", "ada", "--admin"))[0]:  # noqa: ASYNC110
            await asyncio.sleep(0.5)
        self._clients = Clients(cluster.url, (await cluster.command("token", "create", "ada"))[1])
        cluster.add_pool((await cluster.command("token", "create", "--host", POOL))[1])
        self._faults = Faults(cluster, self._clients, self._random("deck"))
        self._keep(*cluster.servers, *cluster.pool)
        await self._clients.call("GET", "/me")
        await self._clients.furnish(model.url)
        self._spawn(self._clients.follow_page(await self._clients.open_page()))
        for name in _STREAMED:
            self._spawn(self._clients.follow_events(name))
        await self._recovered()
        self._clients.record.resent.clear()

    async def _strike(self, goal, spared, watched):
        """Faults come alone or in pairs, and each time work has to go on before the next."""
        faults, random = self._faults, self._random(f"sparing {spared}")
        while (struck := faults.struck.total()) < goal:
            drawn = [faults.draw(spared) for _ in range(min(random.choice([1, 1, 2]), goal - struck))]
            names = " and ".join(fault.__name__ for fault in drawn)
            await self._patiently(
                names, asyncio.gather(*(faults.strike(each, Random(random.random())) for each in drawn))
            )
            ended = time.monotonic()
            await self._patiently(f"the recovery from {names}", self._recovered())
            self._recoveries.append(time.monotonic() - ended)
            self._read_gauges(watched)
            if faults.struck.total() // _CHECK_EVERY > struck // _CHECK_EVERY:
                await self._check()
                print(f"{faults.struck.total()} faults in {time.monotonic() - self._began:.0f} s", flush=True)

    async def _recovered(self):
        await asyncio.gather(*map(self._clients.probe, PROBES))

    def _read_gauges(self, watched):
        for service in watched:
            if process := service.process:
                self._gauges.read_process(service.name, process)
        for folder in self._cluster.host_folders:
            self._gauges.read_folder(folder)
        self._gauges.note("in all", "processes", len(psutil.pids()))

    async def _come_to_rest(self):
        """What a failed turn heard is told by the next reply, and a frozen runner is found by its next turn."""
        clients = self._clients
        await self._at_rest()
        await asyncio.gather(*map(clients.say, ("ask", "office", "code", *clients.threads)))
        await self._at_rest()

    async def _feeds_caught_up(self):
        clients = self._clients
        for name in _STREAMED:
            newest = (await clients.items(f"/channels/{name}/events"))[-1]["seq"]
            await until(lambda: clients.record.streamed[name][-1]["seq"] >= newest)  # noqa: B023
        await until(lambda: clients.record.acknowledged["office"][-1]["client_id"] in clients.record.on_page)

    async def _at_rest(self):
        """Twice over, since the lists are not one snapshot."""
        for name in (*CHANNELS, *self._clients.threads) * 2:
            while unfinished := await self._unfinished_in(name):
                print(time.strftime("%H:%M:%S"), unfinished[0], file=self._diary)
                await asyncio.sleep(0.3)

    async def _unfinished_in(self, name):
        states = {"turns": ("queued", "held", "active", "interrupted"), "dispatches": ("open",), "jobs": ("running",)}
        listed = {kind: await self._clients.items(f"/channels/{name}/{kind}") for kind in states}
        return [
            f"#{name}: of its {kind}, {each['id']} is still {each['state']}"
            for kind in states
            for each in listed[kind]
            if each["state"] in states[kind]
        ]

    async def _judge(self):
        cluster, record = self._cluster, self._clients.record
        channels = {name: await self._listed(name) for name in (*CHANNELS, *self._clients.threads)}
        runs = [mark for file in cluster.disk.glob(f"*/workspaces/office/{RUNS}") for mark in file.read_text().split()]
        for name in channels:
            self._findings += await self._unfinished_in(name)
        self._findings += verdict.findings(record, channels, runs)
        await self._check()
        for service in filter(None, [*cluster.servers, *cluster.pool, cluster.postgres]):
            self._findings += [f"{service.name} ended by itself, with {code}" for code in service.deaths]
        self._findings += [f"{line}, in {log.name}" for log in cluster.logs.glob("*.log") for line in _crashes_in(log)]
        with suppress(TimeoutError):
            await asyncio.wait_for(until(lambda: not _left_over()), 10)
        self._findings += [f"a process of stopped work is left: {each}" for each in _left_over()]
        self._findings += [f"not flat: {trend}" for trend in self._gauges.trends() if not trend.is_flat]
        self._summarise(channels.values())

    async def _listed(self, name):
        async def items(kind, **query):
            return await self._clients.items(f"/channels/{name}/{kind}", **query)

        messages = await items("messages") + await items("messages", lane="backstage")
        return verdict.Channel(messages, *[await items(kind) for kind in ("turns", "dispatches", "jobs", "events")])

    async def _check(self):
        code, printed = await self._cluster.command("check")
        if code:
            self._findings.append(f"orchestra check exited with {code}:\n{printed}")

    def _summarise(self, channels):
        def counted(counter):
            return ", ".join(f"{name} {times:,}" for name, times in sorted(counter.items())) or "none"

        record, turns = self._clients.record, [turn for channel in channels for turn in channel.turns]
        print(f"\nFaults: {self._faults.struck.total()} in {time.monotonic() - self._began:.0f} s")
        print(f"  {counted(self._faults.struck)}")
        if waits := self._recoveries:
            print(f"Work went on after {median(waits):.1f} s at the median, and {max(waits):.1f} s at most")
        print(f"Messages acknowledged: {sum(map(len, record.acknowledged.values())):,}")
        print(f"Requests sent again: {counted(record.resent)}")
        print(f"Turns: {len(turns):,}, of which {sum(turn['attempt'] > 1 for turn in turns):,} were replayed")
        print(f"  {counted(Counter(turn['state'] for turn in turns))}")
        for turn_error, times in Counter(turn["error"] for turn in turns if turn["error"]).most_common():
            print(f"  {times} failed because {turn_error}")
        for kind in ("dispatches", "jobs"):
            states = Counter(each["state"] for channel in channels for each in getattr(channel, kind))
            print(f"{kind.capitalize()}: {counted(states)}")
        print("Levels:", *self._gauges.trends() or ["too few faults to tell"], sep="\n  ")

    async def _patiently(self, what, work):
        print(time.strftime("%H:%M:%S"), what, file=self._diary)
        waited = asyncio.ensure_future(work)
        while not waited.done():
            watched = [waited, *(task for task in self._tasks if not task.done())]
            done, _ = await asyncio.wait(watched, timeout=TIMEOUT_S, return_when=asyncio.FIRST_COMPLETED)
            if not done:
                waited.cancel()
                raise Stuck(f"{what} took more than {TIMEOUT_S} s")
            for task in [*done, *(task for task in self._tasks if task.done())]:
                task.result()

    def _keep(self, *services):
        for service in services:
            self._spawn(service.keep_running(lambda *which: self._faults.excuses(*which)))

    def _spawn(self, work):
        self._tasks.append(asyncio.create_task(work))
        return self._tasks[-1]

    def _random(self, purpose):
        return Random(f"{self._seed} {purpose}")


def _crashes_in(log):
    """An outage is logged as a warning. An error with a traceback is a fault of ours, even if nothing was lost."""
    return dict.fromkeys(re.findall(r" ((?:ERROR|CRITICAL) .*)\nTraceback", log.read_text(errors="replace")))


def _left_over():
    """The stopped jobs, and runners that were frozen for good. The soak can see no process but its own."""
    return [
        " ".join(each.info["cmdline"])
        for each in psutil.process_iter(["cmdline", "status"])
        if each.info["status"] == psutil.STATUS_STOPPED or each.info["cmdline"] == ["sleep", "3600"]
    ]


async def main(soak, faults):
    async with Model().listening() as model:
        try:
            findings = await soak.run(faults, model)
        except Exception:
            findings = [traceback.format_exc()]
        print("\nFAILED" if findings else "\nNothing was lost or doubled.", *findings, sep="\n  ", flush=True)
        # The namespace ends with this process, and takes every other with it.
        os._exit(bool(findings))


if __name__ == "__main__":
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    seed, faults, database, pace, disk, logs = sys.argv[1:]
    print(f"Soaking {database} in {faults} faults, with --seed {seed}", flush=True)
    asyncio.run(main(Soak(seed, float(pace), Cluster(database, Path(disk), Path(logs))), int(faults)))
