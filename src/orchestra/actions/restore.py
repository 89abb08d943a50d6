"""Readies a database after a loss: one from a backup, or one whose secret key is gone."""

from collections.abc import Sequence
from datetime import datetime

from orchestra.actions.audit import audit
from orchestra.actions.channels.channel_lock import locked
from orchestra.actions.context import Act
from orchestra.actions.hosts.connections import host_link_dropped
from orchestra.actions.push import server_key
from orchestra.actions.turns.generations import retire
from orchestra.core.people.permissions import OPERATOR
from orchestra.core.projects.backup_gaps import Gap
from orchestra.queries.hosts import RESTORED
from orchestra.store.tables.directory import Channel, Host
from orchestra.store.tables.projects import Checkout
from orchestra.store.tables.turns import Generation


def restored(act: Act, made_at: datetime, lacking: Sequence[Gap] = ()) -> None:
    """On SQLite, before any server has it. A runner may be past what the backup knows, so none is kept."""
    act.lock_directory()
    for host in act.db.find(Host):
        host_link_dropped(act, host.key)
    for generation in act.db.find(Generation, retired_at=None):
        with locked(act, generation.channel_id) as room:
            retire(room, generation, "the installation was restored from a backup")
            # Its turns start when a host arrives.
            room.stirred.clear()
    for gap in lacking:
        _name_gap(act, gap)
    _skip_attachment_ids(act)
    audit(act, OPERATOR.handle, RESTORED, made_at=made_at.isoformat(timespec="seconds"))


def key_was_reset(act: Act) -> None:
    """Makes a new Web Push key. That is the first value under the new secret key, which therefore counts as right."""
    server_key(act)
    audit(act, OPERATOR.handle, "secret_key.reset")


def _name_gap(act: Act, gap: Gap) -> None:
    with locked(act, act.db.one(Channel, name=gap.channel).id) as room:
        room.note(gap.note)
        for checkout in room.db.find(Checkout, channel_id=room.id) if gap.is_lost else ():
            room.db.update(checkout, state="cloning", output="")
        room.stirred.clear()


def _skip_attachment_ids(act: Act) -> None:
    """Workspaces keep files under their ids. The clock is past any that was given out since the backup."""
    execute = act.db.connection.exec_driver_sql
    last = execute("DELETE FROM sqlite_sequence WHERE name = 'attachments' RETURNING seq").scalar() or 0
    execute("INSERT INTO sqlite_sequence VALUES ('attachments', ?)", (max(last, int(act.now.timestamp())),))
