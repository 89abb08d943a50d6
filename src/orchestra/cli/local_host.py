"""Keeps the host named `local` running beside `orchestra serve`.

It is a process of its own in a session of its own, so it outlives a crash of the server and no Ctrl-C reaches it
directly. Its folder's lock tells whether it is alive, which also finds one that an earlier server left running.
"""

import asyncio
import logging
import os
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

from orchestra.actions.accounts import renew_local_host_token
from orchestra.actions.act import Actions
from orchestra.host.folder import running_host, write_server_url

log = logging.getLogger(__name__)

_POLL_S = 1.0
_GRACE_S = 8.0
_SERVER_ONLY = ("ORCHESTRA_DATABASE_URL", "ORCHESTRA_SECRET_KEY", "ORCHESTRA_TOKEN")


class LocalHost:
    def __init__(self, actions: Actions, data: Path, server_url: str) -> None:
        self._actions, self._data, self._server_url = actions, data, server_url
        self._child: subprocess.Popen[bytes] | None = None

    async def keep_running(self) -> None:
        write_server_url(self._data, self._server_url)
        while True:
            try:
                if await self._pid() is None:
                    await self._start()
            except Exception:
                log.exception("Could not start the local host")
            await asyncio.sleep(_POLL_S)

    async def stop(self) -> None:
        """While the server still answers, so that the host can hand in its last reports."""
        for how in (signal.SIGTERM, signal.SIGKILL):
            if (pid := await self._pid(ours_only=True)) is None:
                return
            with suppress(ProcessLookupError, TimeoutError):
                os.kill(pid, how)
                async with asyncio.timeout(_GRACE_S):
                    while await self._pid(ours_only=True):  # noqa: ASYNC110  (it may not be our child)
                        await asyncio.sleep(0.02)

    async def _pid(self, *, ours_only: bool = False) -> int | None:
        """A host that someone started by hand on this folder is theirs to stop."""
        if self._child and self._child.poll() is None:
            return self._child.pid
        found = await asyncio.to_thread(running_host, self._data)
        return found.pid if found and (found.supervised or not ours_only) else None

    async def _start(self) -> None:
        if self._child:
            log.warning("The local host exited with status %s; starting another", self._child.returncode)
        token = await self._actions.do(renew_local_host_token)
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
