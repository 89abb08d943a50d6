"""Queues the erasure of a channel's copies, and cancels turns that only the erased text asked for."""

import json
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import asdict
from datetime import datetime

from orchestra.actions.channels.channel_lock import locked
from orchestra.actions.channels.locked_channel import Room, listed
from orchestra.actions.context import Act
from orchestra.actions.turns import midturn_inputs
from orchestra.actions.turns.cancel_work import halt, unfinished_work
from orchestra.actions.turns.generations import retire
from orchestra.actions.turns.stop import caused_by
from orchestra.core.erasure.removal import Removal
from orchestra.core.types import Lane
from orchestra.live.notifier import Ring
from orchestra.queries.erasure.erased_inputs import is_erased, messages_of, turns_without_a_reason
from orchestra.queries.erasure.pending import ERASURES, hosts_that_had
from orchestra.store.tables.erasure import Erasure, ErasureKind
from orchestra.store.tables.turns import Generation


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


def cancel_unasked_turns(room: Room, by: str, because: str, lane: Lane = "front") -> None:
    """Stops each turn that has no reason left, with all the work that it caused."""
    messages = messages_of(room.db, waiting := midturn_inputs.riders(room))
    for rider in waiting:
        if is_erased(rider, messages):
            midturn_inputs.ground(room, rider)
    stopped: list[str] = []
    for turn in turns_without_a_reason(room.db, room.id):
        stopped += halt(room, caused_by(room, turn.id, unfinished_work(room))[0], f"@{by}").agents
    if stopped:
        room.note(f"The work of {listed(list(dict.fromkeys(stopped)))} was cancelled, because {because}.", lane=lane)
