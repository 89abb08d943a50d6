"""Polls forges, through hosts, for news of pull requests and for labelled issues."""

import asyncio
import logging
from collections import defaultdict
from datetime import datetime

from orchestra.actions.context import Actions
from orchestra.actions.forges.posts import report_fault
from orchestra.core.errors import Unavailable
from orchestra.core.projects.polling import FAULTS_TO_REPORT, Outcome, Pace
from orchestra.orchestrator.link.host_registry import HostRegistry
from orchestra.orchestrator.loops.forge_polls import ForgePolls
from orchestra.queries.forge_watches import ForgeWatch, forge_watches, hints

log = logging.getLogger(__name__)

TICK_S = 3.0


class ForgeWatcher:
    """Each project has a task of its own, so that a slow forge holds up no other. Its polls come one after another."""

    def __init__(self, actions: Actions, host_registry: HostRegistry, public_url: str | None) -> None:
        self._actions, self._polls = actions, ForgePolls(actions, host_registry, public_url)
        self._watches: list[ForgeWatch] = []
        self._hints: dict[str, datetime] = {}
        self._notified: int | None = None
        self._paces: dict[ForgeWatch, Pace] = {}
        self._polling: dict[str, asyncio.Task[None]] = {}

    async def run(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            while True:
                await asyncio.sleep(TICK_S)
                try:
                    await self.tick(tasks)
                except Exception:
                    log.exception("Could not look for pull requests and issues to poll")

    async def tick(self, tasks: asyncio.TaskGroup) -> None:
        actions = self._actions
        if (notified := actions.notifier.times_notified) != self._notified:
            self._watches = await actions.database.read(forge_watches)
            self._hints = await actions.database.read(hints) if self._watches else {}
            self._notified = notified
            self._paces = {watch: self._paces.get(watch, Pace()) for watch in self._watches}
        self._polling = {project: task for project, task in self._polling.items() if not task.done()}
        due: defaultdict[str, list[ForgeWatch]] = defaultdict(list)
        for watch in self._watches:
            if watch.project not in self._polling and self._is_due(watch):
                due[watch.project].append(watch)
        for project, watches in due.items():
            self._polling[project] = tasks.create_task(self._poll_each(watches))

    def _is_due(self, watch: ForgeWatch) -> bool:
        now, hint = self._actions.clock(), self._hints.get(watch.project)
        active_at, hinted_at = (watch.active_at or now).timestamp(), hint.timestamp() if hint else 0
        return self._paces[watch].is_due(now.timestamp(), active_at=active_at, hinted_at=hinted_at)

    async def _poll_each(self, watches: list[ForgeWatch]) -> None:
        for watch in watches:
            started_at = self._actions.clock().timestamp()
            try:
                outcome = await self._polls.poll(watch)
                await self._report(watch, outcome.fault)
            except Unavailable as failure:
                # Other pages show that a host is offline, and asking one costs the forge nothing.
                log.debug("Could not poll the forge of %s: %s", watch.project, failure)
                outcome = Outcome()
            except Exception:
                log.exception("Could not poll the forge of %s", watch.project)
                outcome = Outcome(has_failed=True)
            if pace := self._paces.get(watch):
                self._paces[watch] = pace.after(started_at, outcome)

    async def _report(self, watch: ForgeWatch, fault: str) -> None:
        if fault and self._paces.get(watch, Pace()).faults + 1 == FAULTS_TO_REPORT:
            what = f"the {'issues' if watch.is_label else 'pull request'} of {watch.project}"
            await self._actions.do(report_fault, watch.channel_id, what, fault)
