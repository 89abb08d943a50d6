"""Commits a second on PostgreSQL, from two nodes that tell each other of them, against two that do not.

Each node is a process with the server's own actions, writer threads and cluster loop, and no HTTP. A commit is the
smallest that notifies: it locks a channel's row and changes it. It starts a PostgreSQL even without `--postgres`.
"""

import asyncio
import multiprocessing
import statistics
import time
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import closing, nullcontext
from dataclasses import replace
from functools import partial
from threading import Barrier
from typing import Literal, get_args

from benchmarks.harness import ADMIN, Bench, Row, by_turns
from benchmarks.harness.postgres import durable_postgres
from orchestra.actions.channels.settings import create_channel
from orchestra.actions.context import ActionContext, Actions
from orchestra.live.commit_outbox import CommitOutbox
from orchestra.live.notifier import Notification, events_of
from orchestra.orchestrator.cluster.postgres_node import PostgresNode
from orchestra.schemas.specs import ChannelSpec
from orchestra.settings import Settings
from orchestra.store.tables import Channel

NODES = 2
# For each node. It is twice the number of its writer threads, so that none of them waits for work.
CHANNELS = 8
TARGET = 0.8

Notices = Literal["after the commit", "in the commit", "none"]


def measure(bench: Bench) -> Iterator[Row]:
    seconds = max(3 * bench.scale, 0.5)
    with (
        nullcontext(bench.postgres) if bench.postgres else durable_postgres(bench.folder.parent) as postgres,
        replace(bench, postgres=postgres).site() as site,
        ProcessPoolExecutor(NODES, multiprocessing.get_context("spawn")) as processes,
        multiprocessing.get_context("spawn").Manager() as manager,
    ):
        with site.actions() as actions:
            for number in range(NODES * CHANNELS):
                actions.run_from_command(create_channel, ADMIN, ChannelSpec(name=f"busy{number}", agents=[]))
            ids = [channel.id for channel in actions.database.read_now(lambda db: db.find(Channel))]
        start = manager.Barrier(NODES, timeout=120)

        def rate(notices: Notices) -> float:
            run = partial(run_node, site.settings, notices, seconds, start)
            return sum(processes.map(run, [ids[place::NODES] for place in range(NODES)]))

        rates = by_turns(bench.runs, *(partial(rate, notices) for notices in get_args(Notices)))
    after, inside, plain = map(statistics.median, rates)
    yield Row(
        f"Commits a second on PostgreSQL, from {NODES} nodes",
        f"{after:,.0f}, {after / plain:.0%}",
        f"{plain:,.0f} with no notices, and {inside:,.0f} with a `NOTIFY` in each",
        f"{TARGET:.0%}",
        after >= TARGET * plain,
    )


def run_node(settings: Settings, notices: Notices, seconds: float, start: Barrier, channels: list[int]) -> float:
    """Returns one node's commits a second."""
    actions = Actions.open(settings)
    with closing(actions.database):
        return asyncio.run(commit_rate(actions, notices, seconds, start, channels))


async def commit_rate(actions: Actions, notices: Notices, seconds: float, start: Barrier, channels: list[int]) -> float:
    node = PostgresNode(actions, host_timeout_s=15)
    running = asyncio.create_task(node.run(lambda: asyncio.sleep(0)))
    await node.ready()
    assert node.is_joined
    # Actions whose outbox no node empties put a NOTIFY in each commit.
    apart = replace(actions, outbox=CommitOutbox())
    writer = {"after the commit": actions, "in the commit": apart, "none": replace(apart, node_id=0)}[notices]

    async def keep_writing(channel_id: int, until: float) -> int:
        commits = 0
        while time.monotonic() < until:
            await writer.do(touch, channel_id)
            commits += 1
        return commits

    await asyncio.gather(*(writer.do(touch, each) for each in channels))
    await asyncio.to_thread(start.wait)
    began = time.monotonic()
    commits = sum(await asyncio.gather(*(keep_writing(each, began + seconds) for each in channels)))
    rate = commits / (time.monotonic() - began)
    assert node.is_joined
    running.cancel()
    await asyncio.wait([running])
    return rate


def touch(ctx: ActionContext, channel_id: int) -> None:
    channel = ctx.lock_channel_row(channel_id)
    ctx.db.update(channel, seq=channel.seq + 1)
    ctx.notifications.add(Notification(events_of(channel_id)))
