"""Queues the erasure of a channel's copies, and cancels turns that only the erased text asked for."""

import json
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import asdict, replace
from datetime import datetime

from orchestra.actions.channels.attachments import discard_copies
from orchestra.actions.channels.channel_lock import lock_channel
from orchestra.actions.channels.locked_channel import LockedChannel, join_mentions
from orchestra.actions.context import ActionContext
from orchestra.actions.turns import midturn_inputs
from orchestra.actions.turns.cancel_work import cancel_unfinished_work
from orchestra.actions.turns.generations import retire_all
from orchestra.actions.turns.stop import caused_by
from orchestra.actions.turns.unfinished_work import unfinished_work
from orchestra.core.erasure.copies import message_source
from orchestra.core.erasure.removal import Removal
from orchestra.core.turns.states import StopCause
from orchestra.core.types import Lane
from orchestra.live.notifier import Notification
from orchestra.queries.erasure.erased_inputs import is_erased, messages_of, turns_without_a_reason
from orchestra.queries.erasure.pending import ERASURES, hosts_that_had
from orchestra.store.tables import Erasure
from orchestra.store.tables.erasure import ErasureKind


@contextmanager
def all_locked(ctx: ActionContext, channel_ids: Iterable[int]) -> Iterator[dict[int, LockedChannel]]:
    """Locks several channels in order of id. Lock the directory first, so that no task is opened meanwhile."""
    with ExitStack() as stack:
        yield {each: stack.enter_context(lock_channel(ctx, each)) for each in sorted(channel_ids)}


def with_passed_on_files(ctx: ActionContext, removal: Removal, ids: list[int]) -> Removal:
    """Discards the files that were passed on from these, and extends a removal to them. Lock the threads first."""
    copies = discard_copies(ctx.db, ids)
    carriers = dict.fromkeys(message_source(each.message_id) for each in copies if each.message_id)
    files = [*removal.files, *(each.id for each in copies)]
    return replace(removal, files=files, deleted_sources=[*removal.deleted_sources, *carriers])


def queue_removal(locked: LockedChannel, by: str, removal: Removal, reason: str) -> list[int]:
    """Queues a removal in the database and on each host that had the channel, and returns the erasures' ids.

    It also restarts the channel's agents, and `reason` tells the channel why.
    """
    sealed = _sealed(locked, removal)
    hosts = [None, *hosts_that_had(locked.db, locked.id)]
    queued = [queue(locked, "text", by, locked.now, host=host, sealed_text=sealed) for host in hosts]
    retire_all(locked, reason)
    return queued


def queue_search(home: LockedChannel, by: str, removal: Removal, kind: ErasureKind = "search") -> int:
    """Queues a search for those among a channel and its threads that a removal must reach, and returns its id."""
    source = None if removal.texts or removal.words or removal.deleted_sources else removal.source
    return queue(home, kind, by, home.now, sealed_text=_sealed(home, removal), source=source)


def _sealed(locked: LockedChannel, removal: Removal) -> str:
    return locked.ctx.vault.seal(json.dumps(asdict(removal)))


def queue_on_hosts(locked: LockedChannel, kind: ErasureKind, by: str) -> None:
    for host in hosts_that_had(locked.db, locked.id):
        # One pending erasure is enough, since a host gets nothing new for the channel until it has done that one.
        if locked.db.first(Erasure, channel=locked.channel.name, host=host, kind=kind) is None:
            queue(locked, kind, by, locked.now, host=host)


def queue(locked: LockedChannel, kind: ErasureKind, by: str, at: datetime, **values: object) -> int:
    locked.ctx.notifications.add(Notification(ERASURES))
    name = locked.channel.name
    return locked.db.insert(Erasure, kind=kind, channel_id=locked.id, channel=name, by=by, at=at, **values).id


def cancel_unasked_turns(locked: LockedChannel, by: str, because: str, lane: Lane = "front") -> None:
    """Stops each turn that only erased text asked for, with all the work that it caused."""
    messages = messages_of(locked.db, waiting := midturn_inputs.deferred_inputs(locked))
    for deferred in waiting:
        if is_erased(deferred, messages):
            midturn_inputs.cancel_deferred(locked, deferred)
    stopped: list[str] = []
    for turn in turns_without_a_reason(locked.db, locked.id):
        work, _ = caused_by(locked, turn.id, unfinished_work(locked))
        stopped += cancel_unfinished_work(locked, work, StopCause(by, "text_erased")).agents
    if stopped:
        locked.note(f"The work of {join_mentions(stopped)} was cancelled, because {because}.", lane=lane)
