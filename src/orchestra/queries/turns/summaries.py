"""Reads the summaries of an agent's history."""

import sqlalchemy as sa

from orchestra.protocol.history import Summary
from orchestra.store.rows import CompiledQuery, Reader, select_by
from orchestra.store.tables import HistorySummary, Turn, table_of

_SUMMARIES = table_of(HistorySummary)
_OF_AGENT = select_by(HistorySummary, "channel_id", "agent")
_NEWEST = _OF_AGENT.order_by(_SUMMARIES.c.prompt_id.desc(), _SUMMARIES.c.id.desc()).limit(1)
_IN_USE = CompiledQuery(HistorySummary, _NEWEST.where(_SUMMARIES.c.text != ""))
_BEFORE = _NEWEST.where(_SUMMARIES.c.prompt_id < sa.bindparam("prompt_id"))


def summary_in_use(db: Reader, turn: Turn) -> HistorySummary | None:
    """Returns the newest summary of the turn's agent that is not erased, or None.

    After a redaction, that is the last summary from before the redacted message.
    """
    return next(iter(db.fetch(_IN_USE, channel_id=turn.channel_id, agent=turn.agent)), None)


def summary_for(db: Reader, turn: Turn) -> Summary:
    row = summary_in_use(db, turn)
    return Summary(up_to=row.up_to, text=row.text, written_at=row.prompt_id) if row else Summary()


def summaries_seen_by(db: Reader, turn: Turn, prompt_id: int) -> list[HistorySummary]:
    """Returns the summary that the attempt with this prompt began with, if any, and the summaries that it wrote.

    A summary may hold backstage text, so call this only for someone who may read backstage.
    """
    whose = {"channel_id": turn.channel_id, "agent": turn.agent, "prompt_id": prompt_id}
    return [*db.select(HistorySummary, _BEFORE, **whose), *db.find(HistorySummary, **whose)]
