"""Kills processes that an earlier run of the host left. A sandbox dies with its host, but a bare program does not."""

import os
from contextlib import suppress
from functools import partial

import psutil
from pydantic import BaseModel

from orchestra.host.sandbox.process import kill_all


class ProcessIdentity(BaseModel):
    """Identifies a process by its pid and start time, because a pid alone may have been reused."""

    pid: int
    started: float


def identify(pid: int) -> ProcessIdentity | None:
    with suppress(psutil.Error):
        return ProcessIdentity(pid=pid, started=psutil.Process(pid).create_time())
    return None


async def end_survivors(root: ProcessIdentity | None, variable: str, mark: str) -> None:
    """Kills a program that an earlier run of the host started, with all its processes.

    Those are `root`, every process whose `variable` equals `mark`, all that share a session with one of them, and their
    descendants.
    """
    await kill_all(partial(_survivors, root, variable, mark))


def _survivors(root: ProcessIdentity | None, variable: str, mark: str) -> list[psutil.Process]:
    sessions: dict[psutil.Process, int] = {}
    proven = set()
    for pid in psutil.pids():
        with suppress(psutil.Error, OSError):
            process = psutil.Process(pid)
            sessions[process] = os.getsid(pid)
            if (root and root.pid == pid and root == identify(pid)) or process.environ().get(variable) == mark:
                proven.add(process)
    # The root began a session, and no process can join another's. Spare our own: a job may have started this host.
    theirs = {sessions[process] for process in proven} - {0, os.getsid(0)}
    found = {process for process, session in sessions.items() if session in theirs}
    for parent in list(found):
        with suppress(psutil.Error):
            found.update(parent.children(recursive=True))
    return [process for process in found if process.pid != os.getpid()]
