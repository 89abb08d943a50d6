"""The CPU that a server and its host use while nothing happens in 1,000 channels."""

import time
from collections.abc import Iterator

from benchmarks.harness import ADMIN, Bench, Row, cpu_seconds, until
from orchestra.actions import channels, messages, outgoing, schedules
from orchestra.actions.act import Act
from orchestra.schemas.automation import OutgoingSpec, ScheduleSpec
from orchestra.schemas.specs import ChannelSpec
from orchestra.store.work import Turn

MOST_PERCENT = 1.0


def populate(act: Act, count: int, url: str) -> None:
    """Each has a live runner, a schedule and an outgoing webhook with nothing to send."""
    for name in (f"idle{number}" for number in range(count)):
        channels.create_channel(act, ADMIN, ChannelSpec(name=name, agents=["sam"]))
        schedules.create_schedule(act, ADMIN, name, ScheduleSpec(name="yearly", cron="@yearly", prompt="Report."))
        outgoing.create_outgoing(act, ADMIN, name, OutgoingSpec(name="out", url=url), is_internal=True)
        messages.post_message(act, ADMIN, name, "Hello.", None)


def measure(bench: Bench) -> Iterator[Row]:
    count, seconds = bench.size(1_000, least=10), bench.size(60, least=10)
    with bench.site() as site, site.serve() as server:
        server.post("/agents", handle="sam", runner={"kind": "script", "replies": ["PASS"]})
        with site.actions() as actions:
            actions.do_outside(populate, count, server.url)
            until(lambda: not actions.database.read_now(lambda db: db.find(Turn, ended_at=None)), every_s=1)
        # For the webhooks' cursors to catch up.
        time.sleep(5)
        processes = server.process, server.host
        before = list(map(cpu_seconds, processes))
        time.sleep(seconds)
        used = [100 * (cpu_seconds(process) - had) / seconds for process, had in zip(processes, before, strict=True)]
    yield Row(
        f"Idle server and host, with {count:,} channels",
        f"{sum(used):.2f}% of a core",
        f"server {used[0]:.2f}%, host {used[1]:.2f}%",
        f"under {MOST_PERCENT:g}%",
        sum(used) < MOST_PERCENT,
    )
