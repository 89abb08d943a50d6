"""A host under eight monitors on `yes`, until it has stopped them."""

import statistics
import time
from collections.abc import Iterator
from typing import Any

from benchmarks.harness import Bench, Row, Server, cpu_seconds, resident_mb

TIMEOUT_S = 60


def start_floods(server: Server, count: int) -> None:
    """Every second one has an `until` that never matches."""
    for number in range(count):
        arguments = {"description": "a flood", "command": "yes"} | ({"until": "never"} if number % 2 else {})
        runner = {"kind": "script", "replies": [{"tool": "monitor", "arguments": arguments}, *["PASS"] * 99]}
        server.post("/agents", handle=f"flood{number}", runner=runner, permissions=["shell"], approvals="auto")
    server.post("/channels", name="floods", agents=[f"flood{n}" for n in range(count)], max_chain_turns=10_000)
    server.post("/channels/floods/messages", text="@all go")


def measure(bench: Bench) -> Iterator[Row]:
    count = bench.size(8)
    with bench.site() as site, site.serve() as server:
        sizes, reads, began, used = [resident_mb(server.host)], [], time.monotonic(), cpu_seconds(server.host)
        start_floods(server, count)
        jobs: list[dict[str, Any]] = []
        while sum(job["state"] != "running" for job in jobs) < count and time.monotonic() - began < TIMEOUT_S:
            time.sleep(0.25)
            if jobs := server.get("/channels/floods/jobs")["items"]:
                asked = time.monotonic()
                server.get(f"/channels/floods/jobs/{jobs[0]['id']}/output")
                reads.append((time.monotonic() - asked) * 1000)
                sizes.append(resident_mb(server.host))
        took, used = time.monotonic() - began, cpu_seconds(server.host) - used
    stopped = sum(job["state"] == "flooded" for job in jobs)
    yield Row(
        f"{count} monitors on `yes`", f"{stopped} stopped after {took:.0f} s", "", "all stopped", stopped == count
    )
    yield Row(
        "Their host",
        f"{max(sizes):.0f} MB at most, and {used / took:.0%} of a core",
        f"{sizes[0]:.0f} MB before, {sizes[len(sizes) // 6]:.0f} MB early on",
    )
    yield Row(
        "Reading their output meanwhile", f"median {statistics.median(reads):.0f} ms, slowest {max(reads):.0f} ms"
    )
