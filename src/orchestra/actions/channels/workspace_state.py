"""Says what becomes of a workspace, and of the wait for a merge, when its channel is used, closed or reopened."""

from datetime import timedelta

import sqlalchemy as sa

from orchestra.actions.channels.locked_channel import LockedChannel
from orchestra.core.projects.merges import ON_CLOSE, ON_REOPEN, MergeChanges
from orchestra.queries.channels.ancestors import is_thread
from orchestra.store.rows import Transaction
from orchestra.store.tables import Checkout, Workspace, table_of

_WORKSPACES, _CHECKOUTS = table_of(Workspace), table_of(Checkout)
# `used_at` may be this far behind, so that most turns need not write it.
_PRECISION = timedelta(minutes=10)


def use_workspace(locked: LockedChannel, workspace: Workspace) -> None:
    """Keeps a thread's workspace from being freed as idle, also if its host has already been asked to."""
    is_recent = workspace.used_at and locked.now - workspace.used_at < _PRECISION
    if is_thread(locked.channel) and not (is_recent and workspace.state == "in_use"):
        locked.db.update(workspace, state="in_use", used_at=locked.now)


def on_close(db: Transaction, channel_ids: list[int] | sa.Select[int]) -> None:
    theirs = _WORKSPACES.update().where(_WORKSPACES.c.channel_id.in_(channel_ids))
    db.connection.execute(theirs.values(state="releasing", left=[], used_at=None))
    _change_merges(db, channel_ids, ON_CLOSE)


def on_reopen(locked: LockedChannel) -> None:
    if workspace := locked.db.first(Workspace, channel_id=locked.id):
        use_workspace(locked, locked.db.update(workspace, state="in_use", left=[]))
    _change_merges(locked.db, [locked.id], ON_REOPEN)


def _change_merges(db: Transaction, channel_ids: list[int] | sa.Select[int], changes: MergeChanges) -> None:
    row = _CHECKOUTS.c
    theirs = _CHECKOUTS.update().where(row.channel_id.in_(channel_ids), row.merge.in_(changes))
    db.connection.execute(theirs.values(merge=sa.case(dict(changes), value=row.merge)))
