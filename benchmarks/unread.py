"""Unread counts and the inbox, when every message of a long channel is an unread mention."""

import statistics
import time
from collections.abc import Iterator

from benchmarks.harness import Bench, Row
from orchestra.actions.channels.channel_lock import lock_channel
from orchestra.actions.channels.settings import create_channel
from orchestra.actions.context import ActionContext
from orchestra.actions.inbox import alert
from orchestra.actions.people.accounts import add_human
from orchestra.core.people.permissions import OPERATOR, Caller
from orchestra.queries.channels.sidebar import sidebar_of
from orchestra.queries.inbox.items import inbox_of
from orchestra.schemas.specs import ChannelSpec, HumanSpec

READER = Caller("reader", admin=False)
SHORT = 100
MOST = 1.5


def fill(ctx: ActionContext, messages: int) -> None:
    add_human(ctx, OPERATOR, HumanSpec(handle=READER.handle))
    with lock_channel(ctx, create_channel(ctx, READER, ChannelSpec(name="long", agents=[])).id) as locked:
        for number in range(messages):
            alert(locked, "mention", [READER.handle], locked.post("writer", "human", f"@reader number {number}"))


def read_ms(bench: Bench, messages: int) -> list[float]:
    """The medians, for the counts and for the inbox."""
    medians = []
    with bench.site() as site, site.actions() as actions:
        actions.run_from_command(fill, messages)
        read = actions.database.read_now
        assert [(each.unread, each.mentions) for each in read(sidebar_of, READER).listed] == [(SHORT, SHORT)]
        for query in (sidebar_of, inbox_of):
            times = []
            for _ in range(40 * bench.runs):
                start = time.perf_counter()
                read(query, READER)
                times.append((time.perf_counter() - start) * 1000)
            medians.append(statistics.median(times))
    return medians


def measure(bench: Bench) -> Iterator[Row]:
    messages = bench.size(100_000, least=SHORT)
    (short, short_inbox), (long, inbox) = read_ms(bench, SHORT), read_ms(bench, messages)
    yield Row(
        f"Unread counts, with {messages:,} unread mentions",
        f"{long:.2f} ms, {long / short:.2f}×",
        f"with {SHORT}: {short:.2f} ms",
        f"at most {MOST}×",
        long <= MOST * short,
    )
    yield Row("That person's inbox", f"{inbox:.2f} ms", f"with {SHORT}: {short_inbox:.2f} ms")
