"""Compares opening a long channel with opening one of 100 messages: `.venv/bin/python benchmarks/opening.py`.

Each channel has a database and a server of its own. Exits 1 if a target is missed.
"""

import argparse
import re
import statistics
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import httpx2

from orchestra.actions.act import Act
from orchestra.settings import Settings
from orchestra.store.directory import Channel, Membership
from orchestra.store.work import Chain, Dispatch, Event, Input, Message, ToolUse, Turn

ROOT = Path(__file__).resolve().parent.parent
sys.path.insert(0, str(ROOT / "tests"))

from support.installation import Installation  # noqa: E402
from support.stage import BOB, CHANNEL, Stage  # noqa: E402

SHORT = 100
RATIO = 1.5
ASSET_BYTES = 150_000
TEXT = "The **build** passes, and `pytest -q` takes a minute. " * 4
# A copy of an exchange has its ids raised by a multiple of this.
STRIDE = 100
IDS = {"id", "turn_id", "chain_id", "chain", "dispatch_id", "message_id", "cause_turn_id", "sent_in_turn"}
TABLES = (Chain, Dispatch, Turn, Message, Input, ToolUse, Event)


def answer(stage: Stage) -> None:
    stage.say(TEXT, by=BOB)
    stage.reply("sam", TEXT)


def work(stage: Stage) -> None:
    stage.say(TEXT, by=BOB)
    stage.call("sam", "todo_list")
    stage.reply("sam", TEXT)


def dispatch(stage: Stage) -> None:
    stage.say(TEXT, by=BOB)
    stage.call("sam", "dispatch", agents=["coder"], instruction=TEXT)
    stage.reply("sam", TEXT)
    stage.call("coder", "todo_list")
    stage.reply("coder", TEXT)
    stage.reply("sam", TEXT)


SECRETARY = {"mode": "secretary", "secretary": "sam"}
KINDS: dict[str, tuple[dict[str, str], Callable[[Stage], None]]] = {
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


def repeat(act: Act, messages: int) -> int:
    """Copies the one exchange that the real actions wrote. Returns the seq of the channel's second front message."""
    channel, first = act.db.one(Channel), act.db.find(Message)[0]
    events, copies = channel.seq - first.seq + 1, range(1, messages // len(act.db.find(Message)))
    for table in TABLES:
        rows = [row._asdict() for row in act.db.find(table) if getattr(row, "seq", first.seq) >= first.seq]
        act.db.insert_many(table, [copied(row, copy, events) for copy in copies for row in rows])
    added = len(copies) * events
    act.db.update(channel, seq=channel.seq + added, front_seq=channel.front_seq + added)
    return first.seq + events


def read_up_to(act: Act, seq: int | None) -> None:
    act.db.update(act.db.one(Membership, human="ada"), read_seq=seq or act.db.one(Channel).seq)


@contextmanager
def channel_of(kind: str, messages: int, disk: Path) -> Iterator[tuple[Stage, httpx2.Client, int]]:
    with TemporaryDirectory(dir=disk) as folder, closing(Installation(Path(folder))) as site:
        settings, exchange = KINDS[kind]
        stage = Stage(Settings(data=site.data)).open("sam", "coder", **settings)
        exchange(stage)
        early = stage.do(repeat, messages)
        site.start("--no-host")
        link = re.findall(r"http\S+", site.run("user", "link", "ada").stdout)[0]
        with closing(stage.actions.database), httpx2.Client(base_url=site.url, trust_env=False) as browser:
            csrf = re.findall(r'name="csrf" value="(\w+)"', browser.get(link).text)[0]
            browser.post(link, data={"csrf": csrf, "password": "a password for one run"})
            yield stage, browser, early


def opening_ms(browser: httpx2.Client, query: str) -> float:
    began = time.perf_counter()
    page = browser.get(f"/channels/{CHANNEL}{query}").raise_for_status()
    took = time.perf_counter() - began
    assert page.text.count('id="message-') >= 40
    return took * 1000


def compare(kind: str, messages: int, runs: int, disk: Path) -> Iterator[float]:
    with ExitStack() as stack:
        both = [stack.enter_context(channel_of(kind, size, disk)) for size in (SHORT, messages)]
        for place in ("at its end", "at an old link", "with nearly all unread"):
            for stage, _, early in both:
                stage.do(read_up_to, early if "unread" in place else None)
            # By turns, so that a busy moment slows both alike.
            times = [
                [opening_ms(browser, f"?at={early}" if "link" in place else "") for _, browser, early in both]
                for _ in range(runs)
            ]
            short, long = map(statistics.median, zip(*times, strict=True))
            print(f"{kind}, {place}: {short:.1f} ms and {long:.1f} ms, {long / short:.2f} times", flush=True)
            yield long / short


def main() -> bool:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("messages", type=int, nargs="?", default=100_000)
    parser.add_argument("--runs", type=int, default=31)
    parser.add_argument("--disk", type=Path, default=Path.cwd(), help="a folder on the disk to measure; not tmpfs")
    options = parser.parse_args()
    print(f"The server's time for the page, with {SHORT} and with {options.messages:,} messages (median)")
    worst = max(ratio for kind in KINDS for ratio in compare(kind, options.messages, options.runs, options.disk))
    static = ROOT / "src" / "orchestra" / "web" / "static"
    size = sum(path.stat().st_size for path in static.rglob("*") if path.suffix in (".js", ".css"))
    print(f"Worst: {worst:.2f} times (target {RATIO})")
    print(f"All scripts and styles: {size:,} bytes (target {ASSET_BYTES:,})")
    return worst <= RATIO and size < ASSET_BYTES


if __name__ == "__main__":
    sys.exit(0 if main() else 1)
