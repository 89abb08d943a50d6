"""Lists what the reports of a turn will read, so that PostgreSQL is asked once. A list changes no result."""

import sqlalchemy as sa

from orchestra.core.names import home_name
from orchestra.protocol.turns import EndReport, Report
from orchestra.queries.directory import MEMBERS, ROSTER
from orchestra.store import tables
from orchestra.store.rows import CompiledQuery, Read
from orchestra.store.tables import Chain, Channel, Generation, Input, Turn, table_of

_CHAINS, _INPUTS, _TURNS = table_of(Chain), table_of(Input), table_of(Turn)
_TURN = sa.bindparam("turn", type_=sa.BigInteger)
_CHAIN = CompiledQuery(Chain, sa.select(_CHAINS).join(_TURNS).where(_TURNS.c.id == _TURN))
_CAUSES = CompiledQuery(
    Turn, sa.select(_TURNS).join(_INPUTS, _INPUTS.c.cause_turn_id == _TURNS.c.id).where(_INPUTS.c.turn_id == _TURN)
)


def reads_for(report: Report, channel: Channel, host: str) -> list[Read]:
    """An end gets the reads of a hand-off: posting the reply, routing it and starting the next turn."""
    here, turn = {"channel_id": channel.id}, report.turn
    reads: list[Read] = [
        (Generation, {"id": report.generation}),
        (Turn, {"id": turn}),
        (tables.RosterEntry, here),
        (ROSTER, here),
        (_CHAIN, {"turn": turn}),
        (tables.MonthlyBudget, {"id": 1}),
    ]
    if not isinstance(report, EndReport):
        return reads
    return [
        *reads,
        (MEMBERS, here),
        (_CAUSES, {"turn": turn}),
        (Turn, {"ended_at": None, **here}),
        (Input, {"turn_id": turn}),
        (Input, {"turn_id": None, **here}),
        (tables.Card, {"turn_id": turn, "spent": False}),
        (tables.Attachment, {**here, "message_id": None, "turn_id": turn}),
        (tables.Host, {"name": host.rpartition("/")[0], "connected": True}),
        (tables.Erasure, {"channel": (channel.name, home_name(channel.name))}),
    ]
