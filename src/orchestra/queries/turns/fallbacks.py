"""Reads how long a turn's runner waits out an outage, and which turns an outage has failed."""

from collections import Counter
from collections.abc import Sequence
from datetime import datetime, timedelta

import sqlalchemy as sa

from orchestra.core.people.permissions import Caller, may_use
from orchestra.core.turns.fallbacks import RECENTLY_S, outage_limit_s
from orchestra.core.turns.states import State
from orchestra.core.types import lane_of
from orchestra.queries.access import ChannelAccess
from orchestra.queries.directory import roster_of
from orchestra.queries.threads.coverage import accesses_to
from orchestra.store.rows import Reader
from orchestra.store.tables import Agent, HistoryEntry, Input, Turn, table_of

# Older requests are stale, so they are retried only one by one.
_RETRIED_TOGETHER = timedelta(hours=24)
_TURNS, _HISTORY = table_of(Turn), table_of(HistoryEntry)
_TURN_BEFORE = (
    sa.select(_HISTORY.c.turn_id)
    .filter_by(channel_id=sa.bindparam("channel_id"), agent=sa.bindparam("agent"))
    .where(_HISTORY.c.turn_id != sa.bindparam("turn_id"))
    .order_by(_HISTORY.c.id.desc())
    .limit(1)
)
_UNAVAILABLE = sa.select(_TURNS).where(
    _TURNS.c.unavailable.is_not(None), _TURNS.c.ended_at > sa.bindparam("since"), _TURNS.c.retried_as.is_(None)
)


def outage_limit_of(db: Reader, turn: Turn) -> float:
    if turn.fallback >= len(db.one(Agent, handle=turn.agent).fallbacks):
        return outage_limit_s(has_fallback=False, failed_recently=False)
    before = db.column(_TURN_BEFORE, channel_id=turn.channel_id, agent=turn.agent, turn_id=turn.id)
    last = db.first(Turn, id=before[0]) if before else None
    recently = timedelta(seconds=RECENTLY_S)
    is_recent = last and last.ended_at and turn.started_at and turn.started_at - last.ended_at < recently
    return outage_limit_s(has_fallback=True, failed_recently=bool(last and is_recent and last.fallback > turn.fallback))


def failed_by_outage(db: Reader, accesses: Sequence[ChannelAccess], now: datetime) -> list[Turn]:
    """Returns the recent turns that no runner could serve, that the caller may retry and nobody has dealt with."""
    seen = {access.channel.id: access for access in accesses if access.channel.status == "open"}
    failed = sorted(db.select(Turn, _UNAVAILABLE, since=now - _RETRIED_TOGETHER), key=lambda turn: turn.id)
    return [
        turn
        for turn in failed
        if (access := seen.get(turn.channel_id))
        and access.reads(lane_of(turn.role))
        and _may_wake(access, roster_of(db, turn.channel_id), turn.agent)
        and not _is_left_to_its_asker(db, turn)
    ]


def outage_failures(db: Reader, caller: Caller, now: datetime) -> Counter[str]:
    """Counts the turns of `failed_by_outage` in each channel that the caller is a member of."""
    recent = db.select(Turn, _UNAVAILABLE, since=now - _RETRIED_TOGETHER)
    accesses = accesses_to(db, caller, (turn.channel_id for turn in recent))
    failed = failed_by_outage(db, [access for access in accesses.values() if access.is_member], now)
    return Counter(accesses[turn.channel_id].channel.name for turn in failed)


def _is_left_to_its_asker(db: Reader, turn: Turn) -> bool:
    """Returns whether the agent that was told of a failure has asked for the work again, or still may.

    An asker that failed too is retried itself, and then decides. Retrying both would do the work twice.
    """
    for notice in db.find(Input, cause_turn_id=turn.id, kind="notice"):
        asker = db.first(Turn, id=notice.turn_id) if notice.turn_id else None
        if asker is None or asker.state not in (State.COMPLETED, State.PASSED):
            return True
        if db.first(Input, cause_turn_id=asker.id, kind=("ask", "dispatch")):
            return True
    return False


def _may_wake(access: ChannelAccess, roster: list[Agent], handle: str) -> bool:
    return any(agent.handle == handle and may_use(access.caller.handle, agent.users) for agent in roster)
