"""Keeps the host named `local` running beside `orchestra serve`.

The host is a separate process in its own session, so it outlives a crash of the server and no Ctrl-C reaches it
directly. The lock on its folder tells whether it is alive, which also finds a host that an earlier server left running.
"""

import asyncio
import logging
import os
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Collection
from contextlib import suppress
from datetime import datetime

from orchestra.actions.context import Actions
from orchestra.actions.people.accounts import renew_local_host_token
from orchestra.host.data_folder import host_id_of, running_host, write_server_url
from orchestra.queries.jobs import ending_with_host
from orchestra.settings import Settings
from orchestra.store.tables import Job
from orchestra.store.tables.directory import host_key

log = logging.getLogger(__name__)

_POLL_S = 1.0
_READ_S = 2.0
# The time that a host gets, after the drain timeout, to send its last reports and end its programs.
_GRACE_S = 8.0
_SERVER_ONLY = {
    f"ORCHESTRA_{name}" for name in ("DATABASE_URL", "SECRET_KEY", "TOKEN", "METRICS_TOKEN", "OIDC_CLIENT_SECRET")
}


class LocalHost:
    def __init__(self, actions: Actions, settings: Settings, server_url: str) -> None:
        self._actions, self._data, self._server_url = actions, settings.data, server_url
        self._drain_s = settings.drain_timeout
        # Behind the public address there may be other nodes, which take the host if this one dies.
        self._others = [settings.public_url] if settings.database_url and settings.public_url else []
        self._child: subprocess.Popen[bytes] | None = None

    async def keep_running(self) -> None:
        is_announced = False
        while True:
            try:
                if not is_announced:
                    write_server_url(self._data, self._server_url, *self._others)
                    is_announced = True
                if await self._pid() is None:
                    await self._start()
            except Exception:
                log.exception("Could not start the local host")
            await asyncio.sleep(_POLL_S)

    async def stop(self, is_hurried: Callable[[], bool]) -> None:
        """Stops the local host, with stronger signals as each timeout passes.

        Call it while the server still answers, so that the host can finish its turns and send its last reports.
        """
        if await self._pid(ours_only=True) is None:
            return
        began, named = self._actions.clock(), await self._name_jobs()
        await self._signal(signal.SIGTERM, self._drain_s, is_hurried)
        await self._signal(signal.SIGTERM, _GRACE_S)
        await self._signal(signal.SIGKILL, _GRACE_S)
        # A turn may have started more jobs as it finished.
        await self._name_jobs(lost_since=began, besides=named)

    async def _name_jobs(self, lost_since: datetime | None = None, besides: Collection[int] = ()) -> list[int]:
        """Says which jobs and monitors end with the host, and returns their ids.

        A failing database must not hold up the shutdown.
        """
        try:
            async with asyncio.timeout(_READ_S):
                host = host_key("local", host_id_of(self._data))
                jobs = await self._actions.database.read(ending_with_host, host, lost_since)
        except Exception:
            log.exception("Could not read which jobs will end")
            return []
        for channel, job in jobs:
            if job.id not in besides:
                _name_job(channel, job)
        return [job.id for _, job in jobs]

    async def _signal(self, how: signal.Signals, wait_s: float, is_hurried: Callable[[], bool] = lambda: False) -> None:
        if (pid := await self._pid(ours_only=True)) is None:
            return
        with suppress(ProcessLookupError):
            os.kill(pid, how)
        deadline = time.monotonic() + wait_s
        # Poll, because the host may not be our child. The first sleep also keeps two signals from arriving as one.
        while True:
            await asyncio.sleep(0.02)
            if is_hurried() or time.monotonic() > deadline or await self._pid(ours_only=True) is None:
                return

    async def _pid(self, *, ours_only: bool = False) -> int | None:
        """Returns the pid of the host on this data folder, if any. `ours_only` ignores one that was started by hand."""
        if self._child and self._child.poll() is None:
            return self._child.pid
        found = await asyncio.to_thread(running_host, self._data)
        return found.pid if found and (found.supervised or not ours_only) else None

    async def _start(self) -> None:
        if self._child:
            log.warning("The local host exited with status %s; starting another", self._child.returncode)
        token = await self._actions.do(renew_local_host_token, host_id_of(self._data))
        environment = {name: value for name, value in os.environ.items() if name not in _SERVER_ONLY}
        # -P keeps the working directory off the module path.
        command = [sys.executable, "-P", "-m", "orchestra", "host", "--supervised"]
        self._child = subprocess.Popen(  # noqa: ASYNC220  (asyncio would kill the child when its loop closes)
            [*command, "--server", self._server_url, "--data", str(self._data)],
            env=environment | {"ORCHESTRA_HOST_TOKEN": token},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            start_new_session=True,
        )


def _name_job(channel: str, job: Job) -> None:
    fields = {"kind": job.kind, "job": job.id, "agent": job.agent, "channel": channel}
    log.warning("Stopping ends %(kind)s %(job)d of @%(agent)s in #%(channel)s", fields)
    # A command may hold a secret, so it is shown to the person at a terminal and never logged.
    if log.isEnabledFor(logging.WARNING) and sys.stderr.isatty():
        print(f"    {''.join(filter(str.isprintable, job.description))}", file=sys.stderr)
