"""What schedules and webhooks cost a server: python benchmarks/automation.py [CHANNELS]

Every channel has a daily schedule, a check-in and an outgoing webhook. No host is online and nothing is sent.
"""

import asyncio
import sys
import time
from contextlib import closing
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from pathlib import Path
from tempfile import TemporaryDirectory

from orchestra.actions import accounts, agents, channels, outgoing, schedules
from orchestra.actions.act import Act, Actions
from orchestra.core.access import OPERATOR, Caller
from orchestra.orchestrator.automation import tick
from orchestra.schemas.automation import OutgoingSpec, ScheduleSpec
from orchestra.schemas.specs import AgentSpec, ChannelSpec, HumanSpec
from orchestra.settings import Settings
from orchestra.store.automation import Schedule
from orchestra.store.directory import Channel
from orchestra.store.work import Turn

ADA = Caller("ada", admin=True)
START = datetime(2030, 1, 1, tzinfo=UTC)
TICKS = 200


def populate(act: Act, count: int) -> None:
    accounts.add_human(act, OPERATOR, HumanSpec(handle="ada", admin=True))
    agents.create_agent(act, ADA, AgentSpec(handle="sam", runner={"kind": "script", "replies": ["PASS"]}))
    for name in (f"c{number}" for number in range(count)):
        channels.create_channel(act, ADA, ChannelSpec(name=name, agents=["sam"]))
        schedules.create_schedule(act, ADA, name, ScheduleSpec(name="daily", cron="0 9 * * *", prompt="Report."))
        schedules.create_schedule(act, ADA, name, ScheduleSpec(name="nudge", quiet_minutes=60))
        # The dearest state of a check-in: it has run out, and waits for a message.
        nudge = act.db.one(Schedule, channel_id=act.db.one(Channel, name=name).id, name="nudge")
        act.db.update(nudge, due_at=None, in_a_row=3, listens=True)
        outgoing.create_outgoing(act, ADA, name, OutgoingSpec(name="out", url="http://127.0.0.1/"), is_internal=True)


async def measure(actions: Actions, count: int) -> None:
    await actions.do(populate, count)
    await tick(actions)
    began = time.process_time()
    for _ in range(TICKS):
        await tick(actions)
    print(f"idle, {count:,} channels: {(time.process_time() - began) / TICKS * 1000:.2f} ms of CPU a second")
    began = time.monotonic()
    await tick(replace(actions, clock=lambda: START + timedelta(hours=9)))
    elapsed, turns = time.monotonic() - began, await actions.database.read(lambda db: db.find(Turn))
    print(f"all due at once: {len(turns):,} turns queued in {elapsed:.2f} s")


if __name__ == "__main__":
    with TemporaryDirectory() as folder:
        opened = Actions.open(Settings(data=Path(folder), database_url=None))
        with closing(opened.database):
            asyncio.run(measure(replace(opened, clock=lambda: START), int(sys.argv[1]) if sys.argv[1:] else 1000))
