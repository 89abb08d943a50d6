"""Hand-offs per second in 32 busy channels, against those in one."""

import statistics
from collections.abc import Iterator

from benchmarks.handoff import WARM_UP
from benchmarks.harness import Bench, Row, Server, by_turns
from benchmarks.harness.rally import add_players, allow, await_end, begin, new_channel, rally, replies

CHANNELS = 32
LEAST = 1.5


def per_second(server: Server, channels: list[str], hand_offs: int) -> float:
    """Over all the time from the first reply to the last, in which the channels start and end one by one."""
    for channel in channels:
        allow(server, channel, hand_offs)
    cursors = {channel: begin(server, channel) for channel in channels}
    for channel in reversed(channels):
        await_end(server, channel)
    times = sorted(at for channel, after in cursors.items() for at in replies(server, channel, after, hand_offs))
    return (len(times) - 1) / (times[-1] - times[0]).total_seconds()


def measure(bench: Bench) -> Iterator[Row]:
    with bench.site() as site, site.serve() as server:
        add_players(server)
        channels = [new_channel(server) for _ in range(CHANNELS)]
        # Starts every agent's runner.
        per_second(server, channels, 0)
        rally(server, WARM_UP)
        one, many = map(
            statistics.median,
            by_turns(
                bench.runs,
                lambda: per_second(server, channels[:1], bench.size(200, least=10)),
                lambda: per_second(server, channels, bench.size(30, least=2)),
            ),
        )
    yield Row(
        f"{CHANNELS} busy channels",
        f"{many:,.0f} hand-offs a second, {many / one:.2f}×",
        f"one channel {one:,.0f}",
        f"at least {LEAST}×",
        many >= LEAST * one,
    )
