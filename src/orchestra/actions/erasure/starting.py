"""Queues the erasure of a channel's copies, in the database and on its hosts."""

import json
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import asdict
from datetime import datetime

from orchestra.actions.act import Act
from orchestra.actions.entering import locked
from orchestra.actions.generations import retire
from orchestra.actions.room import Room
from orchestra.core.removal import Removal
from orchestra.feed.bell import Ring
from orchestra.feed.erasure.pending import ERASURES, hosts_that_had
from orchestra.store.erasures import Erasure, ErasureKind
from orchestra.store.work import Generation


@contextmanager
def all_locked(act: Act, channel_ids: Iterable[int]) -> Iterator[dict[int, Room]]:
    """Lock the directory first, so that no task is opened meanwhile."""
    with ExitStack() as stack:
        yield {each: stack.enter_context(locked(act, each)) for each in sorted(channel_ids)}


def queue_removal(room: Room, by: str, removal: Removal, reason: str) -> list[int]:
    """Returns the ids of the erasures. `reason` tells the channel why its agents restart."""
    sealed = room.act.vault.seal(json.dumps(asdict(removal)))
    hosts = [None, *hosts_that_had(room.db, room.id)]
    queued = [queue(room, "text", by, room.now, host=host, sealed_text=sealed) for host in hosts]
    retire_all(room, reason)
    return queued


def queue_on_hosts(room: Room, kind: ErasureKind, by: str) -> None:
    for host in hosts_that_had(room.db, room.id):
        # Nothing new has reached a host that still has one to do.
        if room.db.first(Erasure, channel=room.channel.name, host=host, kind=kind) is None:
            queue(room, kind, by, room.now, host=host)


def queue(room: Room, kind: ErasureKind, by: str, at: datetime, **values: object) -> int:
    room.act.rings.add(Ring(ERASURES))
    return room.db.insert(Erasure, kind=kind, channel_id=room.id, channel=room.channel.name, by=by, at=at, **values).id


def retire_all(room: Room, reason: str) -> None:
    """Retires the channel's generations, since their hosts hold histories and transcripts."""
    for generation in room.db.find(Generation, channel_id=room.id, retired_at=None):
        retire(room, generation, reason)
