"""Resolves the idle threads of a channel that is being closed, in a fixed number of statements.

Nobody need resolve a thread that is done, so a channel may have thousands, and other writes wait meanwhile.
"""

from orchestra.actions.channels.locked_channel import LockedChannel
from orchestra.actions.channels.workspace_state import on_close
from orchestra.core.types import Closure
from orchestra.live import notifier
from orchestra.live.notifier import Notification
from orchestra.queries.threads.listing import idle_open_thread_ids
from orchestra.schemas import events
from orchestra.store.tables import Channel, EventRow, table_of

_CHANNELS = table_of(Channel)


def close_idle_threads(parent: LockedChannel, by: str, status: Closure) -> None:
    """Gives each the event of its closing, and no note. The rows of the threads must be locked."""
    db, idle = parent.db, idle_open_thread_ids(parent.id)
    on_close(db, idle)
    closing = _CHANNELS.update().where(_CHANNELS.c.id.in_(idle))
    closing = closing.values(status=status, unanswered=None, seq=_CHANNELS.c.seq + 1)
    closed = db.connection.execute(closing.returning(_CHANNELS.c.id, _CHANNELS.c.seq)).all()
    event = events.ChannelClosed(by=by, status=status)
    row = {"kind": event.kind, "at": parent.now, "lane": "front", "backstage_fields": None}
    row |= {"fields": event.model_dump(mode="json", exclude_unset=True)}
    db.insert_many(EventRow, [row | {"channel_id": id, "seq": seq} for id, seq in closed])
    parent.ctx.notifications.update(Notification(notifier.events_of(id)) for id, _ in closed)
    if closed:
        parent.ctx.notifications.add(Notification(notifier.threads_of(parent.id)))
