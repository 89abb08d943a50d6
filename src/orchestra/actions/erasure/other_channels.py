"""Erases the copies of messages that the agents of other channels have read."""

from collections import defaultdict
from collections.abc import Callable, Collection

from orchestra.actions.channels.channel_lock import lock_channel
from orchestra.actions.context import ActionContext
from orchestra.actions.erasure.enqueue import queue_search
from orchestra.actions.turns.prompt_messages import with_file_names
from orchestra.core.erasure.copies import message_source
from orchestra.core.erasure.occurrences import Occurrences
from orchestra.core.erasure.removal import Removal
from orchestra.queries.channels.other_channels import read_elsewhere
from orchestra.store.tables import Message


def removed_by(removals: Collection[Removal]) -> Callable[[Message], bool]:
    """Returns a test for the messages whose copies these removals change.

    Those are the ones that they name, and those that hold one of their texts, also in a file's name, or once may have.
    """
    sources = {source for removal in removals for source in removal.sources}
    wanted = Occurrences(texts := [text for removal in removals for text in removal.texts])
    return lambda each: (
        message_source(each.id) in sources or bool(texts and (each.edits or wanted.spans(with_file_names(each))))
    )


def erase_copies_elsewhere(
    ctx: ActionContext, by: str, channel_ids: Collection[int], is_removed: Callable[[Message], bool]
) -> list[int]:
    """Queues the erasure of copies of these channels' and their threads' messages, and returns the erasures' ids.

    The caller holds the directory, as `read_channels` does, so no copy is being made meanwhile. Only marked copies go:
    whoever removes text in one channel has no say over what is written in another.
    """
    sources: defaultdict[int, list[str]] = defaultdict(list)
    for reader_id, message in read_elsewhere(ctx.db, channel_ids):
        if is_removed(message):
            sources[reader_id].append(message_source(message.id))
    queued = []
    for reader_id in sorted(sources):
        with lock_channel(ctx, reader_id) as reader:
            if reader.channel.deleted_at is None:
                queued.append(queue_search(reader, by, Removal(deleted_sources=sources[reader_id])))
    return queued
