"""Asks hosts whether what threads have published has been merged, and resolves those threads."""

import asyncio
import logging
from datetime import datetime, timedelta

from orchestra.actions import merges
from orchestra.actions.context import Actions
from orchestra.core.errors import Unavailable
from orchestra.orchestrator.link.host_registry import HostRegistry
from orchestra.protocol.projects import MERGES, REMOTE_VERSION, MergeQuery, VersionQuery
from orchestra.queries.merges import Watch, threads_to_resolve, watched_branches, watched_project, watches
from orchestra.queries.projects import remote_of
from orchestra.store.tables import MergeCursor

log = logging.getLogger(__name__)

EVERY = timedelta(seconds=20)
# After each failure in a row, the wait before a remote is asked again doubles, up to this.
LONGEST_WAIT = timedelta(minutes=15)
_VERSION_TIMEOUT_S = 60
_SEARCH_TIMEOUT_S = 5 * 60


class MergeWatcher:
    """Makes one request for each project in which any thread waits, and searches only if the answer has changed."""

    def __init__(self, actions: Actions, host_registry: HostRegistry) -> None:
        self._actions, self._host_registry = actions, host_registry
        self._watches: list[Watch] = []
        self._notified: int | None = None
        # For each project and pool that has failed: the length of its wait, and when that ends.
        self._waits: dict[tuple[str, str], tuple[timedelta, datetime]] = {}

    async def run(self) -> None:
        while True:
            await asyncio.sleep(EVERY.total_seconds())
            try:
                await self.tick()
            except Exception:
                log.exception("Could not look for merges")

    async def tick(self) -> None:
        actions = self._actions
        if (notified := actions.notifier.times_notified) != self._notified:
            for thread_id in await actions.database.read(threads_to_resolve):
                await actions.do(merges.resolve_merged, thread_id)
            self._watches, self._notified = await actions.database.read(watches), notified
        # One after another, as GitHub asks.
        for watch in self._watches:
            wait, until = self._waits.get(key := (watch.project, watch.pool), (EVERY, None))
            if until and actions.clock() < until:
                continue
            try:
                await self._check(watch)
            except Unavailable as failure:
                if until is None:
                    log.warning("Could not look for merges in the project %s: %s", watch.project, failure)
                self._waits[key] = min(2 * wait, LONGEST_WAIT), actions.clock() + wait
            else:
                self._waits.pop(key, None)

    async def _check(self, watch: Watch) -> None:
        actions, ask = self._actions, self._host_registry.ask
        if (project := await actions.database.read(watched_project, watch)) is None:
            return
        last = await actions.database.read(lambda db: db.first(MergeCursor, project=watch.project, pool=watch.pool))
        remote, known = remote_of(actions.vault, project), last.version if last else ""
        now = await ask(watch.pool, REMOTE_VERSION, VersionQuery(remote=remote), _VERSION_TIMEOUT_S)
        if now.version == known and not watch.has_unchecked:
            return
        watched = await actions.database.read(watched_branches, watch)
        query = MergeQuery(remote=remote, cursor=last.cursor if last else "", branches=[each for _, each in watched])
        found = await ask(watch.pool, MERGES, query, _SEARCH_TIMEOUT_S)
        for checkout, published in watched:
            if (is_merged := published.branch in found.merged) or not published.was_checked:
                await actions.do(merges.record_merge_check, checkout, is_merged=is_merged)
        await actions.do(merges.save_merge_cursor, watch.project, watch.pool, now.version, found.cursor)
        watch.has_unchecked = False
