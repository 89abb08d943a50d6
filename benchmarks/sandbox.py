"""How much later a command starts for its network and limits, and a download through the proxy."""

import asyncio
import statistics
import subprocess
import sys
import time
from collections.abc import Awaitable, Iterator
from contextlib import contextmanager
from pathlib import Path

from benchmarks.harness import Bench, Row
from orchestra.host.sandbox.launch import Launch
from orchestra.host.sandbox.process import Process
from orchestra.host.sandbox.spawn import Sandbox
from orchestra.host.tools.shell import shell_program
from support.agent_session import seating
from support.fakes.fake_server import FakeServer

LATER_MS = 50
MB_PER_S = 100
ROUTES = {"a tunnel": "--noproxy '' --proxytunnel", "plain HTTP": "--noproxy ''", "plain TCP": ""}


async def start_ms(starting: Awaitable[Process]) -> float:
    """From the call that starts `echo` until its line has been read."""
    began = time.perf_counter()
    process = await starting
    assert await process.stdout.readline()
    taken = time.perf_counter() - began
    await process.end()
    return 1000 * taken


@contextmanager
def serving(folder: Path) -> Iterator[str]:
    command = [sys.executable, "-um", "http.server", "0", "--bind", "127.0.0.1", "--directory", str(folder)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True) as server:
        try:
            assert server.stdout is not None
            yield f"127.0.0.1:{server.stdout.readline().split()[5]}"
        finally:
            server.kill()


async def figures(bench: Bench, address: str) -> dict[str, float]:
    data, echo = bench.folder / "host", [*shell_program(), "echo"]
    bare, samples = Sandbox.detect(data), {name: list[float]() for name in ("bare", "first", "later", *ROUTES)}
    async with FakeServer().listening() as server, seating(server, data) as new_agent:
        for number in range(bench.size(30, least=3)):
            agent, home = await new_agent(channel=f"room{number}", network=["public", address]), data / "home"
            launch = Launch(echo, home, agent.resources.workspace, network="host")
            samples["bare"].append(await start_ms(bare.spawn(launch)))
            for name in ("first", "later"):
                samples[name].append(await start_ms(agent.resources.spawn(echo, home=home)))
        for _ in range(bench.runs):
            for name, options in ROUTES.items():
                command = f"curl -fsS {options} -o /dev/null -w '%{{speed_download}}' http://{address}/file"
                samples[name].append(float(await agent.output(command)) / 1e6)
    return {name: statistics.median(values) for name, values in samples.items()}


def measure(bench: Bench) -> Iterator[Row]:
    (folder := bench.folder / "served").mkdir()
    with (folder / "file").open("wb") as file:
        file.truncate(bench.size(500, least=20) * 10**6)
    with serving(folder) as address:
        found = asyncio.run(figures(bench, address))
    yield Row(
        "A command's start",
        f"{found['later']:.0f} ms; the first in a workspace {found['first']:.0f} ms",
        f"bubblewrap alone, on the host's network, {found['bare']:.0f} ms",
        f"at most {LATER_MS} ms more",
        max(found["first"], found["later"]) - found["bare"] <= LATER_MS,
    )
    speeds = "; ".join(f"{name} {found[name]:,.0f} MB/s" for name in ROUTES)
    is_met = min(found[name] for name in ROUTES) >= MB_PER_S
    yield Row("A download through the proxy", speeds, "", f"at least {MB_PER_S} MB/s", is_met)
