"""Reads a chain: what opened it and every turn that followed, also in the tasks that it opened."""

from collections import defaultdict
from collections.abc import Sequence
from datetime import datetime
from typing import Any

import sqlalchemy as sa

from orchestra.core.errors import NotFound
from orchestra.core.types import FROM_A_HUMAN
from orchestra.protocol.turns import Usage
from orchestra.queries.access import AccessById, ChannelAccess, audit_admin_read
from orchestra.queries.channels.ancestors import home_id
from orchestra.queries.review.causes import inputs_of, retries_among, wakes_of
from orchestra.queries.review.reviews import turn_summaries_by_id
from orchestra.queries.threads.coverage import accesses_to
from orchestra.schemas.inspection import ChainRow, ChainTurn, ChainView, InputView, Totals
from orchestra.store.rows import Reader
from orchestra.store.tables import Chain, Message, Turn, table_of
from orchestra.store.tables.reviews import USE_REVIEW_INDEXES

_TURN, _MESSAGE = table_of(Turn).c, table_of(Message).c
_REPLY_CHARS = 200
_FIGURES = ("id", "channel_id", "agent", "human_woken", "usage", "created_at", "started_at", "ended_at")
_Figures = sa.Row[Any]


def chain_view(db: Reader, access: ChannelAccess, now: datetime, chain_id: int, after: int, limit: int) -> ChainView:
    """Reads a chain with one page of its turns. The totals cover all of its turns that the caller may see."""
    chain = db.first(Chain, id=chain_id)
    statement = sa.select(*(_TURN[name] for name in _FIGURES)).filter_by(chain_id=chain_id).where(USE_REVIEW_INDEXES)
    everywhere = db.connection.execute(statement.order_by(_TURN.id)).all()
    reached = {chain.channel_id, *(turn.channel_id for turn in everywhere)} if chain else set()
    accesses = accesses_to(db, access.caller, reached)
    homes = {home_id(at.channel) for id, at in accesses.items() if id in reached}
    if chain is None or access.channel.id not in reached | homes:
        raise NotFound(f"there is no chain {chain_id} in this channel")
    seen = [turn for turn in everywhere if turn.channel_id in accesses]
    rows = defaultdict(list)
    for turn in seen:
        rows[turn.channel_id, turn.agent].append(turn)
    for channel, _ in rows:
        audit_admin_read(db, accesses[channel])
    later = [turn.id for turn in seen if turn.id > after]
    opening = _opening(db, accesses, seen)
    ends = [turn.ended_at for turn in seen]
    return ChainView(
        id=chain.id,
        opener=chain.opener,
        channel=accesses[chain.channel_id].channel.name if chain.channel_id in accesses else None,
        opening=opening,
        started_at=opening.at if opening else min((turn.created_at for turn in seen), default=None),
        ended_at=max(ends) if ends and all(ends) else None,
        totals=_totals(seen, now),
        rows=[
            ChainRow(channel=accesses[channel].channel.name, agent=agent, **dict(_totals(turns, now)))
            for (channel, agent), turns in rows.items()
        ],
        hidden_turns=len(everywhere) - len(seen),
        items=_turns(db, accesses, db.find(Turn, id=tuple(later[:limit]))),
        next=later[limit - 1] if later[limit:] else None,
    )


def _opening(db: Reader, accesses: AccessById, turns: Sequence[_Figures]) -> InputView | None:
    """Returns the human's input that opened a chain, if the caller may see it.

    If several messages woke the first turn, it is the newest, because the turn counts toward that message's chain.
    """
    if (first := next((turn for turn in turns if turn.human_woken), None)) is None:
        return None
    inputs = reversed(inputs_of(db, accesses, db.one(Turn, id=first.id)))
    return next((each for each in inputs if each.arrival == "woke" and each.kind in FROM_A_HUMAN), None)


def _totals(turns: Sequence[_Figures], now: datetime) -> Totals:
    ran = [turn for turn in turns if turn.started_at]
    reported = {name: [turn.usage[name] for turn in ran if name in turn.usage] for name in Usage.model_fields}
    return Totals(
        turns=len(turns),
        working_s=sum(max(((turn.ended_at or now) - turn.started_at).total_seconds(), 0) for turn in ran),
        usage=Usage().model_copy(update={name: sum(amounts) for name, amounts in reported.items() if amounts}),
        uncounted=sum(turn.usage.keys().isdisjoint(("input_tokens", "output_tokens")) for turn in ran),
        unpriced=len(ran) - len(reported["cost_usd"]),
    )


def _turns(db: Reader, accesses: AccessById, turns: list[Turn]) -> list[ChainTurn]:
    brief = turn_summaries_by_id(db, accesses, turns)
    wakes, retries = wakes_of(db, accesses, turns), retries_among(db, turns)
    beginning = sa.func.substr(_MESSAGE.text, 1, _REPLY_CHARS + 1)
    posted = sa.select(_MESSAGE.turn_id, _MESSAGE.channel_id, _MESSAGE.lane, beginning).order_by(_MESSAGE.id)
    rows = db.connection.execute(posted.where(_MESSAGE.turn_id.in_(list(brief)), _MESSAGE.author_kind == "agent"))
    replies = {
        turn: text[:_REPLY_CHARS] + "…" * (len(text) > _REPLY_CHARS)
        for turn, channel, lane, text in rows
        if channel in accesses and accesses[channel].reads(lane)
    }
    return [
        ChainTurn(
            **dict(brief[turn.id]), causes=wakes[turn.id], retry_of=retries.get(turn.id), reply=replies.get(turn.id)
        )
        for turn in turns
    ]
