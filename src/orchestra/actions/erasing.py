"""Carries out an erasure in the database, a few rows to a commit. Doing any step twice does no harm."""

from collections.abc import Sequence
from typing import Any

from orchestra.actions.act import Act
from orchestra.actions.attachments import discard
from orchestra.actions.entering import locked
from orchestra.actions.hosts import resume_channel
from orchestra.actions.removing import announce
from orchestra.feed.bell import Ring
from orchestra.feed.erasures import ERASURES
from orchestra.feed.texts import Place, Redacted, changes_to
from orchestra.store import search
from orchestra.store.directory import Channel
from orchestra.store.erasures import Erasure
from orchestra.store.work import Message


def erase_rows(act: Act, erasure: Erasure, place: Place, keys: Sequence[object], redacted: Redacted | None) -> None:
    with locked(act, erasure.channel_id) as room:
        changes = list(changes_to(act.db, erasure, place, keys, redacted))
        messages: list[Any] = [row for row, _ in changes] if place.table is Message else []
        search.forget(act.db, [message.id for message in messages])
        if erasure.kind == "old" and (with_files := tuple(each.id for each in messages if each.attachments)):
            discard(act.db, message_id=with_files)
        updated = [act.db.update(row, **values) for row, values in changes if values]
        if doomed := tuple(getattr(row, place.key) for row, values in changes if values is None):
            act.db.delete(place.table, **place.rows(room.id, doomed))
        for message in updated if redacted and messages else ():
            search.index(act.db, message)
            announce(room, message, erasure.by)


def finish(act: Act, erasure: Erasure) -> None:
    """Starts the turns that waited for it, which may be in a new channel of the same name."""
    act.rings.add(Ring(ERASURES))
    if channel := act.db.first(Channel, name=erasure.channel):
        # Locked first, or a turn that is being woken could find this erasure, and this could miss that turn.
        with locked(act, channel.id) as room:
            if erasure.kind == "old" and erasure.host is None and channel.id == erasure.channel_id:
                room.reload(act.db.update(room.channel, erased_until=erasure.at))
    act.db.delete(Erasure, id=erasure.id)
    if channel:
        resume_channel(act, channel.id)
