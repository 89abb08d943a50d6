"""Finds a cgroup (version 2) that was delegated to the host, and prepares it to hold agents' cgroups.

    DELEGATED/orchestra/                the host, and the `orchestra serve` that started it
    DELEGATED/agents-ID/                the programs of the host with one data folder
    DELEGATED/agents-ID/CHANNEL@AGENT/  those of one agent in one channel
    DELEGATED/agents-ID/CHANNEL@AGENT/N one program

A cgroup cannot both hold processes and pass controllers to its children, so Orchestra first moves itself down.
"""

import hashlib
import os
from contextlib import suppress
from pathlib import Path

import psutil

from orchestra.host.limits.cgroups import Cgroup

OWN = "orchestra"
_NEEDED = ("memory", "pids")
# Against the 100 of Orchestra's own cgroup.
_AGENTS_CPU_WEIGHT = 10
_MOVES = 3


class NoCgroup(Exception):
    """The host may not use cgroups. The message says why, as a clause."""


def find_delegated(own: Path | None, orchestra_pid: int) -> Path:
    """Returns the delegated cgroup that `own` is, or is the `OWN` child of. It writes nothing.

    It must hold no process but `orchestra_pid` and its descendants. Raises `NoCgroup` if there is none.
    """
    if own is None or not (own / "cgroup.controllers").exists():
        raise NoCgroup("this machine has no cgroup controllers of version 2")
    root = own.parent if own.name == OWN else own
    try:
        if not (_is_delegated(root) and os.access(root / "cgroup.subtree_control", os.W_OK)):
            raise NoCgroup("no cgroup is delegated to it")
        if missing := [name for name in _NEEDED if name not in _controllers(root)]:
            raise NoCgroup(f"its cgroup lacks the {missing[0]} controller")
        _require_ours(root, orchestra_pid)
    except OSError as error:
        raise NoCgroup(f"its cgroup cannot be read: {error.strerror}") from None
    return root


def prepare_delegated(root: Path, orchestra_pid: int, data: Path) -> Cgroup:
    """Moves Orchestra's processes into `OWN`, and returns an empty cgroup for agents. Raises `NoCgroup` on failure."""
    agents = Cgroup(root / f"agents-{hashlib.sha256(bytes(data)).hexdigest()[:12]}")
    try:
        own = Cgroup(root / OWN)
        own.create({})
        # A process that is about to be moved may start another.
        for _ in range(_MOVES):
            for pid in _require_ours(root, orchestra_pid):
                own.admit(pid)
        controllers = [name for name in (*_NEEDED, "cpu") if name in _controllers(root)]
        Cgroup(root).enable(controllers)
        agents.remove()
        agents.create({})
        agents.enable(_NEEDED)
        if "cpu" in controllers:
            agents.configure({"cpu.weight": _AGENTS_CPU_WEIGHT})
    except OSError as error:
        raise NoCgroup(f"its cgroup could not be set up: {error.strerror}") from None
    return agents


def _is_delegated(folder: Path) -> bool:
    """Returns whether systemd has marked a cgroup as delegated, or it alone was given to a user who is not root.

    Being writable is not enough: root can write to every cgroup, and a user to all those of their desktop session.
    """
    for mark in ("user.delegate", "trusted.delegate"):
        with suppress(OSError):
            if os.getxattr(folder, mark) == b"1":
                return True
    return 0 != os.geteuid() == folder.stat().st_uid != folder.parent.stat().st_uid


def _controllers(folder: Path) -> list[str]:
    return (folder / "cgroup.controllers").read_text().split()


def _require_ours(folder: Path, orchestra_pid: int) -> list[int]:
    """Returns the pids in a cgroup, or raises `NoCgroup` if any is not Orchestra's."""
    pids = Cgroup(folder).pids()
    for pid in set(pids) - {orchestra_pid}:
        with suppress(psutil.NoSuchProcess):
            # A process of another PID namespace is listed as 0.
            if not pid or orchestra_pid not in [parent.pid for parent in psutil.Process(pid).parents()]:
                raise NoCgroup("its cgroup also holds other programs")
    return pids
