"""The pages of someone in 1,000 channels, against 100; and what one mention sends to their open tab.

Each size has a database and a server of its own. In every channel an agent has answered twice at a cost, once in a
thread, and a colleague has written and mentioned both readers. Every fifth channel has a budget, and five have a
question pending. The readers are a member and an admin, who are in all the channels. Each page is opened by both, with
everything unread and with all but ten channels read, and the worst of those four ratios counts.
"""

import statistics
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from functools import partial

import httpx2

from benchmarks.harness import Bench, Row, by_turns, cpu_seconds
from benchmarks.harness.site import Server, until
from benchmarks.harness.tabs import open_tabs, socket_of_page
from benchmarks.threads import TEXT, page_ms
from orchestra.actions.channels.messages import mark_read, post_message
from orchestra.actions.channels.settings import create_channel
from orchestra.actions.context import ActionContext
from orchestra.actions.threads.following import mark_threads_read
from orchestra.actions.turns.host_reports import report_end
from orchestra.api.authentication import SESSION_COOKIE
from orchestra.core.people.permissions import Caller
from orchestra.protocol.history import Response
from orchestra.protocol.turns import EndReport, Usage
from orchestra.schemas.specs import ChannelSpec
from orchestra.store.tables import Channel, Turn
from support.action_harness import ADA, BOB, EVE, HOST, ActionHarness

FEW = 100
SOME = 10
QUESTIONS = 5
RATIO = 1.5
SETTLE_S = 2
IDLE_SHARE = 0.03
MENTION_BYTES = 2_000
READERS = (BOB, ADA)
USAGE = Usage(requests=1, input_tokens=1_000, output_tokens=100, cost_usd=0.01)
OPENED = "team-0"
PAGES = {
    "A channel's page": f"/channels/{OPENED}",
    "The inbox": "/inbox",
    "Transcripts": "/transcripts",
    "Spending": "/spending",
}


@dataclass(frozen=True)
class Subject:
    harness: ActionHarness
    server: Server
    browsers: dict[Caller, httpx2.Client]
    names: list[str]


def add_channel(ctx: ActionContext, harness: ActionHarness, number: int) -> None:
    name, budget = f"team-{number}", None if number % 5 else 10**9
    spec = ChannelSpec(name=name, agents=["sam"], members=["bob", "eve"], mention_only=True, budget_tokens=budget)
    create_channel(ctx, ADA, spec)
    for in_thread in (False, True):
        asked, _ = post_message(ctx, BOB, name, f"@sam request {number}. {TEXT}", in_new_thread=in_thread)
        if asked.thread:
            post_message(ctx, ADA, asked.thread, "I would like to know too.")
        turn = ctx.db.one(Turn, channel_id=ctx.db.one(Channel, name=asked.thread or name).id, ended_at=None)
        report_end(
            ctx, HOST, EndReport(**harness.about(turn), outcome="done", response=Response(text=TEXT), usage=USAGE)
        )
    for text in (TEXT, f"@ada @bob please look at {number}."):
        post_message(ctx, EVE, name, text)


def fill(harness: ActionHarness, channels: int) -> None:
    """Spreads the channels' activity over the last three weeks."""
    harness.now = datetime.now(UTC) - timedelta(days=21)
    harness.agent("sam")
    for number in range(channels):
        harness.do(add_channel, harness, number)
        harness.now += timedelta(days=21) / channels
    for number in range(1, QUESTIONS + 1):
        thread = harness.inside(f"team-{number}").thread("@sam one more", by=BOB)
        thread.call("sam", "ask_human", question="Which?")
    harness.do(analyse)


def analyse(ctx: ActionContext) -> None:
    """Does what autovacuum would have, long before there were so many channels."""
    if ctx.db.connection.dialect.name == "postgresql":
        ctx.db.connection.exec_driver_sql("ANALYZE")


def catch_up(ctx: ActionContext, names: list[str]) -> None:
    for reader in READERS:
        for name in names:
            mark_read(ctx, reader, name, 10**9)
            mark_threads_read(ctx, reader, name, None)
    analyse(ctx)


@contextmanager
def member_of(bench: Bench, channels: int) -> Iterator[Subject]:
    with bench.site() as site, closing((harness := ActionHarness(site.settings)).actions.database):
        fill(harness, channels)
        with site.serve("--no-host") as server, ExitStack() as stack:
            browsers = {each: stack.enter_context(site.browser(server, each.handle)) for each in READERS}
            until_idle(server)
            yield Subject(harness, server, browsers, [f"team-{number}" for number in range(channels)])


def until_idle(server: Server) -> None:
    """Waits out the work that a server finds at its start, such as retiring the generations of idle agents."""

    def is_idle() -> bool:
        before = cpu_seconds(server.process)
        time.sleep(SETTLE_S)
        return cpu_seconds(server.process) - before < IDLE_SHARE * SETTLE_S

    until(is_idle)


def compare(bench: Bench, both: list[Subject], path: str, reader: Caller) -> tuple[float, float]:
    opens = [partial(page_ms, each.browsers[reader], path) for each in both]
    few, many = map(statistics.median, by_turns(5 * bench.runs, *opens))
    bench.note(f"    {path} for {reader.handle}: {few:.1f} ms and {many:.1f} ms")
    return few, many


def mention_bytes(subject: Subject, name: str) -> int:
    """Mentions the member in a channel or thread, and returns what their tab on another channel is sent."""
    session = subject.browsers[BOB].cookies[SESSION_COOKIE]
    with open_tabs([(socket_of_page(subject.server.url, OPENED, session), session)], '"channels"') as tabs:
        tabs.idle(1)
        subject.server.post(f"/channels/{name}/messages", text="@bob one more thing")
        until = time.monotonic() + 1.5
        while time.monotonic() < until or b'"channels"' not in tabs.all[0].unparsed:
            list(tabs.ready(0.1))
        return len(tabs.all[0].unparsed)


def measure(bench: Bench) -> Iterator[Row]:
    channels = bench.size(1_000, least=FEW)
    with ExitStack() as stack:
        both = [stack.enter_context(member_of(bench, size)) for size in (FEW, channels)]
        cases = {work: [compare(bench, both, path, each) for each in READERS] for work, path in PAGES.items()}
        bench.note(f"  With all but {SOME} channels read")
        for each in both:
            each.harness.do(catch_up, each.names[:-SOME])
        for work, path in PAGES.items():
            cases[work] += [compare(bench, both, path, each) for each in READERS]
            few, many = max(cases[work], key=lambda case: case[1] / case[0])
            yield Row(
                f"{work}, for someone in {channels:,} channels",
                f"{many:.1f} ms, {many / few:.2f}×",
                f"in {FEW}: {few:.1f} ms",
                f"at most {RATIO}×",
                many <= RATIO * few,
            )
        # These are among the longest idle, so the sidebar has to make room for them.
        places = ["team-10", both[1].server.get("/channels/team-11/threads")["items"][0]["name"]]
        few_bytes, sent = mention_bytes(both[0], places[0]), max(mention_bytes(both[1], each) for each in places)
    yield Row(
        "What one mention sends to their open tab, in a channel or a thread",
        f"{sent:,} bytes, {sent / few_bytes:.2f}×",
        f"in {FEW}: {few_bytes:,} bytes",
        f"at most {MENTION_BYTES:,} bytes",
        sent <= MENTION_BYTES,
    )
