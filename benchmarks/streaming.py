"""A model's token to a tab's socket, and Stop to the aborted boundary, with 20 agents streaming in one channel."""

import itertools
import json
import random
import re
import statistics
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

from benchmarks.harness import Bench, Row, Server, cpu_seconds
from benchmarks.harness.model import stand_in_model
from benchmarks.harness.tabs import Tabs, open_tabs, sign_up, socket_of_page

MOST_MS = 100
TOKENS_PER_S = 50
WORDS_PER_PARAGRAPH = 60
STOP_EVERY_S = 0.5
WARM_UP_S = 2

_WORD = re.compile(r"\bw(\d+)\b")


class Stream:
    """Endless replies, in which each token is a word with its own number. Times are `time.perf_counter()`."""

    def __init__(self) -> None:
        self.written: dict[int, float] = {}
        self.frames: list[tuple[float, str]] = []
        self._numbers = itertools.count()

    def reply(self, _handle: str) -> Iterator[str]:
        due = time.perf_counter()
        for place in itertools.count(1):
            time.sleep(max((due := due + 1 / TOKENS_PER_S) - time.perf_counter(), 0))
            self.written[number := next(self._numbers)] = time.perf_counter()
            word = f"**w{number}**" if place % 25 == 0 else f"w{number}"
            yield word + (" " if place % WORDS_PER_PARAGRAPH else ".\n\n")

    def watch(self, tabs: Tabs, seconds: float) -> None:
        """Keeps the frames for later, since reading them would take time from the server."""
        until = time.perf_counter() + seconds
        while (left := until - time.perf_counter()) > 0:
            for tab in tabs.ready(left):
                now = time.perf_counter()
                self.frames += [(now, frame) for frame in tab.frames()]

    def token_ms(self, since: float, until: float) -> list[float]:
        """For each that was written in that time and shown. Those that a Stop overtook never are."""
        seen: dict[int, float] = {}
        for at, frame in self.frames:
            for change in json.loads(frame).get("drafts", {}).values():
                for number in _WORD.findall("".join(change["blocks"])):
                    seen.setdefault(int(number), at)
        written = {number: at for number, at in self.written.items() if since <= at < until}
        delays = [(seen[number] - at) * 1000 for number, at in written.items() if number in seen]
        assert len(delays) > 0.95 * len(written), f"only {len(delays)} of {len(written)} tokens were shown"
        return delays

    def stop_ms(self, pressed: float, boundary: int) -> float:
        shown = (at for at, frame in self.frames if at > pressed and json.loads(frame).get("cursor", 0) >= boundary)
        return (next(shown) - pressed) * 1000


def press_stops(server: Server, handles: list[str], count: int) -> dict[int, float]:
    """When each turn was stopped. Its agent is woken again at once, so that as many keep streaming."""
    pressed, chance = {}, random.Random(1)
    for handle in itertools.islice(itertools.cycle(handles), count):
        time.sleep(chance.uniform(0.4, 0.8) * STOP_EVERY_S)
        began = time.perf_counter()
        [turn] = server.post("/channels/crowd/stop", agent=handle)["stopped"]
        pressed[turn] = began
        time.sleep(0.4 * STOP_EVERY_S)
        server.post("/channels/crowd/messages", text=f"@{handle} go on")
    return pressed


def row(work: str, delays: list[float], things: str) -> Row:
    high = statistics.quantiles(delays, n=20, method="inclusive")[-1]
    figure = f"95% within {high:.0f} ms; median {statistics.median(delays):.0f} ms, of {len(delays):,} {things}"
    return Row(work, figure, "", f"95% within {MOST_MS} ms", high <= MOST_MS)


def measure(bench: Bench) -> Iterator[Row]:
    handles, stream = [f"writer{number}" for number in range(20)], Stream()
    with bench.site() as site, stand_in_model(stream.reply) as model_url:
        with site.actions() as actions:
            [(person, session)] = actions.run_from_command(sign_up, 1).items()
        with site.serve() as server, ThreadPoolExecutor(1) as thread:
            for handle in handles:
                runner = {"kind": "model", "model": "openai-compatible:stand-in", "base_url": f"{model_url}/{handle}"}
                server.post("/agents", handle=handle, runner=runner)
            server.post("/channels", name="crowd", agents=handles, members=[person])
            with open_tabs([(socket_of_page(server.url, "crowd", session), session)], '"channels"') as tabs:
                server.post("/channels/crowd/messages", text="@all go")
                while not stream.written:
                    stream.watch(tabs, 0.1)
                stream.watch(tabs, WARM_UP_S)
                began, before = time.perf_counter(), (cpu_seconds(server.process), cpu_seconds(server.host))
                pressing = thread.submit(press_stops, server, handles, bench.size(8 * bench.runs, least=4))
                while not pressing.done():
                    stream.watch(tabs, 0.1)
                ended, after = time.perf_counter(), (cpu_seconds(server.process), cpu_seconds(server.host))
                stream.watch(tabs, 1)
                server.post("/channels/crowd/stop")
            ends = {it["turn_id"]: it["seq"] for it in server.items("/channels/crowd/events") if it.get("aborted")}
    stops = [stream.stop_ms(at, ends[turn]) for turn, at in pressing.result().items()]
    yield row(
        f"A model's token to a tab, with {len(handles)} agents streaming", stream.token_ms(began, ended), "tokens"
    )
    yield row("Stop to the aborted boundary in that tab, meanwhile", stops, "stops")
    busy = [(late - early) / (ended - began) for early, late in zip(before, after, strict=True)]
    rate = len(handles) * TOKENS_PER_S
    yield Row(
        f"Their processor time, at {rate:,} tokens a second", f"server {busy[0]:.0%} of a core, host {busy[1]:.0%}"
    )
