"""Searches among a million messages, and the memory that exporting them adds to the server.

Filling the database takes minutes. BENCHMARK_SEARCH_DATA names a folder that keeps it for later runs. Exports
take minutes too: BENCHMARK_FORMATS lists those to make, or is `none`.
"""

import itertools
import os
import random
import statistics
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, get_args

import httpx2
import psutil

from benchmarks.harness import Bench, Row, Server, Site, cpu_seconds
from orchestra.actions.channels.settings import create_channel
from orchestra.actions.context import ActionContext
from orchestra.actions.people import accounts
from orchestra.backups.copy_rows import dump
from orchestra.backups.restore import restore
from orchestra.core import limits
from orchestra.core.people.permissions import OPERATOR, Caller
from orchestra.schemas.search import Format
from orchestra.schemas.specs import ChannelSpec, HumanSpec
from orchestra.store.search import rebuild
from orchestra.store.sqlite_files import DATABASE_FILE
from orchestra.store.tables import Channel, Message

SEARCH_MS = 200
EXPORT_MB = 50
SMALL_MESSAGES = 100
TASKS = 200
FIRST_SEQ = 1_000
HUGE_MESSAGES = 200
COMMON = ["the", "deploy", "build", "tests", "and", "branch", "review", "budget"]
# "The", "deploy" and "build" are each in more than half of the messages, and "kingfisher" in one of 10,000.
QUERIES = ["the", "deploy", "deploy build tests", '"deploy build"', "kingfisher"]
QUERIES += ["deploy build kingfisher", "deploy absentword", "app.py", "UserById", "预算", "dep bui tes", "t* d*"]
# The engine must read the positions in almost every message. It is shown, and not held to the target.
WORST = '"the the the the the"'
READERS = {"admin": "an admin", "small": "a member of one small channel", "tasks": f"a member of {TASKS} channels"}


def texts() -> Iterator[str]:
    """About 200 characters each, from 50,000 words with Zipf's distribution."""
    chance = random.Random(1)
    words = COMMON + ["".join(chance.choices("etaoinshrdlucmfwyp", k=chance.randint(3, 9))) for _ in range(50_000)]
    weights = list(itertools.accumulate(1 / rank for rank in range(1, len(words) + 1)))
    while True:
        odd = [["src/app.py"], ["getUserById"], ["预算已经批准"], ["kingfisher"], []]
        [extra] = chance.choices(odd, [100, 100, 100, 1, 9_699])
        yield " ".join(chance.choices(words, cum_weights=weights, k=30) + extra)


def fill(ctx: ActionContext, count: int) -> None:
    """`count` messages are in one channel, and the others' lie scattered among them."""
    for handle in READERS:
        accounts.add_human(ctx, OPERATOR, HumanSpec(handle=handle, admin=handle == "admin"))
    owners = {"big": "admin", "huge": "admin", "small": "small"} | {f"task{n}": "tasks" for n in range(TASKS)}
    made = {
        name: create_channel(ctx, Caller(owner, admin=False), ChannelSpec(name=name, agents=[]))
        for name, owner in owners.items()
    }
    seqs, text = {name: itertools.count(FIRST_SEQ) for name in made}, texts()

    def row(name: str, body: str) -> dict[str, Any]:
        seq = next(seqs[name])
        where = {"channel_id": made[name].id, "seq": seq, "lane": "front" if seq % 3 else "backstage"}
        return where | {
            "author": owners[name],
            "author_kind": "human",
            "text": body,
            "routing": {},
            "created_at": ctx.now,
        }

    def rows() -> Iterator[dict[str, Any]]:
        for _ in range(HUGE_MESSAGES):
            yield row("huge", ("\U0001d4c1" * 99 + "\n") * (limits.MESSAGE_CHARS // 100))
        for number in range(count):
            yield row("big", next(text))
            if number % max(1, count // SMALL_MESSAGES) == 0:
                yield row("small", next(text))
            if number % 100 == 0:
                yield row(f"task{number // 100 % TASKS}", next(text))

    waiting = rows()
    while batch := list(itertools.islice(waiting, 2_000)):
        ctx.db.insert_many(Message, batch)
    for name, channel in made.items():
        ctx.db.update(channel, seq=next(seqs[name]))
    rebuild(ctx.db)


def prepare(site: Site, count: int) -> dict[str, str]:
    """Returns each reader's token."""
    kept = Path(folder) if (folder := os.environ.get("BENCHMARK_SEARCH_DATA")) else None
    if kept and (kept / DATABASE_FILE).exists():
        restore(site.settings, kept)
    with site.actions() as actions:
        if not (big := actions.database.read_now(lambda db: db.first(Channel, name="big"))):
            actions.run_from_command(fill, count)
            if kept:
                kept.mkdir(parents=True, exist_ok=True)
                dump(actions.database.engine, kept)
        elif big.seq - FIRST_SEQ != count:
            raise ValueError(f"{kept} was filled with {big.seq - FIRST_SEQ:,} messages, not {count:,}")
        return {handle: actions.run_from_command(accounts.create_api_token, handle) for handle in READERS}


def search_ms(bench: Bench, server: Server, q: str) -> float:
    """The median, for a page of 100."""
    before = cpu_seconds(server.process)
    answers = [server.api.get("/search", params={"q": q, "order": "newest"}) for _ in range(bench.runs)]
    took = statistics.median(each.raise_for_status().elapsed.total_seconds() for each in answers) * 1000
    cpu = (cpu_seconds(server.process) - before) / bench.runs * 1000
    bench.note(f"    {q}: {took:.0f} ms, {cpu:.0f} ms of CPU, {len(answers[0].json()['items'])} hits")
    return took


@contextmanager
def watching(server: psutil.Process) -> Iterator[list[int]]:
    """Samples its resident memory."""
    samples, done = [server.memory_info().rss], threading.Event()

    def watch() -> None:
        while not done.wait(0.01):
            samples.append(server.memory_info().rss)

    watcher = threading.Thread(target=watch)
    watcher.start()
    try:
        yield samples
    finally:
        done.set()
        watcher.join()


def export(api: httpx2.Client, channel: str, format: str, messages: int) -> str:
    began, size, lines = time.monotonic(), 0, 0
    with api.stream("GET", f"/channels/{channel}/export", params={"format": format}) as answer:
        for chunk in answer.raise_for_status().iter_bytes():
            size, lines = size + len(chunk), lines + chunk.count(b"\n")
    assert lines >= messages
    return f"    {messages:,} messages as {format}: {size / 1e6:.0f} MB in {time.monotonic() - began:.1f} s"


def measure(bench: Bench) -> Iterator[Row]:
    count = bench.size(1_000_000, least=1_000)
    asked = os.environ.get("BENCHMARK_FORMATS", "").replace(",", " ").split()
    formats = [each for each in asked or get_args(Format) if each != "none"]
    with bench.site() as site:
        tokens = prepare(site, count)
        with site.serve("--no-host") as server:
            server.api.headers["Authorization"] = f"Bearer {tokens['admin']}"
            # First, so that no search has made the server larger than it is when idle.
            with watching(server.process) as samples:
                for format in formats:
                    bench.note(export(server.api, "big", format, count))
                    bench.note(export(server.api, "huge", format, HUGE_MESSAGES))
            usual, worst = [], []
            for handle, reader in READERS.items():
                server.api.headers["Authorization"] = f"Bearer {tokens[handle]}"
                bench.note(f"  As {reader}")
                usual += [search_ms(bench, server, q) for q in QUERIES]
                worst.append(search_ms(bench, server, WORST))
    yield Row(
        f"Searching {count:,} messages",
        f"{min(usual):.0f} to {max(usual):.0f} ms",
        f"{max(worst):.0f} ms for `{WORST}`",
        f"at most {SEARCH_MS} ms",
        max(usual) <= SEARCH_MS,
    )
    if formats:
        grown = (max(samples) - samples[0]) / 1e6
        yield Row(
            f"Exporting {count:,} messages", f"adds {grown:.0f} MB", "", f"at most {EXPORT_MB} MB", grown <= EXPORT_MB
        )
