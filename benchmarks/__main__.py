"""Measures Orchestra beside its peers, and prints one Markdown table.

Exits 1 if a target is missed, and 2 if something could not be measured.
"""

import argparse
import ast
import os
import signal
import sys
import time
import traceback
from contextlib import nullcontext
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory

import psutil

from benchmarks import ROOT
from benchmarks.harness import Bench, Row
from benchmarks.harness.postgres import durable_postgres
from benchmarks.harness.report import conditions, stolen_since, table

# In the table's order. Every other module is an extra, which runs when it is named.
DEFAULT = (
    "handoff",
    "chain",
    "long",
    "busy",
    "broadcast",
    "sockets",
    "streaming",
    "idle",
    "startup",
    "memory",
    "tokens",
)


def described() -> dict[str, str]:
    """The first line of each module's docstring, by its name."""
    paths = {path.stem: path for path in sorted(Path(__file__).parent.glob("[a-z]*.py"))}
    docstrings = {name: ast.get_docstring(ast.parse(paths[name].read_text())) or "" for name in (*DEFAULT, *paths)}
    return {name: docstring.partition("\n")[0] for name, docstring in docstrings.items()}


def options() -> argparse.Namespace:
    known = described()
    lines = [f"  {name:<12} {line}" for name, line in known.items()]
    epilog = ["rows that run by default:", *lines[: len(DEFAULT)], "\nextras:", *lines[len(DEFAULT) :]]
    parser = argparse.ArgumentParser(
        "scripts/benchmark",
        description=__doc__,
        epilog="\n".join(epilog),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add = parser.add_argument
    add("names", nargs="*", metavar="NAME", default=DEFAULT, help="the rows to measure")
    add("--postgres", action="store_true", help="start a PostgreSQL, and run Orchestra on it")
    add("--scale", type=float, default=1.0, help="multiplies the sizes; 0.05 makes a quick trial")
    add("--runs", type=int, default=5, help="repeats, of which the median counts (default: %(default)s)")
    add("--disk", type=Path, default=Path("/var/tmp"), help="a folder on the disk to measure (default: %(default)s)")
    peers = os.environ.get("BENCHMARK_PEERS") or ROOT / ".venv" / "peers"
    add("--peers", type=Path, default=peers, help="LangGraph's environment, made if missing (or set BENCHMARK_PEERS)")
    given = parser.parse_args()
    if unknown := [name for name in given.names if name not in known]:
        parser.error(f"there is no row named {unknown[0]!r}; choose from {', '.join(known)}")
    if not (0 < given.scale < 1000 and given.runs > 0):
        parser.error("--scale must be above 0 and below 1,000, and --runs at least 1")
    if not given.disk.is_dir():
        parser.error(f"--disk: {given.disk} is not a folder")
    return given


def main() -> int:
    given, rows, has_failed = options(), list[Row](), False
    # So that the servers are stopped and the folders removed, as after Ctrl-C.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with (
        TemporaryDirectory(prefix="orchestra-benchmark-", dir=given.disk.resolve()) as folder,
        durable_postgres(given.disk.resolve()) if given.postgres else nullcontext() as postgres,
    ):
        bench = Bench(Path(folder), given.scale, given.runs, postgres, given.peers.absolute())
        heading, cpu_times = conditions(bench), psutil.cpu_times()
        for name in dict.fromkeys(given.names):
            began = time.monotonic()
            bench.note(f"Measuring {name}")
            try:
                for row in import_module(f"benchmarks.{name}").measure(bench):
                    rows.append(row)
                    bench.note(f"  {row.work}: {row.figure}")
            except Exception:
                # The other rows took minutes, and are still worth having.
                traceback.print_exc()
                rows.append(Row(f"`{name}`", "could not be measured"))
                has_failed = True
            bench.note(f"  That took {time.monotonic() - began:.0f} s")
    print(f"{heading}{stolen_since(cpu_times)}\n\n{table(rows)}")
    return 2 if has_failed else int(any(row.met is False for row in rows))


if __name__ == "__main__":
    sys.exit(main())
