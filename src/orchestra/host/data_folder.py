"""Manages the host's lock, pid and id files.

The server imports this to supervise its host, so keep its imports light.
"""

import json
import os
import re
import time
import uuid
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import asdict, dataclass
from pathlib import Path

from filelock import FileLock, Timeout

from orchestra.core.errors import Conflict, Invalid
from orchestra.disk import write_durably

LOCK_FILE = "host.lock"
PID_FILE = "host.pid"
ID_FILE = "host-id"
SERVER_URL_FILE = "host-server-url"

# How long a starting host waits for the lock, which `running_host` takes for an instant.
LOCK_WAIT_S = 2.0
_POLL_S = 0.02


@dataclass(frozen=True)
class RunningHost:
    pid: int
    supervised: bool


def running_host(data: Path) -> RunningHost | None:
    """Returns the host that holds the data folder's lock, if any.

    A pid file alone proves nothing, as pids are reused.
    """
    if not (data / LOCK_FILE).exists():
        return None
    deadline = time.monotonic() + LOCK_WAIT_S
    while True:
        with suppress(Timeout), FileLock(data / LOCK_FILE, timeout=0):
            (data / PID_FILE).unlink(missing_ok=True)
            return None
        # A host that has only just taken the lock has yet to write its pid.
        if (host := _read_pid(data)) or time.monotonic() > deadline:
            return host
        time.sleep(_POLL_S)


def topmost_pid(data: Path) -> int:
    """Returns the pid of the `orchestra serve` that started this host, or else the host's own."""
    is_supervised = _read_pid(data) == RunningHost(os.getpid(), supervised=True)
    # A host whose server has died has the init process for its parent.
    return os.getppid() if is_supervised and os.getppid() > 1 else os.getpid()


def write_server_url(data: Path, *urls: str) -> None:
    """Writes the addresses that a supervised host tries in turn. A restarted server may have another port, or peers."""
    data.mkdir(mode=0o700, parents=True, exist_ok=True)
    write_durably(data / SERVER_URL_FILE, "\n".join(urls) + "\n")


def read_server_url(data: Path) -> str | None:
    return _read(data / SERVER_URL_FILE) or None


@contextmanager
def occupy(data: Path, *, supervised: bool) -> Iterator[str]:
    """Locks the data folder for one run of the host, and yields the host's persistent id."""
    with ExitStack() as stack:
        try:
            data.mkdir(mode=0o700, parents=True, exist_ok=True)
            stack.enter_context(FileLock(data / LOCK_FILE, timeout=LOCK_WAIT_S, poll_interval=_POLL_S))
            write_durably(data / PID_FILE, json.dumps(asdict(RunningHost(os.getpid(), supervised))) + "\n")
            stack.callback((data / PID_FILE).unlink, missing_ok=True)
            host_id = host_id_of(data)
        except Timeout:
            process = f" (process {other.pid})" if (other := _read_pid(data)) else ""
            raise Conflict(f"another host{process} is using {data}; stop it, or give this one another --data") from None
        except OSError as error:
            raise Invalid(f"the host cannot use the folder {data}: {error.strerror or error}") from None
        yield host_id


def host_id_of(data: Path) -> str:
    """Returns the id of the data folder's host, and creates one if there is none."""
    host_id = _read(data / ID_FILE)
    if not re.fullmatch(r"[\w-]{1,64}", host_id, re.ASCII):
        # Workspaces belong to this id, so it must survive a power cut.
        host_id = uuid.uuid4().hex
        write_durably(data / ID_FILE, f"{host_id}\n")
    return host_id


def _read_pid(data: Path) -> RunningHost | None:
    with suppress(ValueError):
        match json.loads(_read(data / PID_FILE)):
            case {"pid": int(pid), "supervised": bool(supervised)} if pid > 0:
                return RunningHost(pid, supervised)
    return None


def _read(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8", errors="replace").strip()
    except OSError:
        return ""
