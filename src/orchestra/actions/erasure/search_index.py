"""Takes the terms of erased text out of SQLite's file. No search finds them meanwhile, so nothing waits for this."""

from orchestra.actions.context import ActionContext
from orchestra.live.notifier import Notification
from orchestra.queries.erasure.pending import COMPACTIONS
from orchestra.store import search_compaction


def request_compaction(ctx: ActionContext) -> None:
    """Compacts a small index at once, and leaves a large one to the loop."""
    if search_compaction.is_small(ctx.db):
        search_compaction.begin(ctx.db)
    else:
        installation = ctx.lock_directory()
        ctx.db.update(installation, compactions_due=installation.compactions_due + 1)
        ctx.notifications.add(Notification(COMPACTIONS))


def begin_compaction(ctx: ActionContext) -> None:
    search_compaction.begin(ctx.db)


def advance_compaction(ctx: ActionContext, requests: int) -> bool:
    """Returns whether there is more to do. If not, it takes off the `requests` that were due when it began."""
    if not (is_unfinished := search_compaction.advance(ctx.db)):
        installation = ctx.lock_directory()
        ctx.db.update(installation, compactions_due=installation.compactions_due - requests)
    return is_unfinished
