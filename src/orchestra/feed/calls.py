"""Reads tool calls in brief. Their results can be long, so none is loaded here."""

from collections.abc import Collection
from dataclasses import dataclass

import sqlalchemy as sa

from orchestra.store.rows import Reader, table_of
from orchestra.store.work import ToolUse, Turn

_USES = table_of(ToolUse)
_TALLIES = (
    sa.select(_USES.c.turn_id, sa.func.count(), sa.func.count(_USES.c.ended_at))
    .where(_USES.c.turn_id.in_(sa.bindparam("turns", expanding=True)))
    .group_by(_USES.c.turn_id)
)


@dataclass(frozen=True)
class Tally:
    made: int = 0
    ended: int = 0


def tallies(db: Reader, turns: Collection[int]) -> dict[int, Tally]:
    """For those of the turns that called a tool."""
    rows = db.connection.execute(_TALLIES, {"turns": list(turns)}).all() if turns else []
    return {turn: Tally(made, ended) for turn, made, ended in rows}


def running_call(db: Reader, turn: Turn) -> ToolUse | None:
    """The newest, if there are several."""
    unfinished = db.find(ToolUse, turn_id=turn.id, attempt=turn.attempt, ended_at=None)
    return next((use for use in reversed(unfinished) if use.started_at), None)
