"""Reads the events of one turn, and what only they record: holds, stops and the boundary."""

import re
from datetime import timedelta

import sqlalchemy as sa

from orchestra.schemas.inspection import Boundary, Hold, Stop
from orchestra.store.rows import Reader, table_of
from orchestra.store.tables.messages import Event, Message
from orchestra.store.tables.turns import Turn

_EVENTS, _MESSAGES = table_of(Event), table_of(Message)
# An action reads the clock before it waits for its channel's lock.
_SLACK = timedelta(minutes=1)
_WHO = re.compile(r"(@\S+|A crew file) (?:stopped|removed|changed|closed) ")


def events_of(db: Reader, turn: Turn) -> list[Event]:
    """Events have no index by turn, which every write would pay for. Messages tell in which stretch to look."""
    event, message = _EVENTS.c, _MESSAGES.c
    concerns = (
        (event.fields["turn_id"].as_integer() == turn.id)
        | ((event.kind == "runner.retired") & (event.fields["agent"].as_string() == turn.agent))
        | event.kind.in_(["chain.continued", "budget.released"])
    )
    statement = sa.select(_EVENTS).filter_by(channel_id=turn.channel_id).where(concerns).order_by(event.seq)
    seqs = sa.select(message.seq).filter_by(channel_id=turn.channel_id).limit(1)
    before = seqs.where(message.created_at < turn.created_at - _SLACK).order_by(message.created_at.desc())
    near = statement.where(event.seq > (db.connection.scalar(before) or 0))
    if turn.ended_at:
        after = seqs.where(message.created_at > turn.ended_at + _SLACK).order_by(message.created_at)
        if end := db.connection.scalar(after):
            near = near.where(event.seq < end)
    events = db.select(Event, near)
    if _first(events, "agent.woken") and (not turn.ended_at or _first(events, "agent.turn_complete")):
        return events
    # The clock was set back.
    return db.select(Event, statement)


def holds_of(turn: Turn, events: list[Event]) -> list[Hold]:
    holds: list[Hold] = []
    for event in events:
        fields = event.fields
        if event.kind == "agent.woken" and fields["state"] == "held" and not holds:
            holds.append(Hold(at=event.at, what="held", cause="allowance", by=None))
        elif event.kind == "chain.continued" and turn.id in fields["released"]:
            holds.append(Hold(at=event.at, what="released", cause="allowance", by=fields["by"]))
        elif event.kind == "budget.held":
            holds.append(Hold(at=event.at, what="held", cause="budget", by=None))
        elif event.kind == "budget.released" and turn.id in fields["released"]:
            holds.append(Hold(at=event.at, what="released", cause="budget", by=None))
    return holds


def stop_of(db: Reader, events: list[Event]) -> Stop | None:
    end = _first(events, "agent.turn_complete")
    event = _first(events, "agent.turn_interrupted") or (end if end and end.fields["aborted"] else None)
    return Stop(at=event.at, by=event.fields.get("by") or _named_in_note(db, event)) if event else None


def boundary_of(events: list[Event]) -> Boundary | None:
    if (end := _first(events, "agent.turn_complete")) is None:
        return None
    return Boundary(seq=end.seq, at=end.at, outcome=end.fields["outcome"], aborted=end.fields["aborted"])


def _first(events: list[Event], kind: str) -> Event | None:
    return next((event for event in events if event.kind == kind), None)


def _named_in_note(db: Reader, stop: Event) -> str | None:
    """Older events do not say who stopped a turn, but the note in the same commit does."""
    notes = db.find(Message, channel_id=stop.channel_id, created_at=stop.at, author_kind="system", lane="front")
    names = (_WHO.match(note.text) for note in notes if note.seq > stop.seq and not note.turn_id)
    return next((name[1].lower() for name in names if name), None)
