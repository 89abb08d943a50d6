"""The processor time of an idle server and host, with 1,000 channels."""

import time
from collections.abc import Iterator

from benchmarks.harness import Bench, Row, cpu_seconds, until

MOST = 0.01
SETTLE_S = 3


def measure(bench: Bench) -> Iterator[Row]:
    count, seconds = bench.size(1_000, least=10), bench.size(20, least=5)
    with bench.site() as site, site.serve() as server:
        server.post("/agents", handle="sam", runner={"kind": "script", "replies": ["Good morning."]})
        for number in range(count):
            server.post("/channels", name=f"room{number}", agents=["sam"])
            server.post(f"/channels/room{number}/messages", text="Good morning.")
        until(lambda: len(server.get(f"/channels/room{count - 1}/messages")["items"]) == 2)
        time.sleep(SETTLE_S)
        processes = server.process, server.host
        before = list(map(cpu_seconds, processes))
        time.sleep(seconds)
        busy = [(cpu_seconds(each) - used) / seconds for each, used in zip(processes, before, strict=True)]
    yield Row(
        f"Idle server and host, with {count:,} channels",
        f"{sum(busy):.2%} of a core: server {busy[0]:.2%}, host {busy[1]:.2%}",
        "",
        f"under {MOST:.0%}",
        sum(busy) < MOST,
    )
