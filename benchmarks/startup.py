"""`orchestra --help`, and `serve` until it is healthy."""

import statistics
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path

from benchmarks.harness import Bench, Row, Site, by_turns
from benchmarks.harness.site import listening

HELP_S = 0.3
SERVE_S = 2


def seconds_of(command: list[str], site: Site) -> float:
    began = time.perf_counter()
    subprocess.run(command, env=site.environment, check=True, stdout=subprocess.DEVNULL)
    return time.perf_counter() - began


def serve_again(site: Site) -> float:
    with site.serve() as server:
        return server.healthy_after_s


def serve_anew(bench: Bench, site: Site) -> float:
    """On a data folder and a database that it must create."""
    folder = site.data.with_name(f"new-{time.monotonic_ns()}")
    database = {"ORCHESTRA_DATABASE_URL": bench.postgres.new_database()} if bench.postgres else {}
    command = [sys.executable, "-m", "orchestra", "--data", str(folder), "serve"]
    with listening(command, site.environment | database, folder.with_suffix(".log")) as (_, _, seconds):
        return seconds


def measure(bench: Bench) -> Iterator[Row]:
    program = str(Path(sys.executable).with_name("orchestra"))
    with bench.site() as site:
        commands = lambda: seconds_of([program, "--help"], site), lambda: seconds_of([sys.executable, "-c", ""], site)
        # Python compiles what it has not seen before.
        by_turns(1, *commands, lambda: serve_anew(bench, site))
        helped, bare = map(statistics.median, by_turns(2 * bench.runs, *commands))
        servers = lambda: serve_again(site), lambda: serve_anew(bench, site)
        again, anew = map(statistics.median, by_turns(min(bench.runs, 3), *servers))
    yield Row(
        "`orchestra --help`", f"{helped:.2f} s", f"Python alone {bare:.2f} s", f"at most {HELP_S} s", helped <= HELP_S
    )
    figure = f"{again:.1f} s; the first time {anew:.1f} s"
    yield Row("`serve` to healthy", figure, "", f"at most {SERVE_S} s", max(again, anew) <= SERVE_S)
