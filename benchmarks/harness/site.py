"""A real installation in a scratch folder, and its server as a process of its own."""

import os
import re
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar

import httpx2
import psutil

from orchestra.actions.context import Actions
from orchestra.actions.people import accounts
from orchestra.core.people.permissions import OPERATOR, Caller
from orchestra.schemas.specs import HumanSpec
from orchestra.settings import Settings

T = TypeVar("T")

ADMIN = Caller("bench", admin=True)
TIMEOUT_S = 600
_SECRET_KEY = "a key that protects nothing but a benchmark"


@dataclass(frozen=True)
class Server:
    url: str
    # Acts as the admin.
    api: httpx2.Client
    process: psutil.Process
    # From the start of the process to its first answer.
    healthy_after_s: float

    @cached_property
    def host(self) -> psutil.Process:
        return self.process.children()[0]

    def get(self, path: str, **query: str | int) -> Any:
        return _json(self.api.get(path, params=query))

    def post(self, path: str, **body: object) -> Any:
        return _json(self.api.post(path, json=body))

    def items(self, path: str, after: str | int | None = 0) -> Iterator[Any]:
        while after is not None:
            page = self.get(path, after=after, limit=500)
            yield from page["items"]
            after = page["next"]


class Site:
    def __init__(self, folder: Path, database_url: str | None) -> None:
        self.data, self.database_url = folder / "data", database_url
        given: dict[str, Any] = {"data": self.data, "database_url": database_url, "secret_key": _SECRET_KEY}
        self.settings = Settings(**given, preambles=None)
        self.command = [sys.executable, "-m", "orchestra", "--data", str(self.data)]
        # No key, proxy or setting of the developer's may reach it.
        self.environment = {"HOME": str(folder), "PATH": os.defpath, "ORCHESTRA_SECRET_KEY": _SECRET_KEY}
        if database_url:
            self.environment["ORCHESTRA_DATABASE_URL"] = database_url
        with self.actions() as actions:
            actions.run_from_command(accounts.add_human, OPERATOR, HumanSpec(handle=ADMIN.handle, admin=True))
            self.token = actions.run_from_command(accounts.create_api_token, ADMIN.handle)

    @contextmanager
    def actions(self) -> Iterator[Actions]:
        with closing((actions := Actions.open(self.settings)).database):
            yield actions

    @contextmanager
    def serve(self, *arguments: str) -> Iterator[Server]:
        """Once it answers, and its host has connected."""
        command = [*self.command, "serve", *arguments]
        with listening(command, self.environment, self.data.parent / "server.log") as (url, process, seconds):
            headers = {"Authorization": f"Bearer {self.token}"}
            # By default both ends give an idle connection up after five seconds, and a request can cross the closing.
            limits = httpx2.Limits(keepalive_expiry=2)
            with httpx2.Client(
                base_url=f"{url}/api/v1", headers=headers, timeout=TIMEOUT_S, limits=limits, trust_env=False
            ) as api:
                server = Server(url, api, process, seconds)
                if "--no-host" not in arguments:
                    until(lambda: any(host["online"] for host in server.get("/hosts")["items"]))
                yield server

    @contextmanager
    def browser(self, server: Server, handle: str) -> Iterator[httpx2.Client]:
        """A client with the session of someone who has signed in."""
        with httpx2.Client(base_url=server.url, timeout=TIMEOUT_S, trust_env=False) as browser:
            printed = subprocess.check_output([*self.command, "user", "link", handle], env=self.environment, text=True)
            link = httpx2.URL(re.findall(r"http\S+", printed)[0]).raw_path.decode()
            csrf = re.findall(r'name="csrf" value="(\w+)"', browser.get(link).text)[0]
            browser.post(link, data={"csrf": csrf, "password": "a password for one run"})
            yield browser

    def stored_bytes(self) -> int:
        """The database without its log and its free pages, and every other file in the data folder."""
        files = [path for path in self.data.rglob("*") if path.is_file() and not path.name.startswith("orchestra.db")]
        with self.actions() as actions, actions.database.engine.connect() as connection:
            if self.database_url:
                connection.execution_options(isolation_level="AUTOCOMMIT").exec_driver_sql("VACUUM (FULL, ANALYZE)")
                query = "SELECT sum(pg_total_relation_size(relid)) FROM pg_stat_user_tables"
            else:
                query = "SELECT (page_count - freelist_count) * page_size"
                query += " FROM pragma_page_count, pragma_freelist_count, pragma_page_size"
            return int(connection.exec_driver_sql(query).scalar_one()) + sum(path.stat().st_size for path in files)


@contextmanager
def listening(
    command: Sequence[str], environment: Mapping[str, str], log: Path
) -> Iterator[tuple[str, psutil.Process, float]]:
    """Runs a server on a free port. Gives its address, its process, and the seconds until `/healthz` answered."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    url = f"http://127.0.0.1:{port}"
    with log.open("w") as output, httpx2.Client(timeout=TIMEOUT_S, trust_env=False) as client:
        began = time.monotonic()
        process = subprocess.Popen([*command, f"--port={port}"], env=environment, stdout=output, stderr=output)

        def is_healthy() -> bool:
            assert process.poll() is None, f"the server has ended:\n{log.read_text()}"
            with suppress(httpx2.ConnectError):
                return client.get(f"{url}/healthz").is_success
            return False

        try:
            until(is_healthy, every_s=0.02)
            yield url, psutil.Process(process.pid), time.monotonic() - began
        finally:
            process.terminate()
            process.wait()


def until(condition: Callable[[], T], every_s: float = 0.25) -> T:
    """The condition's first true value. It asks seldom, since asking takes time from what is measured."""
    deadline = time.monotonic() + TIMEOUT_S
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"nothing came of {TIMEOUT_S} s of waiting")
        time.sleep(every_s)
    return value


def cpu_seconds(process: psutil.Process) -> float:
    return sum(process.cpu_times()[:2])


def resident_mb(process: psutil.Process) -> float:
    return process.memory_info().rss / 1e6


def _json(response: httpx2.Response) -> Any:
    assert response.is_success, f"{response.url} answered {response.status_code}: {response.text}"
    return response.json()
