"""The processes under test, on one small disk, and what keeps them running as an init system would."""

import asyncio
import itertools
import multiprocessing
import socket
import subprocess
import sys
import time
from contextlib import suppress
from multiprocessing import forkserver

import psutil

from orchestra.host.data_folder import running_host
from support import postgres
from support.fakes.balancer import Balancer
from support.forking import Forked

HOST_TIMEOUT_S = 2
POOL = "box"
_RESTART_S = 0.2
# A fork of a process that has imported these starts in a fraction of the time.
_PRELOADED = ["support.forking", "orchestra.cli.serve", "orchestra.host.program", "pydantic_ai.models.openai"]


async def until(condition):
    while not condition():  # noqa: ASYNC110  (it is about another process)
        await asyncio.sleep(0.05)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


class Service:
    """A process that is started again whenever it has ended."""

    def __init__(self, name, start):
        self.name, self._start = name, start
        self.child = None
        # The exit codes of those that no fault ended, and the ids of those that one was meant to.
        self.deaths, self.doomed = [], set()

    @property
    def process(self):
        with suppress(psutil.NoSuchProcess):
            return psutil.Process(self.child.pid) if self.child and self.child.poll() is None else None

    async def keep_running(self, is_excused):
        while True:
            self.child, started = self._start(), time.monotonic()
            await until(lambda: self.child.poll() is not None)
            if not (self.child.pid in self.doomed or is_excused(self, time.monotonic() - started)):
                self.deaths.append(self.child.poll())
            await asyncio.sleep(_RESTART_S)


class LocalHost:
    """The server's own host, which the server restarts."""

    name = "local host"

    def __init__(self, data):
        self.data, self.doomed = data, set()

    @property
    def process(self):
        with suppress(psutil.NoSuchProcess, OSError):
            return psutil.Process(host.pid) if (host := running_host(self.data)) else None


class Cluster:
    """One server on SQLite, or two on PostgreSQL; the first one's own host; and a pool of two more hosts."""

    def __init__(self, database, disk, logs):
        multiprocessing.get_context("forkserver").set_forkserver_preload(_PRELOADED)
        forkserver.ensure_running()
        self.disk, self.logs, self.data = disk, logs, disk / "node-1"
        ports = [free_port() for _ in range(1 if database == "sqlite" else 2)]
        self.url = Balancer(*(f"http://127.0.0.1:{port}" for port in ports)).url
        self._environment = {"HOME": str(disk), "PATH": "/usr/bin:/bin"}
        self._of_servers = {
            "ORCHESTRA_HOST_TIMEOUT": str(HOST_TIMEOUT_S),
            "ORCHESTRA_PUBLIC_URL": self.url,
            "ORCHESTRA_SECRET_KEY": "the soak's dummy secret, which guards nothing",
        }
        self.postgres = self._postgres() if database == "postgresql" else None
        self.servers = [self._server(number, port) for number, port in enumerate(ports, 1)]
        self.local_host, self.pool = LocalHost(self.data), []
        self._commands = itertools.count()

    @property
    def hosts(self):
        return [self.local_host, *self.pool]

    @property
    def host_folders(self):
        return [self.data, *(self.disk / host.name for host in self.pool)]

    def add_pool(self, token):
        for name in (f"{POOL}-1", f"{POOL}-2"):
            arguments = ["host", "--server", self.url, "--data", self.disk / name]
            self.pool.append(self._service(name, arguments, {"ORCHESTRA_HOST_TOKEN": token}))

    async def command(self, *arguments):
        """Returns its exit code and what it printed."""
        (output := self.logs / f"command-{next(self._commands)}").write_text("")
        variables = self._environment | self._of_servers | {"ORCHESTRA_DATA": str(self.data)}
        child = Forked(arguments, variables, self.disk, output, output)
        await until(lambda: child.poll() is not None)
        printed = output.read_text().strip()
        output.unlink()
        return child.poll(), printed

    def _server(self, number, port):
        arguments = ["serve", "--port", port, "--data", self.disk / f"node-{number}", *["--no-host"] * (number > 1)]
        return self._service(f"node-{number}", arguments, self._of_servers)

    def _service(self, name, arguments, variables):
        (log := self.logs / f"{name}.log").write_text("")
        return Service(name, lambda: Forked(arguments, self._environment | variables, self.disk, log, log))

    def _postgres(self):
        if not (programs := postgres.programs()):
            sys.exit("PostgreSQL is not installed")
        data, port, log = self.disk / "postgresql", free_port(), (self.logs / "postgresql.log").open("w")
        quietly = {"env": {}, "stdout": log, "stderr": log}
        options = ["--username=orchestra", "--auth=trust", "--encoding=UTF8", "--wal-segsize=1"]
        subprocess.run([programs / "initdb", "-D", data, *options], check=True, **quietly)
        self._of_servers["ORCHESTRA_DATABASE_URL"] = f"postgresql://orchestra@127.0.0.1:{port}/postgres"
        command = [programs / "postgres", "-D", data, "-p", str(port), "-h", "127.0.0.1", "-k", ""]
        return Service("postgresql", lambda: subprocess.Popen([*command, "--max_wal_size=32MB"], **quietly))
