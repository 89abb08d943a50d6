"""Counts someone's unread messages and mentions. No count reads a thread that has nothing unread."""

from collections.abc import Collection, Iterable, Sequence
from itertools import islice
from typing import Any, NamedTuple

import sqlalchemy as sa

from orchestra.queries.inbox.alerts import COUNT_CAP
from orchestra.queries.threads.replies import IS_REPLY
from orchestra.store.rows import Reader
from orchestra.store.tables import Alert, Membership, Message, table_of

_ALERTS, _MINE, _MESSAGES = table_of(Alert), table_of(Membership), table_of(Message)
# A membership in a thread or, where a statement does not ask for a parent, also one in a channel.
FOLLOWED = _MINE.alias("followed")
IS_THEIRS = FOLLOWED.c.human == sa.bindparam("human")
HOME = sa.func.coalesce(FOLLOWED.c.parent_id, FOLLOWED.c.channel_id)


class Unread(NamedTuple):
    messages: int = 0
    mentions: int = 0


def _messages(mark: sa.FromClause, which: sa.ColumnElement[bool]) -> sa.Select[Any]:
    return sa.select(_MESSAGES.c.seq).where(
        which, _MESSAGES.c.channel_id == mark.c.channel_id, _MESSAGES.c.seq > mark.c.read_seq
    )


def _mentions(mark: sa.FromClause) -> sa.Select[Any]:
    return (
        sa.select(_ALERTS.c.seq)
        .join(_MESSAGES, _MESSAGES.c.id == _ALERTS.c.message_id)
        .where(_ALERTS.c.human == mark.c.human, _ALERTS.c.kind == "mention", _MESSAGES.c.redacted_by.is_(None))
        .where(_ALERTS.c.channel_id == mark.c.channel_id, _ALERTS.c.seq > mark.c.read_seq)
    )


def _count(rows: sa.Select[Any], mark: sa.FromClause) -> sa.ScalarSelect[int]:
    first = rows.order_by(rows.selected_columns.seq).limit(COUNT_CAP).correlate(mark)
    return sa.select(sa.func.count()).select_from(first.subquery()).scalar_subquery()


def _in_threads(rows: sa.Select[Any], has_any: sa.ColumnElement[bool]) -> sa.ScalarSelect[int]:
    """Sums a count over the first threads of a channel that meet `has_any`, which a partial index must serve."""
    counts = (
        sa.select(_count(rows, FOLLOWED).label("number"))
        .where(FOLLOWED.c.human == _MINE.c.human, FOLLOWED.c.parent_id == _MINE.c.channel_id)
        .where(has_any)
        .limit(COUNT_CAP)
        .correlate(_MINE)
        .subquery()
    )
    return sa.select(sa.func.coalesce(sa.func.sum(counts.c.number), 0)).scalar_subquery()


def _count_in(rows: sa.Select[Any], *which: sa.ColumnElement[bool]) -> sa.ScalarSelect[int]:
    """Counts the rows of several channels or threads together."""
    first = rows.where(IS_THEIRS, *which).limit(COUNT_CAP)
    return sa.select(sa.func.count()).select_from(first.subquery()).scalar_subquery()


def _among(column: sa.ColumnElement[int], name: str) -> sa.ColumnElement[bool]:
    return column.in_(sa.bindparam(name, expanding=True))


_IS_FRONT = _MESSAGES.c.lane == "front"
HAS_UNREAD_REPLY = FOLLOWED.c.read_seq < FOLLOWED.c.reply_seq
# A card sets `mentioned_seq` too, so that alone does not say that there is a mention.
HAS_MENTION = (FOLLOWED.c.read_seq < FOLLOWED.c.mentioned_seq) & _mentions(FOLLOWED).correlate(FOLLOWED).exists()

_OF_MINE = sa.select(_MINE.c.channel_id).where(
    _MINE.c.human == sa.bindparam("human"), _among(_MINE.c.channel_id, "ids")
)
_BY_CHANNEL = _OF_MINE.add_columns(
    _count(_messages(_MINE, _IS_FRONT), _MINE),
    _count(_mentions(_MINE), _MINE),
    _in_threads(_messages(FOLLOWED, IS_REPLY), HAS_UNREAD_REPLY),
    _in_threads(_mentions(FOLLOWED), HAS_MENTION),
)
_BY_THREAD = _OF_MINE.add_columns(_count(_messages(_MINE, IS_REPLY), _MINE), _count(_mentions(_MINE), _MINE))
_MENTIONS_IN_REST = (
    sa.select(_count(_mentions(FOLLOWED), FOLLOWED).label("number"))
    .where(IS_THEIRS, ~_among(HOME, "listed"), HAS_MENTION)
    .limit(COUNT_CAP)
    .subquery()
)
_IN_REST = sa.select(
    _count_in(_messages(FOLLOWED, _IS_FRONT), _among(FOLLOWED.c.channel_id, "unread")),
    _count_in(_messages(FOLLOWED, IS_REPLY), _among(FOLLOWED.c.parent_id, "in_threads"), HAS_UNREAD_REPLY),
    sa.select(sa.func.coalesce(sa.func.sum(_MENTIONS_IN_REST.c.number), 0)).scalar_subquery(),
)


def unread_in_rest(
    db: Reader, human: str, listed: Collection[int], unread: Iterable[int], with_unread_threads: Iterable[int]
) -> tuple[int, int, int]:
    """Counts the unread messages, unread replies and mentions in all of the human's channels that are not `listed`.

    The other two arguments say which of those have any messages or replies. Each adds at least one, so the first few
    are enough to reach the cap.
    """
    ids = {"unread": list(islice(unread, COUNT_CAP)), "in_threads": list(islice(with_unread_threads, COUNT_CAP))}
    messages, replies, mentions = db.connection.execute(_IN_REST, {"human": human, "listed": list(listed), **ids}).one()
    return messages, replies, min(int(mentions), COUNT_CAP)


def unread_by_channel(db: Reader, human: str, joined: Sequence[int]) -> dict[int, tuple[Unread, Unread]]:
    """Returns the counts of each of these channels, and those of the threads that the human follows in it."""
    rows = db.connection.execute(_BY_CHANNEL, {"human": human, "ids": joined})
    return {
        channel_id: (Unread(*counts[:2]), Unread(*(min(int(each), COUNT_CAP) for each in counts[2:])))
        for channel_id, *counts in rows
    }


def unread_by_thread(db: Reader, human: str, threads: Collection[int]) -> dict[int, Unread]:
    """Returns the counts of those of these threads that the human follows."""
    rows = db.connection.execute(_BY_THREAD, {"human": human, "ids": list(threads)})
    return {thread_id: Unread(*counts) for thread_id, *counts in rows}
