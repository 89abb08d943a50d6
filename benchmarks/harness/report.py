"""The table, and the line above it that says where it was measured."""

import os
import platform
import re
from collections.abc import Iterable
from dataclasses import astuple
from pathlib import Path
from typing import Any

import psutil

from benchmarks.harness.bench import Bench, Row

_VERDICTS = {True: "met", False: "**missed**", None: ""}


def table(rows: Iterable[Row]) -> str:
    lines = [("Work", "Orchestra", "Beside", "Target", "Result"), ("---",) * 5]
    lines += [(*astuple(row)[:-1], _VERDICTS[row.met]) for row in rows]
    return "\n".join("| " + " | ".join(cell.replace("|", r"\|") for cell in line) + " |" for line in lines)


def conditions(bench: Bench) -> str:
    mounts = [each for each in psutil.disk_partitions(all=True) if bench.folder.is_relative_to(each.mountpoint)]
    disk = max(mounts, key=lambda each: len(each.mountpoint)).fstype
    machine = f"{platform.system()} on {os.cpu_count()} cores of {_processor()}, with {disk}"
    trial = "" if bench.scale == 1 else f" Sizes are scaled by {bench.scale:g}, so the results are only a trial."
    return f"{machine}. Python {platform.python_version()}. {_database(bench)}.{trial}"


def stolen_since(before: Any) -> str:
    """`before` is from `psutil.cpu_times()`. A virtual machine's neighbours can slow every figure severalfold."""
    now = psutil.cpu_times()
    share = (getattr(now, "steal", 0) - getattr(before, "steal", 0)) / (sum(now) - sum(before))
    return f" The hypervisor took {share:.0%} of the processors' time." if share >= 0.01 else ""


def _processor() -> str:
    path = Path("/proc/cpuinfo")
    named = re.search(r"model name\s*: (.+)", path.read_text()) if path.exists() else None
    return named[1] if named else platform.machine()


def _database(bench: Bench) -> str:
    """Asks Orchestra's own connection, since a commit that is not flushed would make every figure a lie."""
    with bench.site() as site, site.actions() as actions, actions.database.engine.connect() as connection:

        def ask(query: str) -> object:
            return connection.exec_driver_sql(query).scalar()

        if bench.postgres:
            assert (ask("SHOW fsync"), ask("SHOW synchronous_commit")) == ("on", "on")
            return f"PostgreSQL {str(ask('SHOW server_version')).split()[0]}, with `fsync` and `synchronous_commit` on"
        assert ask("PRAGMA synchronous") == 2
        return f"SQLite {ask('SELECT sqlite_version()')}, with `synchronous=FULL`"
