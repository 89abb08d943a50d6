"""What each unit of work costs a node, the other nodes, a host and PostgreSQL, to size an installation by."""

import copy
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, suppress

import psutil
import psycopg

from benchmarks.busy import per_second
from benchmarks.harness import Bench, Row, Server, Site, cpu_seconds, resident_mb, until
from benchmarks.harness.rally import FIRST_TURNS, add_players, new_channel

CHANNELS = 8
STREAMS = 20

# Each gives the CPU seconds that one part has used so far.
Meters = dict[str, Callable[[], float]]


def measure(bench: Bench) -> Iterator[Row]:
    with bench.site() as site, site.serve() as server, ExitStack() as more:
        meters: Meters = {"node": lambda: cpu_seconds(server.process), "host": lambda: cpu_seconds(server.host)}
        if site.database_url:
            other = more.enter_context(beside(site).serve("--no-host"))
            meters |= {"each other node": lambda: cpu_seconds(other.process), "PostgreSQL": meter_of(site.database_url)}
        yield hand_offs(server, meters, bench.size(250, least=10))
        yield streams(server, meters, bench.size(20, least=3))
        yield Row(
            "Memory after that", f"node {resident_mb(server.process):.0f} MB", f"host {resident_mb(server.host):.0f} MB"
        )


def beside(site: Site) -> Site:
    """The same installation, with another data folder."""
    other = copy.copy(site)
    (folder := site.data.parent / "other").mkdir()
    other.data, other.command = folder / "data", [*site.command[:-1], str(folder / "data")]
    return other


def hand_offs(server: Server, meters: Meters, each: int) -> Row:
    add_players(server)
    channels = [new_channel(server) for _ in range(CHANNELS)]
    per_second(server, channels, 10)
    used = used_by(meters, lambda: per_second(server, channels, each))
    count = CHANNELS * (each + FIRST_TURNS)
    node, *others = (f"{part} {seconds * 1000 / count:.2f} ms" for part, seconds in used.items())
    return Row("CPU for one hand-off", node, ", ".join(others))


def streams(server: Server, meters: Meters, seconds: int) -> Row:
    """Each agent writes 50 words a second, and nobody watches."""
    lasting = seconds + 10
    reply = {"text": "word " * 50 * lasting, "wait_s": lasting}
    server.post("/agents", handle="writer", runner={"kind": "script", "replies": [reply]})
    names = [server.post("/channels", name=f"stream{number}", agents=["writer"])["name"] for number in range(STREAMS)]
    for name in names:
        server.post(f"/channels/{name}/messages", text="Write.")
    until(lambda: server.get(f"/channels/{names[-1]}/turns")["items"][0]["partial_text"])
    used = used_by(meters, lambda: time.sleep(seconds))
    for name in names:
        server.post(f"/channels/{name}/stop")
    node, *others = (f"{part} {100 * cpu / seconds / STREAMS:.2f}%" for part, cpu in used.items())
    return Row(f"Share of a core for one of {STREAMS} streaming agents", node, ", ".join(others))


def used_by(meters: Meters, work: Callable[[], object]) -> dict[str, float]:
    before = {part: meter() for part, meter in meters.items()}
    work()
    return {part: meter() - before[part] for part, meter in meters.items()}


def meter_of(url: str) -> Callable[[], float]:
    with psycopg.connect(url) as connection:
        postmaster = psutil.Process(psutil.Process(connection.info.backend_pid).ppid())

    def meter() -> float:
        # The last two are those of its children that have ended.
        total: float = sum(postmaster.cpu_times()[:4])
        for child in postmaster.children():
            with suppress(psutil.NoSuchProcess):
                total += cpu_seconds(child)
        return total

    return meter
