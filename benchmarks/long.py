"""A hand-off and its storage in a channel of 100,000 messages, against an empty one, with either runner."""

from collections.abc import Iterator
from contextlib import ExitStack
from functools import partial

from benchmarks.chain import STORED_BYTES
from benchmarks.harness import Bench, Row, Site, by_turns
from benchmarks.harness.filling import lengthen
from benchmarks.harness.model import stand_in_model
from benchmarks.harness.rally import FIRST_TURNS, REPLIES, add_players, cpu_of, median_ms, new_channel, rally

MOST = 1.2
WARM_UP = 10
# A little more than fills each agent's context window, of the default size.
WINDOW_MESSAGES = 4_000


def fill(site: Site, messages: int, model_url: str) -> str:
    with site.serve() as server:
        add_players(server, model_url)
        rally(server, 46, channel := new_channel(server))
    with site.actions() as actions:
        actions.run_from_command(lengthen, messages)
    return channel


def measure(bench: Bench) -> Iterator[Row]:
    messages = bench.size(100_000, least=100)
    with ExitStack() as stack:
        model_url = stack.enter_context(stand_in_model(lambda handle: [REPLIES[handle]]))
        # Each has a database and a server of its own. On the first, every run has a new channel.
        sites = [stack.enter_context(bench.site()) for _ in range(3)]
        brimming = min(WINDOW_MESSAGES, messages)
        channels = [None, fill(sites[1], messages, model_url), fill(sites[2], brimming, model_url)]
        servers = [stack.enter_context(site.serve()) for site in sites]
        for runner, url, count in (("model", model_url, bench.size(50, 4)), ("script", None, bench.size(200, 10))):
            places = list(zip(servers, channels, strict=True))[: 3 if url else 2]
            for server, channel in places:
                add_players(server, url)
                rally(server, WARM_UP, channel)
            before = [site.stored_bytes() for site in sites[:2]]
            empty, long, *full = by_turns(bench.runs, *(partial(rally, server, count, at) for server, at in places))
            ms, ratio = median_ms(long), median_ms(long) / median_ms(empty)
            yield Row(
                f"Hand-off between {runner} agents, after {messages:,} messages",
                f"{ms:.1f} ms, {ratio:.2f}×",
                f"an empty channel {median_ms(empty):.1f} ms",
                f"at most {MOST}×",
                ratio <= MOST,
            )
            for each in full:
                beside = f"a channel of {brimming:,} messages {median_ms(each):.1f} ms"
                yield Row("The same, against one that just fills the window", f"{ms / median_ms(each):.2f}×", beside)
            yield Row("Its processor time", cpu_of(long), f"an empty channel: {cpu_of(empty)}")
            turns = bench.runs * (count + FIRST_TURNS)
            early, late = ((site.stored_bytes() - size) / turns for site, size in zip(sites, before, strict=False))
            yield Row(
                "Its storage",
                f"{late / 1000:.1f} KB",
                f"an empty channel {early / 1000:.1f} KB",
                f"at most {STORED_BYTES // 1000} KB, and flat",
                max(early, late) <= STORED_BYTES and late <= MOST * early,
            )
