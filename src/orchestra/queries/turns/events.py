"""Reads the events of one turn, and what only they record: holds, stops and the boundary."""

from datetime import timedelta

import sqlalchemy as sa

from orchestra.core.turns.states import State
from orchestra.queries.channels.messages import typed_event
from orchestra.schemas import events
from orchestra.schemas.inspection import Boundary, Hold, Stop
from orchestra.store.rows import Reader
from orchestra.store.tables import EventRow, Message, Turn, table_of

_EVENTS, _MESSAGES = table_of(EventRow), table_of(Message)
# A margin for times that are out of order, because an action reads the clock before it waits for its channel's lock.
_SLACK = timedelta(minutes=1)


def events_of(db: Reader, turn: Turn, *, with_backstage: bool) -> list[events.Event]:
    """Reads the events that concern a turn.

    Events have no index by turn, which every write would pay for. The times of messages narrow the range to search.
    """
    event, message = _EVENTS.c, _MESSAGES.c
    concerns = (
        (event.fields["turn_id"].as_integer() == turn.id)
        | ((event.kind == "runner.retired") & (event.fields["agent"].as_string() == turn.agent))
        | event.kind.in_(["chain.continued", "unattended.continued", "budget.released"])
    )
    statement = sa.select(_EVENTS).filter_by(channel_id=turn.channel_id).where(concerns).order_by(event.seq)
    seqs = sa.select(message.seq).filter_by(channel_id=turn.channel_id).limit(1)
    before = seqs.where(message.created_at < turn.created_at - _SLACK).order_by(message.created_at.desc())
    near = statement.where(event.seq > (db.connection.scalar(before) or 0))
    if turn.ended_at:
        after = seqs.where(message.created_at > turn.ended_at + _SLACK).order_by(message.created_at)
        if end := db.connection.scalar(after):
            near = near.where(event.seq < end)
    rows = db.select(EventRow, near)
    kinds = {row.kind for row in rows}
    if "agent.woken" not in kinds or (turn.ended_at and "agent.turn_complete" not in kinds):
        # The clock was set back, so the range was wrong.
        rows = db.select(EventRow, statement)
    return [typed_event(row, with_backstage=with_backstage) for row in rows]


def holds_of(turn: Turn, found: list[events.Event]) -> list[Hold]:
    holds: list[Hold] = []
    for event in found:
        match event:
            case events.AgentWoken(state=State.HELD) if not holds:
                holds.append(Hold(at=event.at, what="held", cause="allowance", by=None))
            case events.ChainContinued() if turn.id in event.released:
                holds.append(Hold(at=event.at, what="released", cause="allowance", by=event.by))
            case events.UnattendedHeld():
                holds.append(Hold(at=event.at, what="held", cause="unattended", by=None))
            case events.UnattendedContinued() if turn.id in event.released:
                holds.append(Hold(at=event.at, what="released", cause="unattended", by=event.by))
            case events.BudgetHeld():
                holds.append(Hold(at=event.at, what="held", cause="budget", by=None))
            case events.BudgetReleased() if turn.id in event.released:
                holds.append(Hold(at=event.at, what="released", cause="budget", by=None))
    return holds


def stop_of(found: list[events.Event]) -> Stop | None:
    for event in found:
        match event:
            case events.TurnInterrupted() | events.TurnComplete(aborted=True):
                return Stop(at=event.at, by=event.by, reason=event.reason)
    return None


def boundary_of(found: list[events.Event]) -> Boundary | None:
    end = next((event for event in found if isinstance(event, events.TurnComplete)), None)
    return Boundary(seq=end.seq, at=end.at, outcome=end.outcome, aborted=end.aborted) if end else None
