"""Opening a channel of 2,000 threads, against one of 20; and the processor time that its idle threads cost.

Each channel has a database and a server of its own. An admin has started every thread and so follows it, and an agent
has answered in each, under the channel's budget. Both channels also have other talk, so that each page is full. The
threads are idle: their generations have been retired, as they are some time after the last turn. The time is the
server's for the page.
"""

import statistics
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import partial

import httpx2

from benchmarks.harness import Bench, Row, by_turns, cpu_seconds
from benchmarks.harness.site import Server
from orchestra.actions.channels.messages import mark_read
from orchestra.actions.context import ActionContext
from orchestra.protocol.turns import Usage
from orchestra.queries.channels.timeline import MESSAGES_PER_PAGE
from orchestra.store.tables import Channel, Membership
from support.action_harness import ADA, BOB, CHANNEL, ActionHarness

FEW = 20
SOME = 10
RATIO = 1.5
# The operating system counts processor time in hundredths of a second, so smaller differences are noise.
IDLE_NOISE = 0.002
SETTLE_S = 3
TEXT = "The **build** passes, and `pytest -q` takes a minute. " * 4
OTHER_PAGES = {"its board": f"/channels/{CHANNEL}/board", "one's own board": "/board", "the inbox": "/inbox"}


@dataclass(frozen=True)
class Subject:
    harness: ActionHarness
    server: Server
    browser: httpx2.Client


def fill(harness: ActionHarness, threads: int) -> None:
    harness.now = datetime.now(UTC)
    harness.open("sam", mention_only=True, budget_tokens=10**9)
    for number in range(MESSAGES_PER_PAGE):
        harness.say(f"{number}. {TEXT}", by=BOB)
    for number in range(threads):
        thread = harness.thread(f"@sam request {number}. {TEXT}")
        thread.reply("sam", f"Reply {number}. {TEXT}", usage=Usage(requests=1, input_tokens=1_000, output_tokens=100))
        thread.restart("sam")
    harness.do(mark_read, ADA, CHANNEL, harness.rows(Channel, name=CHANNEL)[0].seq)


def leave_unread(ctx: ActionContext, count: int | None) -> None:
    """Leaves the oldest threads unread, or with None all of them."""
    followed = [row for row in ctx.db.find(Membership, human=ADA.handle) if row.parent_id]
    for place, row in enumerate(followed):
        ctx.db.update(row, read_seq=0 if count is None or place < count else row.reply_seq or 0)
    if ctx.db.connection.dialect.name == "postgresql":
        # As autovacuum would have, long before a channel grew so large.
        ctx.db.connection.exec_driver_sql("ANALYZE")


@contextmanager
def channel_of(bench: Bench, threads: int) -> Iterator[Subject]:
    with bench.site() as site, closing((harness := ActionHarness(site.settings)).actions.database):
        fill(harness, threads)
        with site.serve() as server, site.browser(server, ADA.handle) as browser:
            yield Subject(harness, server, browser)


def page_ms(browser: httpx2.Client, path: str) -> float:
    began = time.perf_counter()
    browser.get(path).raise_for_status()
    return (time.perf_counter() - began) * 1000


def compare(bench: Bench, both: list[Subject], path: str, unread: int | None) -> tuple[float, float]:
    for each in both:
        each.harness.do(leave_unread, unread)
        [counts] = each.browser.get("/api/v1/unread").json()["items"]
        assert counts["unread_in_threads"] == unread if unread else counts["unread_in_threads"] >= FEW
    few, many = map(statistics.median, by_turns(10 * bench.runs, *(partial(page_ms, it.browser, path) for it in both)))
    bench.note(f"    {path}, with {unread or 'all'} unread: {few:.1f} ms and {many:.1f} ms")
    return few, many


def idle_shares(bench: Bench, both: list[Subject]) -> list[float]:
    """The share of a core that each server and its host use, over the same period."""

    def used() -> list[float]:
        return [cpu_seconds(each.server.process) + cpu_seconds(each.server.host) for each in both]

    time.sleep(SETTLE_S)
    before, seconds = used(), bench.size(65, least=10)
    time.sleep(seconds)
    return [(now - then) / seconds for now, then in zip(used(), before, strict=True)]


def measure(bench: Bench) -> Iterator[Row]:
    threads = bench.size(2_000, least=2 * FEW)
    with ExitStack() as stack:
        both = [stack.enter_context(channel_of(bench, size)) for size in (FEW, threads)]
        cases = [compare(bench, both, f"/channels/{CHANNEL}", unread) for unread in (None, SOME)]
        few, many = max(cases, key=lambda case: case[1] / case[0])
        yield Row(
            f"Opening a channel of {threads:,} threads, the worse of {SOME} and all unread",
            f"{many:.1f} ms, {many / few:.2f}×",
            f"one of {FEW}: {few:.1f} ms",
            f"at most {RATIO}×",
            many <= RATIO * few,
        )
        for name, path in OTHER_PAGES.items():
            few, many = compare(bench, both, path, SOME)
            yield Row(f"Opening {name}", f"{many:.1f} ms, {many / few:.2f}×", f"with {FEW}: {few:.1f} ms")
        few, many = idle_shares(bench, both)
    yield Row(
        f"Idle server and host, with {threads:,} threads",
        f"{many:.2%} of a core",
        f"with {FEW}: {few:.2%}",
        f"no more, within {IDLE_NOISE:.1%}",
        many <= few + IDLE_NOISE,
    )
