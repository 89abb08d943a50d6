"""Opening a channel of 100,000 messages, against one of 100; and the size of all scripts and styles.

Each channel has a database and a server of its own. The time is the server's for the page, and not the browser's.
"""

import gzip
import statistics
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from functools import partial
from typing import Any

import httpx2

from benchmarks import ROOT
from benchmarks.harness import Bench, Row, by_turns
from orchestra.actions.context import ActionContext
from orchestra.store.tables import Chain, Channel, Dispatch, EventRow, Input, Membership, Message, ToolUse, Turn
from support.action_harness import BOB, CHANNEL, ActionHarness

SHORT = 100
RATIO = 1.5
ASSET_BYTES = 150_000
TEXT = "The **build** passes, and `pytest -q` takes a minute. " * 4
# A copy of an exchange has its ids raised by a multiple of this.
STRIDE = 100
IDS = {"id", "turn_id", "chain_id", "chain", "dispatch_id", "message_id", "cause_turn_id", "sent_in_turn"}
TABLES = (Chain, Dispatch, Turn, Message, Input, ToolUse, EventRow)


def answer(harness: ActionHarness) -> None:
    harness.say(TEXT, by=BOB)
    harness.reply("sam", TEXT)


def work(harness: ActionHarness) -> None:
    harness.say(TEXT, by=BOB)
    harness.call("sam", "todo_list")
    harness.reply("sam", TEXT)


def dispatch(harness: ActionHarness) -> None:
    harness.say(TEXT, by=BOB)
    harness.call("sam", "dispatch", agents=["coder"], instruction=TEXT)
    harness.reply("sam", TEXT)
    harness.call("coder", "todo_list")
    harness.reply("coder", TEXT)
    harness.reply("sam", TEXT)


SECRETARY = {"mode": "secretary", "secretary": "sam"}
KINDS: dict[str, tuple[dict[str, str], Callable[[ActionHarness], None]]] = {
    "Open mode": ({}, work),
    "Secretary mode": (SECRETARY, dispatch),
    "Secretary mode, nothing backstage": (SECRETARY, answer),
}


def copied(row: dict[str, Any], copy: int, events: int) -> dict[str, Any]:
    new = {name: value + copy * STRIDE if name in IDS and value else value for name, value in row.items()}
    if "seq" in row:
        new["seq"] += copy * events
    if "fields" in row:
        new["fields"] = copied(row["fields"], copy, events)
    return new


def repeat(ctx: ActionContext, messages: int) -> int:
    """Copies the one exchange that the real actions wrote. Returns the seq of the channel's second front message."""
    channel, first = ctx.db.one(Channel), ctx.db.find(Message)[0]
    events, copies = channel.seq - first.seq + 1, range(1, messages // len(ctx.db.find(Message)))
    for table in TABLES:
        rows = [row._asdict() for row in ctx.db.find(table) if getattr(row, "seq", first.seq) >= first.seq]
        ctx.db.insert_many(table, [copied(row, copy, events) for copy in copies for row in rows])
    added = len(copies) * events
    ctx.db.update(channel, seq=channel.seq + added, front_seq=channel.front_seq + added)
    return first.seq + events


def read_up_to(ctx: ActionContext, seq: int | None) -> None:
    ctx.db.update(ctx.db.one(Membership, human="ada"), read_seq=seq or ctx.db.one(Channel).seq)


@contextmanager
def channel_of(bench: Bench, kind: str, messages: int) -> Iterator[tuple[ActionHarness, httpx2.Client, int]]:
    settings, exchange = KINDS[kind]
    with bench.site() as site, closing((harness := ActionHarness(site.settings)).actions.database):
        exchange(harness.open("sam", "coder", **settings))
        early = harness.do(repeat, messages)
        with site.serve("--no-host") as server, site.browser(server, "ada") as browser:
            yield harness, browser, early


def opening_ms(browser: httpx2.Client, query: str) -> float:
    began = time.perf_counter()
    page = browser.get(f"/channels/{CHANNEL}{query}").raise_for_status()
    took = time.perf_counter() - began
    assert page.text.count('id="message-') >= 40
    return took * 1000


def compare(bench: Bench, kind: str, messages: int) -> Iterator[tuple[float, float]]:
    with ExitStack() as stack:
        both = [stack.enter_context(channel_of(bench, kind, size)) for size in (SHORT, messages)]
        for place in ("at its end", "at an old link", "with nearly all unread"):
            for harness, _, early in both:
                harness.do(read_up_to, early if "unread" in place else None)
            rivals = [partial(opening_ms, it, f"?at={early}" if "link" in place else "") for _, it, early in both]
            short, long = map(statistics.median, by_turns(6 * bench.runs, *rivals))
            bench.note(f"    {kind}, {place}: {short:.1f} ms and {long:.1f} ms")
            yield short, long


def measure(bench: Bench) -> Iterator[Row]:
    messages = bench.size(100_000, least=2 * SHORT)
    cases = [case for kind in KINDS for case in compare(bench, kind, messages)]
    short, long = max(cases, key=lambda case: case[1] / case[0])
    yield Row(
        f"Opening a channel of {messages:,} messages, the worst of {len(cases)} cases",
        f"{long:.1f} ms, {long / short:.2f}×",
        f"one of {SHORT}: {short:.1f} ms",
        f"at most {RATIO}×",
        long <= RATIO * short,
    )
    static = ROOT / "src" / "orchestra" / "web" / "static"
    files = [path.read_bytes() for path in static.rglob("*") if path.suffix in (".js", ".css")]
    sizes = {
        "unminified": sum(map(len, files)),
        "compressed as they are sent": sum(map(len, map(gzip.compress, files))),
    }
    target = f"under {ASSET_BYTES // 1000} KB"
    for form, size in sizes.items():
        yield Row(f"All scripts and styles, {form}", f"{size / 1000:.0f} KB", "", target, size < ASSET_BYTES)
