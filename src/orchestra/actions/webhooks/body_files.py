"""Stores the bodies of an incoming webhook's posts as attachments, and keeps only the newest."""

import sqlalchemy as sa

from orchestra.actions.channels.attachments import summary
from orchestra.actions.channels.locked_channel import LockedChannel
from orchestra.core import limits
from orchestra.core.webhooks.bodies import BodyFile
from orchestra.store.tables import Attachment, AttachmentChunk, IncomingWebhook, Message, table_of
from orchestra.store.tables.attachments import CHUNK_BYTES

_FILES = table_of(Attachment)
_NEWEST_FIRST = (
    sa.select(_FILES.c.id, _FILES.c.size)
    .where(_FILES.c.channel_id == sa.bindparam("channel_id"), _FILES.c.uploader == sa.bindparam("uploader"))
    .order_by(_FILES.c.id.desc())
)
_DROPPED = b'"This body was dropped, because a webhook keeps only its newest ones."\n'
# A post drops no more than this, so that its commit stays short. Later posts drop the rest.
_DROPPED_AT_ONCE = 50


def store_body(locked: LockedChannel, webhook: IncomingWebhook, body: BodyFile) -> Attachment:
    """Stores a body for a message that is about to be posted, and drops the oldest past the webhook's quota."""
    # No handle has a slash.
    owner = {"channel_id": locked.id, "uploader": f"webhook/{webhook.id}"}
    kept, excess = len(body.content), []
    for count, (file_id, size) in enumerate(locked.db.connection.execute(_NEWEST_FIRST, owner).all(), 2):
        if (kept := kept + size) > limits.WEBHOOK_KEPT_BYTES or count > limits.WEBHOOK_KEPT_BODIES:
            excess.append(file_id)
    for file_id in excess[-_DROPPED_AT_ONCE:]:
        _drop(locked, file_id)
    facts = {"name": body.name, "media_type": body.media_type, "size": len(body.content)}
    file = locked.db.insert(Attachment, **owner, **facts, is_whole=True, created_at=locked.now)
    for number, start in enumerate(range(0, file.size, CHUNK_BYTES)):
        data = body.content[start : start + CHUNK_BYTES]
        locked.db.insert(AttachmentChunk, attachment_id=file.id, number=number, data=data)
    return file


def _drop(locked: LockedChannel, file_id: int) -> None:
    """Takes a body out of its webhook's quota, and replaces its bytes with a notice unless an agent has passed it on.

    The attachment stays, because a redaction of its message finds the copies in workspaces through it.
    """
    db = locked.db
    if (file := db.lock(Attachment, id=file_id, channel_id=locked.id)) is None:
        return
    file = db.update(file, uploader="system")
    if db.first(Attachment, content_id=file.id) is None:
        db.delete(AttachmentChunk, attachment_id=file.id)
        db.insert(AttachmentChunk, attachment_id=file.id, number=0, data=_DROPPED)
        db.update(db.one(Message, id=file.message_id), attachments=[summary(db.update(file, size=len(_DROPPED)))])
