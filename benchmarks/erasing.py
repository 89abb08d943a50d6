"""Redacting in a channel of 100,000 messages, and what deleting 20,000 of 220,000 messages writes."""

import asyncio
import random
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor

import psutil

from benchmarks.harness import Bench, Row, Site
from benchmarks.harness.filling import lengthen
from benchmarks.harness.rally import add_players, new_channel, rally
from benchmarks.harness.site import ADMIN, Server, until
from orchestra.actions.agents.settings import create_agent
from orchestra.actions.channels.channel_lock import lock_channel_as
from orchestra.actions.channels.settings import create_channel
from orchestra.actions.context import ActionContext, Actions
from orchestra.actions.erasure import batches
from orchestra.actions.erasure.channel_deletion import delete_channel
from orchestra.actions.turns import stop
from orchestra.orchestrator.loops.erasure import erase_in_database
from orchestra.orchestrator.loops.search_index import compact_if_due
from orchestra.schemas.specs import AgentSpec, ChannelSpec
from orchestra.store.sqlite_files import DATABASE_FILE, empty_log
from orchestra.store.tables import Erasure

KEPT_PER_DELETED = 10
_WORDS = [f"word{number}" for number in range(20_000)]


def seconds_to_next_turn(server: Server, channel: str, message: dict[str, object]) -> float:
    """Redacts a message, and then asks an agent there. The time ends with its reply."""
    began = time.perf_counter()
    server.post(f"/channels/{channel}/messages/{message['id']}/redact")
    seq = server.post(f"/channels/{channel}/messages", text="@ping go")["seq"]
    until(lambda: server.get(f"/channels/{channel}/messages", after=seq)["items"], every_s=0.02)
    seconds = time.perf_counter() - began
    server.post(f"/channels/{channel}/stop")
    return seconds


def redacting(site: Site, messages: int) -> Iterator[Row]:
    with site.serve() as server:
        add_players(server)
        rally(server, 46, large := new_channel(server))
    with site.actions() as actions:
        actions.run_from_command(lengthen, messages)
    with site.serve() as server, ThreadPoolExecutor(1) as pool:
        rally(server, 4, small := new_channel(server))
        for channel in (large, small):
            server.api.patch(f"/channels/{channel}", json={"max_chain_turns": 1}).raise_for_status()
        old, new = (
            [each for each in server.get(f"/channels/{name}/messages", after=0)["items"] if each["author"] != "system"]
            for name in (large, small)
        )
        alone = seconds_to_next_turn(server, small, new[1])
        for what, message, other in (("a person's", old[0], new[2]), ("an agent's", old[1], new[3])):
            in_large = pool.submit(seconds_to_next_turn, server, large, message)
            time.sleep(0.05)
            beside, seconds = seconds_to_next_turn(server, small, other), in_large.result()
            yield Row(
                f"From redacting {what} message, the oldest of {messages:,}, to the next reply",
                f"{seconds:.2f} s",
                f"the same in a small channel meanwhile {beside:.2f} s, and alone {alone:.2f} s",
                "under 1 s",
                seconds < 1,
            )


def set_up(ctx: ActionContext) -> None:
    runner = {"kind": "script", "replies": ["Done."]}
    create_agent(ctx, ADMIN, AgentSpec.model_validate({"handle": "agent", "runner": runner}))
    for name in ("kept", "deleted"):
        create_channel(ctx, ADMIN, ChannelSpec(name=name, agents=["agent"]))


def post(ctx: ActionContext, channel: str, texts: Sequence[str]) -> None:
    with lock_channel_as(ctx, ADMIN, channel) as locked:
        for text in texts:
            locked.post("agent", "agent", text)


def written_mb() -> float:
    return float(psutil.Process().io_counters().write_chars / 1e6)


async def deleting(site: Site, actions: Actions, messages: int) -> list[Row]:
    """Each of the channel's messages has a commit of its own, with ten of another channel's between them."""
    dice, posted_mb = random.Random(0), 0.0

    def texts(count: int) -> list[str]:
        return [" ".join(_WORDS[int(len(_WORDS) ** dice.random()) - 1] for _ in range(25)) for _ in range(count)]

    def size_mb() -> float:
        empty_log(actions.database.engine.url)
        return (site.data / DATABASE_FILE).stat().st_size / 1e6

    async def erase() -> None:
        await actions.do(delete_channel, ADMIN, "deleted")
        [erasure] = await actions.database.read(lambda db: db.find(Erasure))
        await erase_in_database(actions, erasure)
        await actions.do(batches.finish, erasure)
        await compact_if_due(actions)

    await actions.do(set_up)
    for _ in range(messages // 20):
        await actions.do(post, "kept", texts(20 * KEPT_PER_DELETED))
        before = written_mb()
        for text in texts(20):
            await actions.do(post, "deleted", [text])
        posted_mb += written_mb() - before
    size, before, began, waits = size_mb(), written_mb(), time.perf_counter(), []
    work = asyncio.create_task(erase())
    while not work.done():
        pressed = time.perf_counter()
        await actions.do(stop.stop, ADMIN, "kept")
        waits.append(time.perf_counter() - pressed)
        await asyncio.sleep(0.05)
    await work
    seconds, size_after, mb = time.perf_counter() - began, size_mb(), written_mb() - before
    what = f"Deleting {messages:,} of {messages * (KEPT_PER_DELETED + 1):,} messages writes"
    return [
        Row(
            what,
            f"{mb:,.0f} MB, {mb / posted_mb:.2f}×",
            f"posting them {posted_mb:,.0f} MB",
            "0.5×",
            mb <= posted_mb / 2,
        ),
        Row(
            "The database's size after it",
            f"{size_after:.1f} MB",
            f"before {size:.1f} MB",
            "no growth",
            size_after <= size,
        ),
        Row("The slowest Stop in another channel meanwhile", f"{max(waits) * 1000:.0f} ms", f"it took {seconds:.0f} s"),
    ]


def measure(bench: Bench) -> Iterator[Row]:
    with bench.site() as site:
        yield from redacting(site, bench.size(100_000, least=100))
    # PostgreSQL writes in other processes, and frees nothing until it vacuums.
    if not bench.postgres:
        with bench.site() as site, site.actions() as actions:
            yield from asyncio.run(deleting(site, actions, bench.size(20_000, least=20)))
