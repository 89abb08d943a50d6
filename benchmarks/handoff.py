"""A hand-off between two script agents over 200, beside LangGraph and a bare commit."""

import sqlite3
import statistics
import time
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

from benchmarks.harness import Bench, Row, by_turns
from benchmarks.harness.peers import langgraph
from benchmarks.harness.rally import REPLIES, add_players, cpu_of, median_ms, rally

WARM_UP = 20


def commit_ms(path: Path, count: int) -> float:
    with closing(sqlite3.connect(path, isolation_level=None)) as connection:
        connection.executescript("PRAGMA journal_mode=WAL; PRAGMA synchronous=FULL; CREATE TABLE said (text)")
        began = time.perf_counter()
        for _ in range(count):
            connection.execute("INSERT INTO said VALUES (?)", [REPLIES["ping"]])
        return (time.perf_counter() - began) * 1000 / count


def measure(bench: Bench) -> Iterator[Row]:
    count = bench.size(200, least=10)
    with bench.site() as site, site.serve() as server:
        add_players(server)
        rally(server, WARM_UP)
        ours, theirs = by_turns(bench.runs, lambda: rally(server, count), lambda: langgraph(bench, "default", count))
    ms, peer = median_ms(ours), statistics.median(each.ms for each in theirs)
    yield Row(
        f"Hand-off between two script agents, over {count:,}",
        f"{ms:.1f} ms, {ms / peer:.2f}×",
        f"LangGraph {peer:.1f} ms; one bare commit {commit_ms(bench.folder / 'commits.db', count):.2f} ms",
        "at most 1×",
        ms <= peer,
    )
    yield Row("Its processor time", cpu_of(ours), f"LangGraph {statistics.median(e.cpu_ms for e in theirs):.1f} ms")
