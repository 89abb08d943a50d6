"""Finds which program holds the other end of a connection.

The agents of a workspace share one network but not one policy. Asking the kernel needs no credential that a program
could leak, and works for plain TCP too.
"""

import socket
import sys
from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path

import psutil

Endpoint = tuple[str, int]

_V4_IN_V6 = bytes(10) + b"\xff\xff"


def owner_of(client: Endpoint, server: Endpoint, roots: Sequence[int]) -> int | None:
    """Returns the one of the processes `roots` that has, or has a descendant that has, the connection. It blocks.

    All of `roots` are in the connection's network namespace. Returns None if the client has closed its socket.
    """
    inode = next(filter(None, (_inode(root, client, server) for root in roots)), None)
    if inode is None or inode == "0":
        return None
    for root in roots:
        with suppress(psutil.Error):
            # The newest process is the likeliest.
            if any(_holds(each.pid, inode) for each in reversed(psutil.Process(root).children(recursive=True))):
                return root
    return None


def _inode(pid: int, client: Endpoint, server: Endpoint) -> str | None:
    """Looks a connection up in the TCP tables that a process sees. Java, for one, connects to IPv4 through IPv6."""
    for table, prefix in (("tcp", b""), ("tcp6", _V4_IN_V6)):
        wanted = f" {_as_listed(client, prefix)} {_as_listed(server, prefix)} "
        with suppress(OSError), Path(f"/proc/{pid}/net/{table}").open() as lines:
            if line := next((line for line in lines if wanted in line), None):
                return line.split()[9]
    return None


def _as_listed(endpoint: Endpoint, prefix: bytes) -> str:
    packed = prefix + socket.inet_aton(endpoint[0])
    words = (int.from_bytes(packed[start : start + 4], sys.byteorder) for start in range(0, len(packed), 4))
    return "".join(f"{word:08X}" for word in words) + f":{endpoint[1]:04X}"


def _holds(pid: int, inode: str) -> bool:
    with suppress(OSError):
        for entry in reversed(list(Path(f"/proc/{pid}/fdinfo").iterdir())):
            with suppress(OSError):
                if _is_socket(pid, entry.name, inode):
                    return True
    return False


def _is_socket(pid: int, number: str, inode: str) -> bool:
    try:
        return Path(f"/proc/{pid}/fd/{number}").readlink().as_posix() == f"socket:[{inode}]"
    except PermissionError:
        # A process that has made itself undumpable hides its links. The mount tells a socket from a file.
        facts = _facts(f"/proc/{pid}/fdinfo/{number}")
        return facts.get("ino") == inode and facts["mnt_id"] == _mount_of_sockets()


@cache
def _mount_of_sockets() -> str:
    with socket.socket(socket.AF_UNIX) as any_socket:
        return _facts(f"/proc/self/fdinfo/{any_socket.fileno()}")["mnt_id"]


def _facts(path: str) -> dict[str, str]:
    pairs = (line.partition(":") for line in Path(path).read_text(errors="replace").splitlines()[:4])
    return {name: value.strip() for name, _, value in pairs}
