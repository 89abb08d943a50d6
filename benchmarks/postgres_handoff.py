"""A hand-off on PostgreSQL, beside the same on SQLite. It starts a PostgreSQL even without `--postgres`."""

from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import replace
from functools import partial

from benchmarks.handoff import WARM_UP
from benchmarks.harness import Bench, Row, by_turns
from benchmarks.harness.postgres import durable_postgres
from benchmarks.harness.rally import add_players, cpu_of, median_ms, rally

MOST = 2


def measure(bench: Bench) -> Iterator[Row]:
    count, rivals = bench.size(200, least=10), []
    with ExitStack() as running:
        for postgres in (bench.postgres or running.enter_context(durable_postgres(bench.folder.parent)), None):
            site = running.enter_context(replace(bench, postgres=postgres).site())
            add_players(server := running.enter_context(site.serve()))
            rally(server, WARM_UP)
            rivals.append(partial(rally, server, count))
        on_postgres, on_sqlite = by_turns(bench.runs, *rivals)
    ms, sqlite_ms = median_ms(on_postgres), median_ms(on_sqlite)
    yield Row(
        f"A hand-off on PostgreSQL, over {count:,}",
        f"{ms:.1f} ms, {ms / sqlite_ms:.2f}×",
        f"SQLite {sqlite_ms:.1f} ms",
        f"at most {MOST}×",
        ms <= MOST * sqlite_ms,
    )
    yield Row("Its processor time, without PostgreSQL's own", cpu_of(on_postgres), f"SQLite: {cpu_of(on_sqlite)}")
