"""Records which threads' work has been merged, and resolves those threads."""

from orchestra.actions.channels.channel_lock import lock_channel
from orchestra.actions.channels.close import close
from orchestra.actions.channels.locked_channel import LockedChannel
from orchestra.actions.channels.workspaces import tell_agents
from orchestra.actions.context import ActionContext
from orchestra.actions.turns.unfinished_work import unfinished_work
from orchestra.core.projects.merges import ON_MERGED, ON_UNMERGED, WATCHED
from orchestra.core.projects.remotes import branch_of
from orchestra.store.tables import Checkout, MergeCursor, Project, PullRequestWatch


def record_merge_check(ctx: ActionContext, asked: Checkout, *, is_merged: bool) -> None:
    """Records whether a push was merged. Does nothing if the thread has published again since `asked` was read."""
    with lock_channel(ctx, asked.channel_id) as locked:
        key = {"channel_id": locked.id, "project": asked.project}
        checkout = locked.db.first(Checkout, **key, published=asked.published, merge=asked.merge)
        if checkout is None or (state := (ON_MERGED if is_merged else ON_UNMERGED).get(checkout.merge)) is None:
            return
        locked.db.update(checkout, merge=state)
        if is_merged:
            locked.db.delete(PullRequestWatch, channel_id=locked.id, project=checkout.project)
            base = locked.db.one(Project, name=checkout.project).base
            text = (
                f"What was published to {branch_of(locked.channel.name)} of {checkout.project} has been merged. "
                f"Before any further change there, call project_fetch and merge origin/{base}."
            )
            tell_agents(locked, text, about="the merge")
            _resolve_if_due(locked)


def resolve_merged(ctx: ActionContext, thread_id: int) -> None:
    with lock_channel(ctx, thread_id) as locked:
        _resolve_if_due(locked)


def save_merge_cursor(ctx: ActionContext, project: str, pool: str, version: str, cursor: str) -> None:
    ctx.db.delete(MergeCursor, project=project, pool=pool)
    ctx.db.insert(MergeCursor, project=project, pool=pool, version=version, cursor=cursor)


def _resolve_if_due(locked: LockedChannel) -> None:
    """Resolves a thread if all that it published is merged, and no work is going on in it."""
    checkouts = locked.db.find(Checkout, channel_id=locked.id)
    merged = [each for each in checkouts if each.merge == "resolving"]
    if any(each.merge in WATCHED and each.project in locked.channel.projects for each in checkouts):
        # The last of its merges resolves it.
        for checkout in merged:
            locked.db.update(checkout, merge="merged")
    elif merged and not (locked.unfinished() or unfinished_work(locked).agents):
        what = "The pull request" if merged[0].pull_request else "The branch"
        close(locked, "system", "finished", "", note=f"{what} was merged, so this thread is resolved")
