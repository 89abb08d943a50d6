"""Takes a redacted report's sources out of the Secretary's replies."""

import sqlalchemy as sa

from orchestra.actions.channels.locked_channel import LockedChannel
from orchestra.queries.turns.reply_sources import sources_of_reply
from orchestra.schemas import events
from orchestra.store.tables import Message, Turn, table_of

_MESSAGES = table_of(Message)


def withdraw_sources(locked: LockedChannel, report: Message, by: str) -> None:
    """`report` is the message as it was, and its row is already blank. A page that was also cited elsewhere stays."""
    if report.lane != "backstage" or not report.sources:
        return
    later = sa.select(_MESSAGES).filter_by(channel_id=locked.id, lane="front")
    later = later.where(_MESSAGES.c.seq > report.seq, _MESSAGES.c.sources.is_not(None))
    withdrawn, changed = {source["url"] for source in report.sources}, []
    for reply in locked.db.select(Message, later):
        if any(source["url"] in withdrawn for source in reply.sources or ()):
            left = sources_of_reply(locked.db, locked.db.one(Turn, id=reply.turn_id))
            if left != reply.sources:
                changed.append(locked.db.update(reply, sources=left).id)
    if changed:
        locked.emit(events.TextErased(by=by, message_ids=changed))
