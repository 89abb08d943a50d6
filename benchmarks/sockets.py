"""The memory and processor time of 2,000 idle sockets, beside a bare Starlette's."""

from collections.abc import Iterator
from contextlib import ExitStack

from benchmarks.harness import Bench, Row, cpu_seconds
from benchmarks.harness.peers import bare_starlette
from benchmarks.harness.tabs import allow_sockets, open_tabs, sign_up, socket_of_page

MOST_KIB = 100
PEOPLE_PER_CHANNEL = 20
# Every socket gets a ping and a heartbeat in this time.
WATCH_S = 20


def measure(bench: Bench) -> Iterator[Row]:
    count = bench.size(2_000, least=PEOPLE_PER_CHANNEL)
    allow_sockets(2 * count)
    with bench.site() as site, ExitStack() as stack:
        with site.actions() as actions:
            sessions = actions.run_from_command(sign_up, count)
        server, places = stack.enter_context(site.serve("--no-host")), []
        for start in range(0, count, PEOPLE_PER_CHANNEL):
            team = list(sessions)[start : start + PEOPLE_PER_CHANNEL]
            name = server.post("/channels", name=f"team{start}", agents=[], members=team)["name"]
            server.post(f"/channels/{name}/messages", text="Good morning.")
            address = socket_of_page(server.url, name, sessions[team[0]])
            places += [(address, sessions[handle]) for handle in team]
        url, peer = stack.enter_context(bare_starlette(bench))
        processes = server.process, peer
        before = [each.memory_info().rss for each in processes]
        ours = stack.enter_context(open_tabs(places, '"channels"'))
        theirs = stack.enter_context(open_tabs([(f"ws{url.removeprefix('http')}/live", "")] * count, "ready"))
        ours.idle(1)
        used, steps = list(map(cpu_seconds, processes)), bench.size(WATCH_S * 5, least=5)
        for _ in range(steps):
            ours.idle(0.1)
            theirs.idle(0.1)
        busy = [(cpu_seconds(each) - was) / (steps * 0.2) for each, was in zip(processes, used, strict=True)]
        kib = [(each.memory_info().rss - was) / 1024 / count for each, was in zip(processes, before, strict=True)]
    yield Row(
        f"{count:,} idle sockets",
        f"{kib[0]:.0f} KiB each",
        f"bare Starlette {kib[1]:.0f} KiB",
        f"at most {MOST_KIB} KiB",
        kib[0] <= MOST_KIB,
    )
    yield Row("Their processor time", f"{busy[0]:.1%} of a core", f"bare Starlette {busy[1]:.1%}")
