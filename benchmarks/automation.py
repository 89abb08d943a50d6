"""What schedules and webhooks cost a server.

Every channel has a daily schedule, a check-in and an outgoing webhook. No host is online and nothing is sent.
"""

import asyncio
import time
from collections.abc import Iterator
from dataclasses import replace
from datetime import UTC, datetime, timedelta

from benchmarks.harness import Bench, Row
from orchestra.actions import schedules
from orchestra.actions.agents.settings import create_agent
from orchestra.actions.channels.settings import create_channel
from orchestra.actions.context import ActionContext, Actions
from orchestra.actions.people import accounts
from orchestra.actions.webhooks import outgoing
from orchestra.core.people.permissions import OPERATOR, Caller
from orchestra.orchestrator.loops.schedules_and_webhooks import tick
from orchestra.schemas.automation import OutgoingSpec, ScheduleSpec
from orchestra.schemas.specs import AgentSpec, ChannelSpec, HumanSpec
from orchestra.store.tables import Channel, Schedule, Turn

ADA = Caller("ada", admin=True)
START = datetime(2030, 1, 1, tzinfo=UTC)
TICKS = 200


def populate(ctx: ActionContext, count: int) -> None:
    accounts.add_human(ctx, OPERATOR, HumanSpec(handle="ada", admin=True))
    create_agent(ctx, ADA, AgentSpec(handle="sam", runner={"kind": "script", "replies": ["PASS"]}))
    for name in (f"c{number}" for number in range(count)):
        create_channel(ctx, ADA, ChannelSpec(name=name, agents=["sam"]))
        schedules.create_schedule(ctx, ADA, name, ScheduleSpec(name="daily", cron="0 9 * * *", prompt="Report."))
        schedules.create_schedule(ctx, ADA, name, ScheduleSpec(name="nudge", quiet_minutes=60))
        # The dearest state of a check-in: it has run out, and waits for a message.
        nudge = ctx.db.one(Schedule, channel_id=ctx.db.one(Channel, name=name).id, name="nudge")
        ctx.db.update(nudge, due_at=None, in_a_row=3, listens=True)
        outgoing.create_outgoing(ctx, ADA, name, OutgoingSpec(name="out", url="http://127.0.0.1/"), is_internal=True)


async def ticking(actions: Actions, count: int) -> list[Row]:
    await actions.do(populate, count)
    await tick(actions)
    began = time.process_time()
    for _ in range(TICKS):
        await tick(actions)
    idle_ms, began = (time.process_time() - began) / TICKS * 1000, time.monotonic()
    await tick(replace(actions, clock=lambda: START + timedelta(hours=9)))
    elapsed, turns = time.monotonic() - began, await actions.database.read(lambda db: db.find(Turn))
    return [
        Row(f"One look at the schedules and webhooks of {count:,} channels", f"{idle_ms:.2f} ms of processor time"),
        Row("All of those schedules due at once", f"{len(turns):,} turns queued in {elapsed:.1f} s"),
    ]


def measure(bench: Bench) -> Iterator[Row]:
    with bench.site() as site, site.actions() as actions:
        yield from asyncio.run(ticking(replace(actions, clock=lambda: START), bench.size(1_000)))
