"""Measures search and export on a real server: `.venv/bin/python benchmarks/search.py [MESSAGES]`.

Exits 1 if a target is missed. It uses SQLite, or the empty database that `--database-url` names.
"""

import argparse
import itertools
import random
import statistics
import subprocess
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, nullcontext
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, get_args

import httpx2
import psutil

from orchestra.actions import accounts, channels
from orchestra.actions.act import Act, Actions
from orchestra.core import limits
from orchestra.core.access import OPERATOR, Caller
from orchestra.schemas.search import Format
from orchestra.schemas.specs import ChannelSpec, HumanSpec
from orchestra.settings import Settings
from orchestra.store.directory import Channel
from orchestra.store.search import index_all
from orchestra.store.work import Message

SEARCH_MS = 200
EXPORT_MB = 50
SMALL_MESSAGES = 100
TASKS = 200
FIRST_SEQ = 1_000
HUGE_MESSAGES = 200
COMMON = ["the", "deploy", "build", "tests", "and", "branch", "review", "budget"]
# "The", "deploy" and "build" are each in more than half of the messages, and "kingfisher" in one of 10,000.
QUERIES = ["the", "deploy", "deploy build tests", '"deploy build"', "kingfisher"]
QUERIES += ["deploy build kingfisher", "deploy absentword", "app.py", "UserById", "预算"]
# The engine must read the positions in almost every message. It is shown, and not held to the target.
WORST = '"the the the the the"'
READERS = {"admin": "An admin", "small": "A member of one small channel", "tasks": f"A member of {TASKS} channels"}


def texts() -> Iterator[str]:
    """About 200 characters each, from 50,000 words with Zipf's distribution."""
    chance = random.Random(1)
    words = COMMON + ["".join(chance.choices("etaoinshrdlucmfwyp", k=chance.randint(3, 9))) for _ in range(50_000)]
    weights = list(itertools.accumulate(1 / rank for rank in range(1, len(words) + 1)))
    while True:
        odd = [["src/app.py"], ["getUserById"], ["预算已经批准"], ["kingfisher"], []]
        [extra] = chance.choices(odd, [100, 100, 100, 1, 9_699])
        yield " ".join(chance.choices(words, cum_weights=weights, k=30) + extra)


def prepare(act: Act, count: int) -> dict[str, str]:
    """Returns each reader's token. A database that was kept is not filled again."""
    big = act.db.first(Channel, name="big")
    if not big:
        fill(act, count)
    elif (kept := big.seq - FIRST_SEQ) != count:
        sys.exit(f"The database was filled with {kept} messages, not {count}.")
    return {handle: accounts.create_api_token(act, handle) for handle in READERS}


def fill(act: Act, count: int) -> None:
    """`count` messages are in one channel, and the others' lie scattered among them."""
    for handle in READERS:
        accounts.add_human(act, OPERATOR, HumanSpec(handle=handle, admin=handle == "admin"))
    owners = {"big": "admin", "huge": "admin", "small": "small"} | {f"task{n}": "tasks" for n in range(TASKS)}
    made = {
        name: channels.create_channel(act, Caller(owner, admin=False), ChannelSpec(name=name, agents=[]))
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
            "created_at": act.now,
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
        act.db.insert_many(Message, batch)
    for name, channel in made.items():
        act.db.update(channel, seq=next(seqs[name]))
    index_all(act.db)


@contextmanager
def serving(data: str, url: str | None) -> Iterator[tuple[psutil.Process, httpx2.Client]]:
    command = [sys.executable, "-m", "orchestra", "--data", data, "serve", "--port=0", "--no-host"]
    environment = {"HOME": data} | ({"ORCHESTRA_DATABASE_URL": url} if url else {})
    with subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, text=True) as server:
        try:
            assert server.stdout
            address = server.stdout.readline().split()[3].rstrip(",")
            with httpx2.Client(base_url=f"{address}/api/v1", trust_env=False, timeout=60) as api:
                yield psutil.Process(server.pid), api
        finally:
            server.terminate()


def search_ms(api: httpx2.Client, q: str) -> tuple[float, int]:
    """The median of five, and the hits on a page of 100."""
    answers = [api.get("/search", params={"q": q, "order": "newest"}).raise_for_status() for _ in range(5)]
    return statistics.median(each.elapsed.total_seconds() for each in answers) * 1000, len(answers[0].json()["items"])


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


def export(api: httpx2.Client, channel: str, format: str, messages: int) -> None:
    began, size, lines = time.monotonic(), 0, 0
    with api.stream("GET", f"/channels/{channel}/export", params={"format": format}) as answer:
        for chunk in answer.raise_for_status().iter_bytes():
            size, lines = size + len(chunk), lines + chunk.count(b"\n")
    assert lines >= messages
    print(f"  {messages:,} messages as {format}: {size / 1e6:.0f} MB in {time.monotonic() - began:.1f} s", flush=True)


def main() -> bool:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("messages", type=int, nargs="?", default=1_000_000)
    parser.add_argument("--database-url")
    parser.add_argument("--formats", nargs="*", default=get_args(Format), help="those to export; each takes minutes")
    parser.add_argument("--disk", type=Path, default=Path.cwd(), help="a folder on the disk to measure; not tmpfs")
    parser.add_argument("--keep", type=Path, help="a data folder to fill once, and to use again on later runs")
    options = parser.parse_args()
    with nullcontext(str(options.keep.absolute())) if options.keep else TemporaryDirectory(dir=options.disk) as data:
        actions = Actions.open(Settings(data=Path(data), database_url=options.database_url))
        with closing(actions.database):
            tokens = actions.do_outside(prepare, options.messages)
        slowest = 0.0
        with serving(data, options.database_url) as (server, api):
            api.headers["Authorization"] = f"Bearer {tokens['admin']}"
            # First, so that no search has made the server larger than it is when idle.
            print("Exports")
            with watching(server) as samples:
                for format in options.formats:
                    export(api, "big", format, options.messages)
                    export(api, "huge", format, HUGE_MESSAGES)
            for handle, reader in READERS.items():
                api.headers["Authorization"] = f"Bearer {tokens[handle]}"
                print(reader)
                for q in (*QUERIES, WORST):
                    took, hits = search_ms(api, q)
                    slowest = slowest if q == WORST else max(slowest, took)
                    print(f"  {q}: {took:.0f} ms, {hits} hits", flush=True)
    grown = (max(samples) - samples[0]) / 1e6
    print(f"Slowest search, but for {WORST}: {slowest:.0f} ms (target {SEARCH_MS})")
    if options.formats:
        print(f"Exports added {grown:.0f} MB to the server (target {EXPORT_MB})")
    return slowest <= SEARCH_MS and grown <= EXPORT_MB


if __name__ == "__main__":
    sys.exit(0 if main() else 1)
