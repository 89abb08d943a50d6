"""Measures a host under monitors on `yes`: `.venv/bin/python benchmarks/floods.py 8`. Exits 1 if one runs on."""

import argparse
import statistics
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import httpx2
from run import resident_mb, serving

PATIENCE_S = 60


def start_floods(api: httpx2.Client, count: int) -> None:
    """Every second one has an `until` that never matches."""
    for number in range(count):
        arguments = {"description": "a flood", "command": "yes"} | ({"until": "never"} if number % 2 else {})
        runner = {"kind": "script", "replies": [{"tool": "monitor", "arguments": arguments}, *["PASS"] * 99]}
        agent = {"handle": f"flood{number}", "runner": runner, "permissions": ["shell"], "approvals": "auto"}
        api.post("/agents", json=agent).raise_for_status()
    channel = {"name": "floods", "agents": [f"flood{number}" for number in range(count)], "max_chain_turns": 10_000}
    api.post("/channels", json=channel).raise_for_status()
    api.post("/channels/floods/messages", json={"text": "@all go"}).raise_for_status()


def main() -> bool:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("monitors", type=int, nargs="?", default=8)
    count = parser.parse_args().monitors
    with TemporaryDirectory() as data, serving(Path(data)) as (server, api):
        host = server.children()[0]
        sizes, reads, began, used = [resident_mb(host)], [], time.monotonic(), sum(host.cpu_times()[:2])
        start_floods(api, count)
        jobs: list[dict[str, Any]] = []
        while sum(job["state"] != "running" for job in jobs) < count and time.monotonic() - began < PATIENCE_S:
            time.sleep(0.25)
            if jobs := api.get("/channels/floods/jobs").json()["items"]:
                asked = time.monotonic()
                api.get(f"/channels/floods/jobs/{jobs[0]['id']}/output").raise_for_status()
                reads.append((time.monotonic() - asked) * 1000)
                sizes.append(resident_mb(host))
        took, used = time.monotonic() - began, sum(host.cpu_times()[:2]) - used
    stopped = sum(job["state"] == "flooded" for job in jobs)
    print(f"Stopped: {stopped} of {count}, after {took:.1f} s")
    print(f"Host: {sizes[0]:.0f} MB before, {sizes[len(sizes) // 6]:.0f} MB early on, {max(sizes):.0f} MB at most")
    print(f"Host's processor time: {used / took:.0%} of a core")
    print(f"Reading output through the API: median {statistics.median(reads):.0f} ms, slowest {max(reads):.0f} ms")
    return stopped == count


if __name__ == "__main__":
    sys.exit(0 if main() else 1)
