"""Finds the workspaces of threads in which nothing has happened for long."""

from datetime import datetime, timedelta

import sqlalchemy as sa

from orchestra.core.projects.workspaces import IDLE_THREAD_SECONDS
from orchestra.store.rows import Reader
from orchestra.store.tables import Generation, Job, Turn, Workspace, table_of

_WORKSPACES = table_of(Workspace)


def has_no_work(channel_id: sa.ColumnElement[int]) -> sa.ColumnElement[bool]:
    """Returns the condition that a channel has no unfinished turn and no running job."""
    busy = (sa.select(table_of(table).c.channel_id).filter_by(ended_at=None) for table in (Turn, Job))
    return channel_id.not_in(sa.union_all(*busy))


_IDLE = sa.select(_WORKSPACES.c.channel_id).where(
    _WORKSPACES.c.used_at <= sa.bindparam("since"),
    has_no_work(_WORKSPACES.c.channel_id),
    _WORKSPACES.c.channel_id.not_in(sa.select(table_of(Generation).c.channel_id).filter_by(retired_at=None)),
)


def idle_thread_ids(db: Reader, now: datetime, only: int | None = None) -> list[int]:
    statement = _IDLE if only is None else _IDLE.where(_WORKSPACES.c.channel_id == only)
    return list(db.connection.scalars(statement, {"since": now - timedelta(seconds=IDLE_THREAD_SECONDS)}))
