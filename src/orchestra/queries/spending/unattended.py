"""Reads how much of a channel's allowance of unattended turns is used, and the posts that wait for a turn."""

from collections.abc import Collection
from datetime import datetime, timedelta

import sqlalchemy as sa

from orchestra.core import limits
from orchestra.store.rows import Reader
from orchestra.store.tables import Channel, Input, UnattendedStart, table_of

_STARTS, _INPUTS = table_of(UnattendedStart), table_of(Input)
_STARTED = sa.select(sa.func.count()).where(
    _STARTS.c.root_id == sa.bindparam("root"), _STARTS.c.started_at > sa.bindparam("since")
)
_POSTS = (
    sa.select(_INPUTS.c.turn_id, sa.func.count())
    .where(_INPUTS.c.turn_id.in_(sa.bindparam("turns", expanding=True)), _INPUTS.c.kind == "webhook")
    .group_by(_INPUTS.c.turn_id)
)
_POSTS_OF_ONE = _POSTS.where(_INPUTS.c.sender == sa.bindparam("webhook"))


def unattended_starts(db: Reader, root: Channel, now: datetime) -> int:
    """Counts the unattended turns that a channel and its tasks have started within 24 hours, and since Continue."""
    since = now - timedelta(seconds=limits.UNATTENDED_WINDOW_S)
    return db.connection.execute(_STARTED, {"root": root.id, "since": since}).scalar_one()


def posts_by_turn(db: Reader, turn_ids: Collection[int], webhook: str | None = None) -> dict[int, int]:
    """Counts the posts of one webhook, or of all, in each of these turns that has any."""
    if not turn_ids:
        return {}
    statement, values = (_POSTS_OF_ONE, {"webhook": webhook}) if webhook else (_POSTS, {})
    return dict(db.connection.execute(statement, {"turns": list(turn_ids), **values}).all())
