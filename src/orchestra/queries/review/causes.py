"""Reads why turns woke: their inputs, and the turns that caused those inputs."""

from collections import defaultdict
from collections.abc import Collection, Sequence

import sqlalchemy as sa

from orchestra.core.review import Arrival, wakes
from orchestra.core.turns.states import State
from orchestra.queries.access import AccessById
from orchestra.queries.channels.messages import message_view
from orchestra.schemas.inspection import Cause, InputView
from orchestra.store.rows import Reader
from orchestra.store.tables import Channel, Input, Message, Turn, table_of
from orchestra.store.tables.reviews import USE_REVIEW_INDEXES

_TURNS, _INPUTS, _CHANNELS = table_of(Turn), table_of(Input), table_of(Channel)


def inputs_of(db: Reader, accesses: AccessById, turn: Turn) -> list[InputView]:
    """Returns a turn's inputs, each with its cause and with the text that the caller may read.

    Text that is not a message is shown only to backstage readers, in any mode, because it may have been carried over
    from backstage.
    """
    access, inputs = accesses[turn.channel_id], db.find(Input, turn_id=turn.id)
    messages = {
        # A thread's root message is in its parent.
        message.id: message_view(message, at.channel.name)
        for message in db.find(Message, id=tuple(each.message_id for each in inputs if each.message_id))
        if (at := accesses.get(message.channel_id)) and at.reads(message.lane)
    }
    return [
        InputView(
            **dict(cause),
            stopped=each.stopped,
            message=messages.get(each.message_id or 0),
            about=each.about if access.reads_backstage else None,
            text=each.text if access.reads_backstage and not each.message_id else None,
        )
        for each, cause in zip(inputs, _causes(db, accesses, {turn.id: turn}, inputs), strict=True)
    ]


def wakes_of(db: Reader, accesses: AccessById, turns: Sequence[Turn]) -> dict[int | None, list[Cause]]:
    """Returns the causes that woke each of these turns, by the turn's id."""
    inputs, found = db.find(Input, turn_id=tuple(turn.id for turn in turns)), defaultdict(list)
    for each, cause in zip(inputs, _causes(db, accesses, {turn.id: turn for turn in turns}, inputs), strict=True):
        if cause.arrival == "woke":
            found[each.turn_id].append(cause)
    return found


def tasks_reached_from(db: Reader, turn: Turn) -> list[int]:
    """Returns the ids of the tasks of a turn's channel in which its chain has turns."""
    reached = sa.select(_TURNS.c.channel_id).filter_by(chain_id=turn.chain_id).where(USE_REVIEW_INDEXES)
    tasks = sa.select(_CHANNELS.c.id).filter_by(parent_id=turn.channel_id, root_message_id=None)
    return list(db.connection.scalars(tasks.where(_CHANNELS.c.id.in_(reached))))


def woken_by(db: Reader, accesses: AccessById, turn: Turn) -> list[Turn]:
    ids = {each.turn_id for each in db.find(Input, cause_turn_id=turn.id)}
    if tasks := [id for id, access in accesses.items() if access.channel.parent_id == turn.channel_id]:
        in_tasks = sa.select(_TURNS.c.id).filter_by(chain_id=turn.chain_id).where(USE_REVIEW_INDEXES)
        in_tasks = in_tasks.where((_TURNS.c.channel_id + 0).in_(tasks))
        for task in db.select(Input, sa.select(_INPUTS).where(_INPUTS.c.turn_id.in_(in_tasks)).filter_by(kind="task")):
            if _task_opener(db, accesses, db.one(Turn, id=task.turn_id), task) == turn.id:
                ids.add(task.turn_id)
    return db.find(Turn, id=tuple(id for id in ids if id and id != turn.id))


def retries_among(db: Reader, turns: Collection[Turn]) -> dict[int, int]:
    """Maps the id of each of these turns that is a retry to the id of the failed turn that it retried."""
    row = _TURNS.c
    failed = sa.select(row.retried_as, row.id).where(USE_REVIEW_INDEXES, row.state == State.FAILED)
    channels, ids = {turn.channel_id for turn in turns}, [turn.id for turn in turns]
    return dict(db.connection.execute(failed.where(row.channel_id.in_(channels), row.retried_as.in_(ids))).all())


def _causes(db: Reader, accesses: AccessById, turns: dict[int, Turn], inputs: list[Input]) -> list[Cause]:
    causes, retries = [], retries_among(db, turns.values())
    for each in inputs:
        turn = turns[each.turn_id or 0]
        cause, source = each.cause_turn_id, accesses.get(turn.channel_id)
        if each.kind == "task":
            source = accesses.get(accesses[turn.channel_id].channel.parent_id or 0)
            cause = _task_opener(db, accesses, turn, each) if source else None
        where = {"turn_id": cause, "channel": source.channel.name if cause and source else None}
        how = _arrival(each, turn, is_retry=turn.id in retries)
        causes.append(Cause(kind=each.kind, sender=each.sender, arrival=how, at=each.created_at, **where))
    return causes


def _arrival(each: Input, turn: Turn, *, is_retry: bool) -> Arrival:
    if each.handover:
        return "midturn"
    if each.stopped:
        return "carried"
    # A retry's inputs are copies, which name no cause.
    if is_retry and each.created_at >= turn.created_at:
        return "woke"
    has = {"has_cause": bool(each.cause_turn_id), "has_message": bool(each.message_id)}
    return "woke" if wakes(each.kind, human_woken=turn.human_woken, **has) else "carried"


def _task_opener(db: Reader, accesses: AccessById, turn: Turn, task: Input) -> int | None:
    """Returns the id of the turn that opened a task.

    A task's input records no cause, since a stop must not follow it. But an agent has only one turn in flight, so the
    opener is the sender's last turn to start before the input.
    """
    parent, sent_at, row = accesses[turn.channel_id].channel.parent_id, task.created_at, _TURNS.c
    candidates = sa.select(row.id).filter_by(channel_id=parent, agent=task.sender).where(USE_REVIEW_INDEXES)
    candidates = candidates.where(row.id < turn.id, row.created_at <= sent_at, row.started_at <= sent_at)
    # A deleted thread's tasks now belong to its parent, where no turn opened them.
    candidates = candidates.where(row.ended_at.is_(None) | (row.ended_at >= sent_at))
    opener: int | None = db.connection.scalar(candidates.order_by(row.created_at.desc(), row.id.desc()).limit(1))
    return opener
