"""Acts on what a search of a channel's threads has found."""

from collections.abc import Iterable

from orchestra.actions.channels.channel_lock import lock_channel
from orchestra.actions.context import ActionContext
from orchestra.actions.erasure.enqueue import all_locked, queue_removal, queue_search
from orchestra.core.erasure.removal import Removal
from orchestra.store.tables import Erasure


def erase_in_holders(ctx: ActionContext, search: Erasure, removal: Removal, holder_ids: Iterable[int]) -> None:
    """Queues a removal in each of these channels and threads, and restarts their agents."""
    ctx.lock_directory()
    with all_locked(ctx, holder_ids) as holders:
        for locked in holders.values():
            if locked.channel.deleted_at is None:
                queue_removal(locked, search.by, removal, "text was erased")


def search_again(ctx: ActionContext, search: Erasure, removal: Removal) -> None:
    """Queues a second search behind the removals of the first.

    Until those are done, a running turn elsewhere can still read an exact text from a thread's messages.
    """
    with lock_channel(ctx, search.channel_id) as home:
        queue_search(home, search.by, removal, "recheck")
