"""What goes wrong. Each fault lasts a while, undoes what it can, and returns False if it found nothing to strike."""

import asyncio
import signal
import sqlite3
import time
from collections import Counter
from contextlib import closing, contextmanager, suppress

import psutil

from orchestra.store.engine import DATABASE_FILE
from soak.cluster import HOST_TIMEOUT_S, until
from support.fakes import fake_agent


class Faults:
    def __init__(self, cluster, clients, random):
        self._cluster, self._clients, self._random = cluster, clients, random
        self.struck, self._deck = Counter(), []
        self._outages, self._outage_ended = 0, 0.0

    def draw(self, spared):
        """From a shuffled deck, so that even a short soak meets every kind."""
        while True:
            if not self._deck:
                kinds = [
                    *(self.kill_server, self.kill_host) * 2,
                    *(self.kill_runner, self.freeze_server, self.freeze_host, self.freeze_runner, self.fill_disk),
                    self.restart_database if self._cluster.postgres else self.lock_database,
                ]
                self._deck = self._random.sample(kinds, len(kinds))
            if (fault := self._deck.pop()) != getattr(self, f"kill_{spared}"):
                return fault

    async def strike(self, fault, random):
        await asyncio.sleep(random.uniform(0, 0.3))
        if await fault(random) is not False:
            self.struck[fault.__name__.replace("_", " ")] += 1

    def excuses(self, service, age_s):
        """A program may refuse to start without its database or a disk, and PostgreSQL ends when its disk is full."""
        is_lately = self._outages or time.monotonic() - self._outage_ended < 2
        return is_lately and (age_s < 5 or service is self._cluster.postgres)

    async def kill_server(self, random):
        return _kill(random.choice(self._cluster.servers))

    async def kill_host(self, random):
        return _kill(random.choice(self._cluster.hosts))

    async def kill_runner(self, _):
        return _signal(await self._runner(), signal.SIGKILL)

    async def freeze_server(self, random):
        return await _freeze(random.choice(self._cluster.servers).process, _a_while(random))

    async def freeze_host(self, random):
        return await _freeze(random.choice(self._cluster.hosts).process, _a_while(random))

    async def freeze_runner(self, random):
        """Some are never thawed. Their host has to end them, for not acknowledging a stop or for their silence."""
        runner = await self._runner()
        if random.random() < 0.7:
            return await _freeze(runner, _a_while(random))
        if is_frozen := _signal(runner, signal.SIGSTOP):
            await self._clients.say("code")
            await self._clients.stop("code")
        return is_frozen

    async def restart_database(self, random):
        """In good order, or as in a crash."""
        with self._outage():
            return _kill(self._cluster.postgres, random.choice([signal.SIGINT, signal.SIGQUIT]))

    async def lock_database(self, random):
        """SQLite has nothing to restart. Its outage is another program that holds the lock."""
        with suppress(sqlite3.OperationalError), self._sqlite() as database:
            database.execute("BEGIN IMMEDIATE")
            await asyncio.sleep(_a_while(random))
            return True
        return False

    async def fill_disk(self, random):
        """Stays full for a while after the server has had to refuse a message."""
        refusals, ballast = self._clients.record.resent, self._cluster.disk / f"ballast-{random.random()}"
        with self._outage():
            if not self._cluster.postgres:
                # Or commits would go on for a long time in the room that its log already has.
                await asyncio.to_thread(self._truncate_log)
            await asyncio.to_thread(_fill, ballast)
            before, deadline = refusals["503"], time.monotonic() + 4
            sending = asyncio.create_task(self._clients.say("bulk", padding=random.randbytes(20_000).hex()))
            await until(lambda: _fill(ballast) or refusals["503"] > before or time.monotonic() > deadline)
            deadline = time.monotonic() + _a_while(random)
            await until(lambda: _fill(ballast) or time.monotonic() > deadline)
            ballast.unlink()
        await sending
        return refusals["503"] > before

    def _truncate_log(self):
        with suppress(sqlite3.OperationalError), self._sqlite() as database:
            database.execute("PRAGMA wal_checkpoint(TRUNCATE)")

    @contextmanager
    def _outage(self):
        self._outages += 1
        yield
        self._outages, self._outage_ended = self._outages - 1, time.monotonic()

    def _sqlite(self):
        return closing(sqlite3.connect(self._cluster.data / DATABASE_FILE, timeout=0.5, isolation_level=None))

    async def _runner(self):
        """The coding agent's process, which a message starts if there is none."""
        await self._clients.say("code")
        for _ in range(30):
            with suppress(psutil.Error):
                for process in host.children(recursive=True) if (host := self._cluster.local_host.process) else ():
                    if process.cmdline() == fake_agent.command() and process.status() != psutil.STATUS_STOPPED:
                        return process
            await asyncio.sleep(0.1)
        return None


def _fill(ballast):
    with ballast.open("ab", buffering=0) as file, suppress(OSError):
        while file.write(bytes(2**20)):
            pass


def _a_while(random):
    """Mostly shorter than a host may be silent, and sometimes longer."""
    return random.uniform(0.1, 1) if random.random() < 0.65 else HOST_TIMEOUT_S + random.uniform(0, 1.5)


def _kill(service, how=signal.SIGKILL):
    if process := service.process:
        service.doomed.add(process.pid)
    return _signal(process, how)


async def _freeze(process, seconds):
    if is_frozen := _signal(process, signal.SIGSTOP):
        await asyncio.sleep(seconds)
        _signal(process, signal.SIGCONT)
    return is_frozen


def _signal(process, how):
    with suppress(psutil.NoSuchProcess):
        if process:
            process.send_signal(how)
            return True
    return False
