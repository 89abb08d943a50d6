"""Reads how much of a channel's allowance of unattended turns is used, and the posts that wait for a turn."""

from collections.abc import Collection
from datetime import datetime, timedelta

import sqlalchemy as sa

from orchestra.core import limits
from orchestra.store.rows import Reader
from orchestra.store.tables import Channel, IncomingWebhook, Input, Message, Turn, UnattendedStart, table_of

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
_TURNS, _CHANNELS, _MESSAGES = table_of(Turn), table_of(Channel), table_of(Message)
_HANGS_FROM_A_POST = sa.exists().where(
    _CHANNELS.c.id == _TURNS.c.channel_id,
    _CHANNELS.c.parent_id == sa.bindparam("channel_id"),
    _MESSAGES.c.id == _CHANNELS.c.root_message_id,
    _MESSAGES.c.source == sa.bindparam("name"),
)
_BUSY_THREADS = sa.select(sa.func.count(_TURNS.c.channel_id.distinct())).where(
    _TURNS.c.ended_at.is_(None), _TURNS.c.unattended, _HANGS_FROM_A_POST
)


def unattended_starts(db: Reader, root: Channel, now: datetime) -> int:
    """Counts the unattended turns that a channel, its threads and tasks started within 24 hours, and since Continue."""
    since = now - timedelta(seconds=limits.UNATTENDED_WINDOW_S)
    return db.connection.execute(_STARTED, {"root": root.id, "since": since}).scalar_one()


def posts_by_turn(db: Reader, turn_ids: Collection[int], webhook: str | None = None) -> dict[int, int]:
    """Counts the posts of one webhook, or of all, in each of these turns that has any."""
    if not turn_ids:
        return {}
    statement, values = (_POSTS_OF_ONE, {"webhook": webhook}) if webhook else (_POSTS, {})
    return dict(db.connection.execute(statement, {"turns": list(turn_ids), **values}).all())


def busy_threads_of(db: Reader, webhook: IncomingWebhook) -> int:
    """Counts the threads that hang from a webhook's posts and have an unfinished unattended turn."""
    return db.connection.execute(_BUSY_THREADS, {"channel_id": webhook.channel_id, "name": webhook.name}).scalar_one()
