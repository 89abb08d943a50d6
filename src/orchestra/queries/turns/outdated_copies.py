"""Finds the edited messages of which an agent has read an earlier version.

Prompts and tool results record which messages they copy, and the version of each that has been edited.
"""

from collections.abc import Iterator
from datetime import datetime, timedelta

import sqlalchemy as sa

from orchestra.core.erasure.copies import Passage, message_source, version_source
from orchestra.store.rows import Reader
from orchestra.store.tables import HistoryEntry, Message, ToolUse, Turn, table_of

_HISTORY, _TURNS, _USES = table_of(HistoryEntry), table_of(Turn), table_of(ToolUse)
_OWN = (_HISTORY.c.channel_id == sa.bindparam("channel_id"), _HISTORY.c.agent == sa.bindparam("agent"))
_NEWEST = sa.select(_HISTORY.c.id).where(*_OWN).order_by(_HISTORY.c.id.desc()).limit(1)
_ENDED_AT = sa.select(_TURNS.c.ended_at).where(_TURNS.c.id == _HISTORY.c.turn_id).scalar_subquery()
_NEWEST_BEFORE = _NEWEST.where(_ENDED_AT < sa.bindparam("before", type_=_TURNS.c.ended_at.type))  # noqa: SIM300
_SINCE = (*_OWN, _HISTORY.c.id > sa.bindparam("after"))
# A coding agent's tool calls are not in its history, but each of its turns has a prompt there.
_COPIES = sa.union_all(
    sa.select(_HISTORY.c.copies, _HISTORY.c.kind).where(*_SINCE, _HISTORY.c.copies.is_not(None)),
    sa.select(_USES.c.copies, sa.literal("tool_result")).where(
        _USES.c.turn_id.in_(sa.select(_HISTORY.c.turn_id).where(*_SINCE)), _USES.c.copies.is_not(None)
    ),
)
# The clocks of two servers may differ.
_SKEW = timedelta(minutes=5)


def has_history(db: Reader, turn: Turn) -> bool:
    return db.connection.scalar(_NEWEST, {"channel_id": turn.channel_id, "agent": turn.agent}) is not None


def outdated_among(db: Reader, turn: Turn, edited: list[Message]) -> set[int]:
    """Returns the ids of those of these messages that a turn's agent was given, in its channel, before an edit.

    Another thread's request counts only if it was in a prompt. An agent that merely came across it is not to be
    handed it.
    """
    by_source = {message_source(message.id): message for message in edited}
    return {
        message.id
        for sources, is_prompt in _sources_since(db, turn, min(message.created_at for message in edited) - _SKEW)
        for message in map(by_source.__getitem__, sources & by_source.keys())
        if version_source(message.id, message.edits) not in sources
        and (is_prompt or message.thread_id in (None, turn.channel_id))
    }


def _sources_since(db: Reader, turn: Turn, since: datetime) -> Iterator[tuple[set[str], bool]]:
    """Yields what each of the agent's prompts and tool results copies, and whether it is a prompt.

    It leaves out the turns that ended before `since`.
    """
    whose = {"channel_id": turn.channel_id, "agent": turn.agent}
    after = db.connection.scalar(_NEWEST_BEFORE, whose | {"before": since}) or 0
    for copies, kind in db.connection.execute(_COPIES, whose | {"after": after}):
        yield {copy.source for copy in Passage.stored("", copies).copies}, kind == "prompt"
