"""Uploads attached files in chunks, ties them to messages, passes them on, and discards and deletes them."""

from collections.abc import Sequence
from datetime import timedelta
from typing import Any

import sqlalchemy as sa

from orchestra.actions.channels.locked_channel import LockedChannel
from orchestra.actions.context import ActionContext
from orchestra.core import limits
from orchestra.core.errors import Conflict, Invalid, NotFound, TooLarge
from orchestra.core.people.permissions import Caller
from orchestra.queries.access import channel_access
from orchestra.queries.channels.attachments import attachment_in, attachment_view, require_upload_allowed
from orchestra.store.rows import Transaction
from orchestra.store.tables import Attachment, AttachmentChunk, Turn, table_of

_FILES, _CHUNKS = table_of(Attachment), table_of(AttachmentChunk)
_DISCARD = sa.update(_FILES).values(channel_id=None, message_id=None, name="", path="")
_SHARERS = _FILES.alias("sharers")
_UNWANTED = (
    sa.select(_FILES.c.id)
    .where(_FILES.c.channel_id.is_(None), ~sa.exists().where(_SHARERS.c.content_id == _FILES.c.id))
    .limit(1)
)
_SWEPT_CHUNKS = 4
_PAGE = 500


def begin_upload(
    ctx: ActionContext,
    caller: Caller,
    channel: str,
    name: str,
    media_type: str,
    size: int,
    shape: tuple[int, int] | None,
) -> Attachment:
    """Creates an attachment that has no content yet. `shape` is the width and height of an image's scaled copy."""
    require_upload_allowed(ctx.db, seen := channel_access(ctx.db, caller, channel))
    width, height = shape or (None, None)
    return ctx.db.insert(
        Attachment,
        channel_id=seen.channel.id,
        uploader=caller.handle,
        name=name,
        media_type=media_type,
        size=size,
        width=width,
        height=height,
        created_at=ctx.now,
    )


def add_chunk(ctx: ActionContext, file: Attachment, number: int, data: bytes) -> None:
    ctx.db.insert(AttachmentChunk, attachment_id=_still_there(ctx, file).id, number=number, data=data)


def finish_upload(ctx: ActionContext, file: Attachment) -> None:
    ctx.db.update(_still_there(ctx, file), is_whole=True)


def discard_upload(ctx: ActionContext, caller: Caller, channel: str, attachment_id: int) -> None:
    """Discards an upload that has not been sent with a message."""
    ctx.db.lock(Attachment, id=attachment_id)
    if attachment_in(ctx.db, channel_access(ctx.db, caller, channel), attachment_id).message_id:
        raise Conflict("it was sent, so it goes only with its message")
    discard(ctx.db, id=attachment_id)


def claim(locked: LockedChannel, sender: str, ids: Sequence[int]) -> list[Attachment]:
    """Returns the sender's unsent uploads with these ids, locked until the commit."""
    if len(ids) > limits.ATTACHMENTS:
        raise TooLarge(f"a message holds at most {limits.ATTACHMENTS} attachments, not {len(ids):,}")
    files = []
    for each in ids:
        file = locked.db.lock(Attachment, id=each, channel_id=locked.id, uploader=sender, is_whole=True, turn_id=None)
        if file is None:
            raise Invalid(
                f"attachments: {each} is no upload of yours in this channel, or went unsent for "
                f"{limits.UNSENT_ATTACHMENT_S // 3600} hours; attach the file again"
            )
        if file.message_id:
            raise Conflict(f"{file.name} was sent with another message; attach the file again")
        files.append(file)
    return files


def pass_on(locked: LockedChannel, turn: Turn, original: Attachment) -> Attachment:
    """Gives a turn a new attachment that shares another's bytes, so that it costs the same whatever their size."""
    # The lock keeps the bytes from being swept before the commit.
    if locked.db.lock(Attachment, id=original.id, channel_id=original.channel_id) is None:
        raise NotFound(f"attachment {original.id} has been removed")
    return locked.db.insert(
        Attachment,
        **{name: getattr(original, name) for name in ("name", "media_type", "size", "width", "height", "is_whole")},
        channel_id=locked.id,
        uploader=turn.agent,
        turn_id=turn.id,
        copy_of=original.id,
        content_id=original.content_id or original.id,
        created_at=locked.now,
    )


def summary(file: Attachment) -> dict[str, Any]:
    """Returns the details of an attachment that are stored with its message."""
    return attachment_view(file).model_dump() | ({"width": file.width, "height": file.height} if file.width else {})


def discard(db: Transaction, **filters: int | tuple[int, ...]) -> None:
    """Makes files unreachable at once, however large they are. `sweep` frees their space later."""
    assert filters, "with none it would discard every file"
    where = (_FILES.c[name].in_(ids if isinstance(ids, tuple) else [ids]) for name, ids in filters.items())
    db.connection.execute(_DISCARD.where(*where))


def discard_copies(db: Transaction, ids: Sequence[int]) -> list[Attachment]:
    """Discards the files that were passed on from these, at any remove, and returns them as they were."""
    found: list[Attachment] = []
    for start in range(0, len(ids), _PAGE):
        if copies := db.find(Attachment, copy_of=tuple(ids[start : start + _PAGE])):
            found += [*copies, *discard_copies(db, [each.id for each in copies])]
            discard(db, id=tuple(each.id for each in copies))
    return found


def sweep(ctx: ActionContext) -> bool:
    """Deletes a few chunks of files that were discarded or never sent. Returns whether there may be more."""
    expired = _FILES.c.created_at <= ctx.now - timedelta(seconds=limits.UNSENT_ATTACHMENT_S)
    unsent = (_FILES.c.message_id.is_(None), _FILES.c.turn_id.is_(None), _FILES.c.channel_id.is_not(None))
    ctx.db.connection.execute(_DISCARD.where(*unsent, expired))
    if (doomed := ctx.db.connection.scalar(_UNWANTED)) is None:
        return False
    some = sa.select(_CHUNKS.c.number).filter_by(attachment_id=doomed).limit(_SWEPT_CHUNKS)
    if numbers := tuple(ctx.db.connection.scalars(some)):
        ctx.db.delete(AttachmentChunk, attachment_id=doomed, number=numbers)
    else:
        ctx.db.delete(Attachment, id=doomed)
    return True


def _still_there(ctx: ActionContext, file: Attachment) -> Attachment:
    if (held := ctx.db.lock(Attachment, id=file.id, channel_id=file.channel_id)) is None:
        raise NotFound("the channel was deleted during the upload")
    return held
