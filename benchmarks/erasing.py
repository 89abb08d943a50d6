"""Redacting the oldest message of a large channel and deleting it, while someone presses Stop in another."""

import asyncio
import time
from collections.abc import Iterator

from benchmarks.harness import Bench, Row
from orchestra.actions.agents.settings import create_agent
from orchestra.actions.channels.channel_lock import lock_channel_as
from orchestra.actions.channels.settings import create_channel
from orchestra.actions.context import ActionContext, Actions
from orchestra.actions.erasure import batches
from orchestra.actions.erasure.channel_deletion import delete_channel
from orchestra.actions.erasure.redaction import redact_message
from orchestra.actions.people import accounts
from orchestra.actions.turns import stop
from orchestra.core.people.permissions import Caller
from orchestra.orchestrator.loops.erasure import erase_in_database
from orchestra.schemas.specs import AgentSpec, ChannelSpec, HumanSpec
from orchestra.store.tables import Erasure

ADMIN = Caller("admin", admin=True)
PER_COMMIT = 5_000


def set_up(ctx: ActionContext) -> None:
    accounts.add_human(ctx, ADMIN, HumanSpec(handle=ADMIN.handle, admin=True))
    runner = {"kind": "script", "replies": ["Done."]}
    create_agent(ctx, ADMIN, AgentSpec.model_validate({"handle": "agent", "runner": runner}))
    for name in ("large", "other"):
        create_channel(ctx, ADMIN, ChannelSpec(name=name, agents=["agent"]))


def post(ctx: ActionContext, numbers: range) -> None:
    with lock_channel_as(ctx, ADMIN, "large") as locked:
        for number in numbers:
            locked.post("agent", "agent", f"Report {number}: the build of part {number % 997} passed. " * 4)


async def timed(actions: Actions, what: str) -> Row:
    [erasure] = await actions.database.read(lambda db: db.find(Erasure))
    began, waits = time.perf_counter(), []
    work = asyncio.create_task(erase_in_database(actions, erasure))
    while not work.done():
        pressed = time.perf_counter()
        await actions.do(stop.stop, ADMIN, "other")
        waits.append(time.perf_counter() - pressed)
        await asyncio.sleep(0.02)
    await work
    await actions.do(batches.finish, erasure)
    slowest = f"the slowest of {len(waits)} stops meanwhile {max(waits) * 1000:.0f} ms"
    return Row(what, f"{time.perf_counter() - began:.1f} s", slowest)


async def erase(actions: Actions, messages: int) -> list[Row]:
    await actions.do(set_up)
    for start in range(0, messages, PER_COMMIT):
        await actions.do(post, range(start, min(start + PER_COMMIT, messages)))
    await actions.do(redact_message, ADMIN, "large", 1)
    redacting = await timed(actions, f"Redacting the oldest of {messages:,} messages")
    await actions.do(delete_channel, ADMIN, "large")
    return [redacting, await timed(actions, "Deleting that channel")]


def measure(bench: Bench) -> Iterator[Row]:
    with bench.site() as site, site.actions() as actions:
        yield from asyncio.run(erase(actions, bench.size(100_000)))
