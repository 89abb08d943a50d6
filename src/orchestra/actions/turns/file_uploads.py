"""Stores the files that a host sends for a turn's reply, a chunk to a commit. Doing any step twice does no harm."""

from collections.abc import Iterator
from contextlib import contextmanager

from orchestra.actions.channels.attachments import discard
from orchestra.actions.channels.channel_lock import lock_channel
from orchestra.actions.channels.locked_channel import LockedChannel
from orchestra.actions.context import ActionContext
from orchestra.actions.turns.reply_files import files_of, require_room
from orchestra.core.errors import Conflict, Forbidden, Invalid
from orchestra.core.images import ScaledImage
from orchestra.core.messages.attachments import delivered_id, require_size, shown_name
from orchestra.core.projects.workspaces import uses_workspace
from orchestra.protocol.reply_files import BegunFile, NewFile, TurnFile
from orchestra.protocol.turns import Attempt
from orchestra.queries.channels.attachments import active_turn, attachment_for_agent, file_of_attempt, saved_as
from orchestra.queries.directory import runner_of
from orchestra.store.tables import Attachment, AttachmentChunk, Turn
from orchestra.store.tables.attachments import CHUNK_BYTES, SCALED_IMAGE_CHUNK


def begin_file(ctx: ActionContext, host: str, new: NewFile) -> BegunFile:
    """Creates a file of the turn that has no content yet. For a link, one that `attach_file` took will do instead."""
    with _locked_turn(ctx, host, new) as (locked, turn):
        agent = locked.agents[turn.agent]
        kind = runner_of(agent, turn.fallback)["kind"]
        if not uses_workspace(kind, agent.permissions, has_projects=bool(locked.channel.projects)):
            raise Forbidden("you have no workspace here")
        require_size(new.size)
        held = files_of(locked, turn)
        # A host sends one file at a time, and those of links last. So these are left from a try that was given up.
        if stale := [file for file in held if not file.is_whole or (file.is_for_link and not new.is_for_link)]:
            discard(ctx.db, id=tuple(file.id for file in stale))
        held = [file for file in held if file not in stale]
        for file in held:
            if new.is_for_link and file.path == new.path and not file.is_for_link:
                return BegunFile(attachment=file.id, chunk_bytes=0)
        require_room([file for file in held if file.path != new.path])
        original = _delivered_original(locked, turn, new.path)
        file = ctx.db.insert(
            Attachment,
            channel_id=locked.id,
            turn_id=turn.id,
            uploader=turn.agent,
            name=original.name if original else shown_name(new.name),
            media_type="",
            size=new.size,
            path=new.path,
            is_for_link=new.is_for_link,
            copy_of=original.id if original else None,
            created_at=ctx.now,
        )
        return BegunFile(attachment=file.id, chunk_bytes=CHUNK_BYTES)


def write_chunk(ctx: ActionContext, host: str, which: TurnFile, number: int, data: bytes) -> None:
    # The file's lock is enough, so the channel's other work does not wait for the write.
    ctx.db.lock(Attachment, id=which.attachment)
    file = file_of_attempt(ctx.db, host, which)
    if not data or len(data) != min(CHUNK_BYTES, file.size - number * CHUNK_BYTES):
        raise Invalid(f"chunk {number} has the wrong size")
    if number and not ctx.db.first(AttachmentChunk, attachment_id=file.id, number=number - 1):
        raise Invalid(f"chunk {number} came before chunk {number - 1}")
    if not ctx.db.first(AttachmentChunk, attachment_id=file.id, number=number):
        ctx.db.insert(AttachmentChunk, attachment_id=file.id, number=number, data=data)


def finish_file(ctx: ActionContext, host: str, which: TurnFile, media_type: str, picture: ScaledImage | None) -> None:
    """Makes a file part of its turn's reply, in place of an earlier one from the same path."""
    with _locked_turn(ctx, host, which) as (locked, turn):
        ctx.db.lock(Attachment, id=which.attachment)
        if (file := file_of_attempt(ctx.db, host, which)).is_whole:
            return
        last = (file.size - 1) // CHUNK_BYTES
        if file.size and not ctx.db.first(AttachmentChunk, attachment_id=file.id, number=last):
            raise Conflict("the server has only part of it")
        others = [each for each in files_of(locked, turn) if each.is_whole]
        require_room([each for each in others if each.path != file.path])
        if replaced := tuple(each.id for each in others if each.path == file.path):
            discard(ctx.db, id=replaced)
        if picture:
            ctx.db.insert(AttachmentChunk, attachment_id=file.id, number=SCALED_IMAGE_CHUNK, data=picture.data)
        width, height = picture.shape if picture else (None, None)
        ctx.db.update(file, is_whole=True, media_type=media_type, width=width, height=height)


def drop_file(ctx: ActionContext, host: str, which: TurnFile) -> None:
    discard(ctx.db, id=file_of_attempt(ctx.db, host, which).id)


@contextmanager
def _locked_turn(ctx: ActionContext, host: str, attempt: Attempt) -> Iterator[tuple[LockedChannel, Turn]]:
    with lock_channel(ctx, active_turn(ctx.db, host, attempt).channel_id) as locked:
        yield locked, active_turn(ctx.db, host, attempt)


def _delivered_original(locked: LockedChannel, turn: Turn, path: str) -> Attachment | None:
    """Returns the attachment that a host put at this path, so that its redaction reaches the new file too.

    A file that an agent made from it, such as `12-report.txt` beside `12-report.pdf`, is the agent's own. Raises
    `NotFound` for the copy of a file that the agent may no longer read, as after a change of mode.
    """
    file = saved_as(locked.db, path.rpartition("/")[2]) if delivered_id(path) else None
    return attachment_for_agent(locked.db, locked.channel, turn.agent, file.id) if file else None
