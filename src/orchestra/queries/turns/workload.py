"""Measures the installation's unfinished work. It reads no finished rows, and names no channel."""

from collections import Counter
from dataclasses import dataclass
from datetime import datetime

import sqlalchemy as sa

from orchestra.core.turns.states import ENDED, IN_FLIGHT, State
from orchestra.store.rows import Reader
from orchestra.store.tables import Agent, Card, Host, Job, Turn, table_of

_TURNS, _CARDS, _JOBS = table_of(Turn), table_of(Card), table_of(Job)
_UNFINISHED = sa.select(_TURNS.c.state, _TURNS.c.awaits_host, _TURNS.c.created_at, _TURNS.c.started_at).where(
    _TURNS.c.ended_at.is_(None)
)
_POOLS = sa.select(table_of(Agent).c.host).filter_by(deleted_at=None).distinct()


@dataclass(frozen=True)
class Workload:
    turns: dict[State, int]
    oldest_s: dict[State, float]
    awaiting_host: int
    cards: int
    jobs: int
    # The number of hosts online in each pool, with 0 for a pool that an agent names and that has none.
    hosts: dict[str, int]


def workload(db: Reader, now: datetime) -> Workload:
    turns = db.connection.execute(_UNFINISHED).all()
    ages: dict[State, list[float]] = {state: [] for state in State if state not in ENDED}
    for turn in turns:
        since = turn.started_at if turn.state in IN_FLIGHT else turn.created_at
        ages[turn.state].append(max(0, (now - since).total_seconds()))
    online = Counter(host.name for host in db.find(Host, connected=True))
    return Workload(
        turns={state: len(each) for state, each in ages.items()},
        oldest_s={state: max(each, default=0) for state, each in ages.items()},
        awaiting_host=sum(turn.awaits_host and turn.state not in IN_FLIGHT for turn in turns),
        cards=_unended(db, _CARDS),
        jobs=_unended(db, _JOBS),
        hosts=dict.fromkeys(db.connection.scalars(_POOLS), 0) | online,
    )


def _unended(db: Reader, table: sa.Table) -> int:
    return db.connection.scalar(sa.select(sa.func.count()).where(table.c.ended_at.is_(None))) or 0
