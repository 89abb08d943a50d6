"""Reads what threads' unfinished turns and running jobs are doing."""

from collections import defaultdict
from dataclasses import dataclass, field

import sqlalchemy as sa

from orchestra.core.threads import Activity, activity_of
from orchestra.store.rows import Reader
from orchestra.store.tables import Card, Job, Turn, table_of

_TURN, _CARD, _JOB = table_of(Turn).c, table_of(Card).c, table_of(Job).c
_PENDING = sa.select(sa.func.min(_CARD.kind)).where(_CARD.turn_id == _TURN.id, _CARD.state == "pending")
# Neither names a channel, so that both use the index of what is unfinished, and read no thread's past.
_TURNS = sa.select(
    _TURN.channel_id,
    _TURN.agent,
    _TURN.state,
    _TURN.awaits_host,
    _TURN.provider,
    _TURN.over_budget,
    _PENDING.scalar_subquery().label("card"),
).where(_TURN.ended_at.is_(None))
_JOBS = sa.select(_JOB.channel_id).where(_JOB.ended_at.is_(None))


@dataclass
class Work:
    activities: set[Activity] = field(default_factory=set)
    # The agents whose turn is running, and waits for nothing.
    working: set[str] = field(default_factory=set)


def work_in_progress(db: Reader) -> dict[int, Work]:
    """Returns the work of every channel and thread that has any, by its id.

    Every member may know which agents are busy and what they wait for, also backstage. So this holds no more.
    """
    found: defaultdict[int, Work] = defaultdict(Work)
    for turn in db.connection.execute(_TURNS):
        activity = activity_of(
            turn.state,
            card=turn.card,
            awaits_host=turn.awaits_host,
            has_provider=turn.provider is not None,
            over_budget=turn.over_budget,
        )
        found[turn.channel_id].activities.add(activity)
        if activity == "working":
            found[turn.channel_id].working.add(turn.agent)
    for channel_id in db.connection.scalars(_JOBS):
        found[channel_id].activities.add("job")
    return dict(found)
