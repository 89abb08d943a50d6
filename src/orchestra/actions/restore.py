"""Prepares a database for use after it was restored from a backup, or after its secret key was lost."""

from collections.abc import Sequence
from datetime import datetime

from orchestra.actions.audit import audit
from orchestra.actions.channels.channel_lock import lock_channel
from orchestra.actions.context import ActionContext
from orchestra.actions.hosts.connections import host_link_dropped
from orchestra.actions.push import server_key
from orchestra.actions.turns.generations import retire
from orchestra.core.people.permissions import OPERATOR
from orchestra.core.projects.missing_from_backup import BackupGap
from orchestra.queries.hosts import RESTORED
from orchestra.store.tables import Channel, Checkout, Generation, Host


def prepare_restored_database(ctx: ActionContext, made_at: datetime, lacking: Sequence[BackupGap] = ()) -> None:
    """Prepares a SQLite database that was restored from a backup, before any server opens it.

    Every generation is retired, because its runner may have got further than the backup knows.
    """
    ctx.lock_directory()
    for host in ctx.db.find(Host):
        host_link_dropped(ctx, host.key)
    for generation in ctx.db.find(Generation, retired_at=None):
        with lock_channel(ctx, generation.channel_id) as locked:
            retire(locked, generation, "the installation was restored from a backup")
            # Start no turn now. The agent's turns start when a host connects.
            locked.agents_to_start.clear()
    for gap in lacking:
        _report_gap(ctx, gap)
    _skip_attachment_ids(ctx)
    audit(ctx, OPERATOR.handle, RESTORED, made_at=made_at.isoformat(timespec="seconds"))


def key_was_reset(ctx: ActionContext) -> None:
    """Creates a new Web Push key after the secret key was reset, and records the reset.

    That is the first value encrypted with the new secret key, which makes that key count as the right one.
    """
    server_key(ctx)
    audit(ctx, OPERATOR.handle, "secret_key.reset")


def _report_gap(ctx: ActionContext, gap: BackupGap) -> None:
    """Tells a channel what the backup lacks, and marks its checkouts to be cloned again if its workspace is lost."""
    with lock_channel(ctx, ctx.db.one(Channel, name=gap.channel).id) as locked:
        locked.note(gap.note)
        for checkout in locked.db.find(Checkout, channel_id=locked.id) if gap.is_lost else ():
            locked.db.update(checkout, state="cloning", output="")
        locked.agents_to_start.clear()


def _skip_attachment_ids(ctx: ActionContext) -> None:
    """Advances the attachment id sequence past any id that was given out since the backup.

    Workspaces store files under these ids, so none may be reused. The Unix time is higher than all of them.
    """
    execute = ctx.db.connection.exec_driver_sql
    last = execute("DELETE FROM sqlite_sequence WHERE name = 'attachments' RETURNING seq").scalar() or 0
    execute("INSERT INTO sqlite_sequence VALUES ('attachments', ?)", (max(last, int(ctx.now.timestamp())),))
