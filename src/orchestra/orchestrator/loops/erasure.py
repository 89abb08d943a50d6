"""Carries out queued erasures, and queues those that retention calls for. After a restart each starts over."""

import asyncio
import json
import logging
import time
from collections import defaultdict
from collections.abc import Sequence
from datetime import timedelta
from pathlib import Path
from typing import Any, NamedTuple

from orchestra.actions.channels import attachments
from orchestra.actions.context import Actions
from orchestra.actions.erasure import batches, search_index, thread_search
from orchestra.actions.erasure.channel_deletion import expire
from orchestra.core.erasure.removal import Removal
from orchestra.core.errors import Unavailable
from orchestra.core.names import home_name, names_a_thread
from orchestra.live.notifier import Notification
from orchestra.orchestrator.link.host_registry import HostRegistry
from orchestra.orchestrator.loops.idle import IdlePeriod
from orchestra.protocol.erasure import FORGET, Forget
from orchestra.protocol.projects import RELEASE, ReleaseWorkspace
from orchestra.queries.erasure import erasure_targets
from orchestra.queries.erasure.erasure_targets import ErasureTarget
from orchestra.queries.erasure.holders import holders_of, threads_with_unseen_files
from orchestra.queries.erasure.pending import ERASURES, next_to_expire, threads_to_expire
from orchestra.queries.erasure.row_edits import edits, overwritten_chunks
from orchestra.store.rows import Reader
from orchestra.store.sqlite_files import empty_log, sweep_copies
from orchestra.store.tables import Attachment, Channel, Erasure
from orchestra.store.tables.erasure import SEARCHES, ErasureKind

log = logging.getLogger(__name__)

# The most rows that one commit changes, so that a Stop never waits long behind an erasure.
ROWS = 100
_EVERY_S = 1.0
_RETRY_S = 5.0
_RETENTION_EVERY_S = 60.0
_HOST_TIMEOUT_S = 10 * 60
# How many erasures a lane carries out before the queue is read again, and how many threads one commit restarts.
_AT_ONCE = 50
# How many channels may have texts removed at once.
_TEXT_LANES = 8


class _Lane(NamedTuple):
    """Names the erasures that run one after another."""

    host: str | None
    kind: ErasureKind
    # For texts: the channel, which includes its threads.
    home: str = ""
    # For the other kinds.
    is_of_threads: bool = False


async def keep_erasing(actions: Actions, host_registry: HostRegistry, retention_days: int | None) -> None:
    """Runs queued erasures and applies retention, until it is cancelled.

    Erasures run in lanes, so that neither a large deletion, a slow host nor another channel holds up a redaction. The
    node that leads erases in the database, and each node on its own hosts.
    """
    working: dict[_Lane, asyncio.Task[None]] = {}
    tried: dict[int, float] = {}
    expire_at, idle = 0.0, IdlePeriod(actions)
    with actions.notifier.listen(ERASURES) as listener:
        async with asyncio.TaskGroup() as tasks:
            while True:
                while not idle.is_over():
                    await listener.wait(_EVERY_S)
                try:
                    working = {lane: task for lane, task in working.items() if not task.done()}
                    pending = await actions.database.read(lambda db: db.find(Erasure))
                    # An erasure that keeps failing goes to the back, since other channels' turns are waiting for their
                    # own.
                    for done in tried.keys() - {each.id for each in pending}:
                        del tried[done]
                    for lane, due in _by_lane(sorted(pending, key=lambda each: tried.get(each.id, 0.0))).items():
                        is_ours = host_registry.is_online(lane.host) if lane.host else host_registry.node.leads
                        has_room = sum(other[:2] == lane[:2] for other in working) < _TEXT_LANES
                        if is_ours and has_room and lane not in working:
                            working[lane] = tasks.create_task(_attempt_each(actions, host_registry, due, tried))
                            working[lane].add_done_callback(lambda _: listener.hear(Notification(ERASURES)))
                    is_expiring = any(lane[:2] == (None, "old") for lane in working)
                    is_due = host_registry.node.leads and time.monotonic() >= expire_at and not is_expiring
                    if retention_days and is_due and not await expire_next(actions, retention_days):
                        expire_at = time.monotonic() + _RETENTION_EVERY_S
                    if not working:
                        idle.begin()
                except Exception:
                    log.exception("Could not look for text to erase")
                await listener.wait(_EVERY_S)


def _by_lane(erasures: Sequence[Erasure]) -> dict[_Lane, list[Erasure]]:
    """Sorts erasures into lanes. A search shares the lane of texts, so that it runs after those queued before it."""
    lanes: defaultdict[_Lane, list[Erasure]] = defaultdict(list)
    for each in erasures:
        if each.kind in ("text", *SEARCHES):
            lanes[_Lane(each.host, "text", home=home_name(each.channel))].append(each)
        else:
            lanes[_Lane(each.host, each.kind, is_of_threads=names_a_thread(each.channel))].append(each)
    return lanes


async def keep_deleting_upgrade_backups(data: Path) -> None:
    """Checks hourly for expired pre-upgrade backups in this server's data folder, and deletes them."""
    while True:
        try:
            await asyncio.to_thread(sweep_copies, data)
        except OSError as error:
            log.warning("Could not delete the copy of the database from before an upgrade: %s", error)
        await asyncio.sleep(3600)


async def expire_next(actions: Actions, days: int) -> bool:
    """Queues the erasure of the next channel that has expired text. Returns whether there was one."""
    before = (actions.clock() - timedelta(days=days)).replace(hour=0, minute=0, second=0, microsecond=0)
    while due := await actions.database.read(next_to_expire, before):
        channel_id, has_any = due
        # Threads go first, because nothing looks at them again today once their channel is done.
        for thread_id in (threads := await actions.database.read(threads_to_expire, channel_id, before)):
            await actions.do(expire, thread_id, before, has_any=True)
        await actions.do(expire, channel_id, before, has_any=has_any)
        if has_any or threads:
            return True
    return False


async def erase_in_database(actions: Actions, erasure: Erasure, only: Sequence[ErasureTarget] = ()) -> None:
    """Carries out an erasure in the database, in batches.

    The search runs on reader threads, so the writer gets only the rows that have to change.
    """
    if (removal := _removal_of(actions, erasure)) is None and erasure.sealed_text:
        return
    if removal and erasure.kind in SEARCHES:
        await _search_threads(actions, erasure, removal)
        return
    read = actions.database.read
    channel = await read(lambda db: db.one(Channel, id=erasure.channel_id))
    for place in only or erasure_targets.erasure_targets_for(erasure):
        if removal:
            conditions = [erasure_targets.may_hold(place, removal)]
        elif erasure.kind == "old":
            conditions = erasure_targets.expired(place, erasure.at, channel.erased_until)
        else:
            conditions = []
        keys: list[Any] = []
        while keys := await read(erasure_targets.keys_after, channel.id, place, conditions, keys[-1] if keys else None):
            for start in range(0, len(keys), ROWS):
                if due := await read(_due, erasure, channel, place, keys[start : start + ROWS], removal):
                    await actions.do(batches.erase_rows, erasure, place, due, removal)
            for key in keys if removal and place.table is Attachment else ():
                if removal and (chunks := await read(overwritten_chunks, key, removal)):
                    await actions.do(batches.overwrite_chunks, key, chunks)
    if not only and actions.database.engine.name == "sqlite":
        await actions.do(search_index.request_compaction)


async def _search_threads(actions: Actions, search: Erasure, removal: Removal) -> None:
    """Finds where a channel and its threads hold what is removed, and queues the removal there."""
    read = actions.database.read
    holders = await read(lambda db: {each.id for each in holders_of(db, search.channel_id, removal)})
    is_first_for_texts = search.kind == "search" and bool(removal.texts)
    ids = sorted(holders | await read(threads_with_unseen_files, search.channel_id) if is_first_for_texts else holders)
    for start in range(0, len(ids), _AT_ONCE):
        await actions.do(thread_search.erase_in_holders, search, removal, ids[start : start + _AT_ONCE])
    if holders and is_first_for_texts:
        await actions.do(thread_search.search_again, search, removal)


async def _attempt_each(
    actions: Actions, host_registry: HostRegistry, erasures: list[Erasure], tried: dict[int, float]
) -> None:
    """Carries out the first erasures of a lane, until one fails. It notes in `tried` when that was."""
    for erasure in erasures[:_AT_ONCE]:
        if not await _attempt(actions, host_registry, erasure):
            tried[erasure.id] = time.monotonic()
            await asyncio.sleep(_RETRY_S)
            return


async def _attempt(actions: Actions, host_registry: HostRegistry, erasure: Erasure) -> bool:
    try:
        if erasure.host:
            await _erase_on_host(actions, host_registry, erasure.host, erasure)
        else:
            await erase_in_database(actions, erasure)
            while await actions.do(attachments.sweep):
                pass
        await asyncio.to_thread(empty_log, actions.database.engine.url)
        await actions.do(batches.finish, erasure)
    except Exception as error:
        is_a_bug = not isinstance(error, Unavailable)
        log.warning("Could not yet erase text of #%s: %s", erasure.channel, error, exc_info=is_a_bug)
        return False
    return True


async def _erase_on_host(actions: Actions, host_registry: HostRegistry, host: str, erasure: Erasure) -> None:
    if erasure.kind == "channel":
        release = ReleaseWorkspace(channel=erasure.channel, checkouts=[], discard=True)
        if left := (await host_registry.ask(host, RELEASE, release, _HOST_TIMEOUT_S)).left:
            raise Unavailable(left[0])
    removal = _removal_of(actions, erasure) or Removal()
    order = Forget(
        channel=erasure.channel,
        whole=erasure.kind == "channel",
        keeps_jobs=erasure.kind == "text",
        texts=list(removal.texts),
        files=list(removal.files),
    )
    await host_registry.ask(host, FORGET, order, _HOST_TIMEOUT_S)
    if removal.texts:
        await erase_in_database(actions, erasure, erasure_targets.FROM_JOBS)


def _due(
    db: Reader, erasure: Erasure, channel: Channel, place: ErasureTarget, keys: list[Any], removal: Removal | None
) -> list[Any]:
    return [getattr(row, place.key) for row, _ in edits(db, channel, place, keys, removal or erasure.kind)]


def _removal_of(actions: Actions, erasure: Erasure) -> Removal | None:
    if erasure.sealed_text is None:
        return None
    try:
        return Removal(**json.loads(actions.vault.unseal(erasure.sealed_text)))
    except Unavailable:
        log.error("The secret key has changed, so copies of text that was removed from #%s stay", erasure.channel)
        return None
