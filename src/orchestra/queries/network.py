"""Reads which hosts a turn's programs reached, and whether a host needs a card."""

import sqlalchemy as sa

from orchestra.core.approvals.policy import host_grant
from orchestra.core.network.distrust import Source, card_for
from orchestra.core.turns.states import State
from orchestra.core.types import tool_lane_of
from orchestra.protocol.network import HostCheck, HostCheckAnswer, HostQuery
from orchestra.protocol.rpc import REFUSED, RpcError
from orchestra.queries.access import ChannelAccess, digest
from orchestra.queries.channels.ancestors import home_id, root_of
from orchestra.schemas.inspection import HostVisitView
from orchestra.store.rows import Reader
from orchestra.store.tables import Card, Channel, Generation, Grant, HostVisit, Job, OutsideSource, Turn, table_of

# Each of a channel's threads has rows of its own in these tables, so neither is read whole.
_SOURCES, _VISITS = table_of(OutsideSource).c, table_of(HostVisit).c
_DISTINCT_SOURCES = (
    sa.select(_SOURCES.kind, _SOURCES.name)
    .distinct()
    .filter_by(root_id=sa.bindparam("root_id"))
    .order_by(_SOURCES.kind, _SOURCES.name)
)
_ANY_USE = (
    sa.select(_VISITS.id)
    .filter_by(root_id=sa.bindparam("root_id"), host=sa.bindparam("host"), refusal="", is_background=False)
    .limit(1)
)


def check_host(db: Reader, host: str, check: HostCheck) -> HostCheckAnswer:
    """Answers a host's question whether a connection needs a card.

    Agents can read a channel from its threads and the reverse, so outside text in any of them counts in all.
    """
    if (turn := turn_behind(db, host, check)) is None:
        raise RpcError(REFUSED, "there is no such program")
    channel = db.one(Channel, id=turn.channel_id)
    where = {"root_id": root_of(db, channel).id, "host": check.host}
    sources = [Source(kind, name) for kind, name in db.connection.execute(_DISTINCT_SOURCES, where)]
    was_used = db.connection.scalar(_ANY_USE, where) is not None
    card = card_for(check.host, sources, is_unlisted=check.is_unlisted, was_used=was_used)
    return HostCheckAnswer(card="" if not card or _is_approved(db, channel, turn, check.host) else card)


def turn_behind(db: Reader, host: str, query: HostQuery) -> Turn | None:
    """Returns the turn that a program works for: the one that started its job, or else its generation's newest."""
    if (generation := db.first(Generation, id=query.generation, host=host)) is None:
        return None
    if query.job is not None:
        job = db.first(Job, id=query.job, generation_id=generation.id)
        return db.one(Turn, id=job.turn_id) if job else None
    where = {"channel_id": generation.channel_id, "generation_id": generation.id}
    turns = table_of(Turn)
    newest = turns.select().filter_by(**where).order_by(turns.c.id.desc()).limit(1)
    return db.first(Turn, **where, ended_at=None, state=State.ACTIVE) or next(iter(db.select(Turn, newest)), None)


def host_visits(db: Reader, access: ChannelAccess, turn: Turn) -> list[HostVisitView]:
    visits = db.find(HostVisit, turn_id=turn.id) if access.reads(tool_lane_of(turn.role)) else []
    return [
        HostVisitView(
            at=each.created_at,
            host=each.host,
            port=each.port,
            refusal=each.refusal or None,
            is_background=each.is_background,
        )
        for each in visits
    ]


def _is_approved(db: Reader, channel: Channel, turn: Turn, host: str) -> bool:
    """Whether a human has approved a host in this turn, or for its agent in this channel and its threads."""
    return bool(
        db.first(Card, turn_id=turn.id, effect="network", tool=host, state="accepted")
        or db.first(Grant, channel_id=home_id(channel), agent=turn.agent, digest=digest(host_grant(host)))
    )
