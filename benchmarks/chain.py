"""The same over 2,000, beside LangGraph's default and its DeltaChannel, with what each stores."""

import statistics
from collections.abc import Iterator

from benchmarks.handoff import WARM_UP
from benchmarks.harness import Bench, Row, by_turns
from benchmarks.harness.peers import langgraph
from benchmarks.harness.rally import FIRST_TURNS, add_players, cpu_of, median_ms, rally

STORED_BYTES = 4_000


def measure(bench: Bench) -> Iterator[Row]:
    count, runs = bench.size(2_000, least=20), min(bench.runs, 3)
    with bench.site() as site, site.serve() as server:
        add_players(server)
        rally(server, WARM_UP)
        before = site.stored_bytes()
        rivals = lambda: rally(server, count), lambda: langgraph(bench, "delta", count)
        ours, deltas = by_turns(runs - runs // 2, *rivals)
        # Once, amid the others: it writes over a gigabyte, and takes longer than they do together.
        default = langgraph(bench, "default", count)
        more = by_turns(runs // 2, *rivals)
        ours, deltas = ours + more[0], deltas + more[1]
        stored = (site.stored_bytes() - before) / (runs * (count + FIRST_TURNS))
    ms, delta = median_ms(ours), statistics.median(each.ms for each in deltas)
    for work, name, peer, most in (
        (f"The same, over {count:,}", "LangGraph", default.ms, 0.25),
        (f"The same, over {count:,}", "LangGraph's `DeltaChannel`", delta, 1),
    ):
        yield Row(
            work, f"{ms:.1f} ms, {ms / peer:.2f}×", f"{name} {peer:.1f} ms", f"at most {most}×", ms <= most * peer
        )
    delta_cpu = statistics.median(each.cpu_ms for each in deltas)
    yield Row(
        "Its processor time", cpu_of(ours), f"LangGraph {default.cpu_ms:.1f} ms, `DeltaChannel` {delta_cpu:.1f} ms"
    )
    yield Row(
        f"Storage per hand-off, over {count:,}",
        f"{stored / 1000:.1f} KB",
        f"LangGraph {default.stored_bytes / 1000:,.0f} KB, `DeltaChannel` {deltas[0].stored_bytes / 1000:.1f} KB",
        f"at most {STORED_BYTES // 1000} KB",
        stored <= STORED_BYTES,
    )
