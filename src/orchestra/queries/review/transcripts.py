"""Reads what happened across channels and their threads, both lanes in one timeline.

Unfiltered, it is every message and card item in the order of time, and each turn that posted no message. A filter on
turns selects whole turns instead, each where it was woken and with all that it posted and asked.
"""

from collections import defaultdict
from dataclasses import replace
from datetime import UTC, datetime, time
from zoneinfo import ZoneInfo

import sqlalchemy as sa

from orchestra.core.people.permissions import Caller
from orchestra.core.turns.states import State
from orchestra.queries.channels.card_items import (
    audit_admin_reads,
    channel_ids_among,
    ids_in_turns,
    readable,
    views_by_id,
)
from orchestra.queries.directory import agent_named, human_named
from orchestra.queries.paging import RowSource, TimelinePosition, TimeWindow, end_of_day, merge_timeline
from orchestra.queries.review.reviews import turn_summaries_by_id
from orchestra.queries.threads.coverage import accesses_to, chosen_ids, reads_backstage_in
from orchestra.schemas.reviews import Transcript, TranscriptEntry, WhichTranscripts
from orchestra.store.rows import Reader
from orchestra.store.tables import Card, CardItem, Chain, Handle, Message, Review, Turn, table_of
from orchestra.store.tables.approvals import PUT_TO_A_HUMAN
from orchestra.store.tables.reviews import BY_A_HUMAN, USE_REVIEW_INDEXES

_MESSAGES, _TURNS, _CHAINS, _REVIEWS = table_of(Message), table_of(Turn), table_of(Chain), table_of(Review)
_ITEMS, _CARDS = table_of(CardItem), table_of(Card)
# The ranks that order rows with the same time. In one commit, a message comes before the turns that it wakes.
_MESSAGE, _TURN, _ITEM = 0, 1, 2
# With more chains than this, a human's turns are found sooner by walking through everyone's.
_FEW_CHAINS = 5_000


def transcript(db: Reader, caller: Caller, query: WhichTranscripts) -> Transcript:
    by_turn = query.selects_turns
    channels = chosen_ids(db, caller, query.channel)
    sources = _turns(db, caller, query) if by_turn else _everything(db, caller)
    places = merge_timeline(db, sources, channels, _window(query))
    shown = places[: query.limit]
    cursor = shown[-1].cursor if places[query.limit :] else None
    return Transcript(items=_entries(db, caller, shown, by_turn=by_turn), next=cursor)


def handles(db: Reader) -> tuple[list[str], list[str]]:
    """Lists the handles of all agents and of all humans, including those who have left, since their work remains."""
    everyone = sorted(db.find(Handle), key=lambda row: row.handle)
    return [row.handle for row in everyone if row.kind == "agent"], [r.handle for r in everyone if r.kind == "human"]


def _window(query: WhichTranscripts) -> TimeWindow:
    after = TimelinePosition.of(query.after) if query.after else None
    window = TimeWindow(query.order == "newest", query.limit + 1, after)
    zone = UTC if query.zone == "UTC" else ZoneInfo(query.zone)
    if query.since:
        window = replace(window, earliest=datetime.combine(query.since, time.min, zone).astimezone(UTC))
    if query.until:
        window = replace(window, latest=end_of_day(query.until, zone))
    return window


def _everything(db: Reader, caller: Caller) -> list[RowSource]:
    message = _MESSAGES.c
    in_lanes = (
        sa.true() if caller.admin else (message.lane == "front") | reads_backstage_in(caller.handle, message.channel_id)
    )
    # A turn is listed only if it posted nothing at all, and not in place of a report that the caller may not read.
    is_silent = ~sa.exists().where(message.turn_id == _TURNS.c.id, message.author_kind == "agent")
    return [
        RowSource(_MESSAGES, _MESSAGE, (), late_conditions=(in_lanes,)),
        RowSource(_TURNS, _TURN, (USE_REVIEW_INDEXES, is_silent)),
        _items(db, caller),
    ]


def _items(db: Reader, caller: Caller, *conditions: sa.ColumnElement[bool]) -> RowSource:
    return RowSource(_ITEMS, _ITEM, (PUT_TO_A_HUMAN, readable(db, caller), *conditions))


def _turns(db: Reader, caller: Caller, query: WhichTranscripts) -> list[RowSource]:
    turn, conditions, is_sparse = _TURNS.c, [], bool(query.review)
    if query.agent:
        conditions.append(turn.agent == agent_named(db, query.agent, or_deleted=True).handle)
    if query.outcome:
        conditions.append(turn.state == State(query.outcome))
    if query.review:
        conditions.append(turn.id.in_(sa.select(_REVIEWS.c.turn_id).filter_by(state=query.review)))
    if not query.human:
        return [RowSource(_TURNS, _TURN, (USE_REVIEW_INDEXES, *conditions), is_sparse)]

    human = human_named(db, query.human).handle
    chains = sa.select(_CHAINS.c.id).filter_by(opener=human)
    has_few = db.connection.scalar(chains.offset(_FEW_CHAINS).limit(1)) is None
    theirs = turn.chain_id.in_(chains) if has_few else chains.where(_CHAINS.c.id == turn.chain_id).exists()
    turns = RowSource(_TURNS, _TURN, (USE_REVIEW_INDEXES, *conditions, theirs), is_sparse or has_few)
    wrote = (BY_A_HUMAN, _MESSAGES.c.author == human)
    # A response in one of their own chains is listed with its turn.
    in_other_chain = sa.exists().where(
        _CARDS.c.id == _ITEMS.c.card_id,
        _CARDS.c.seq < _ITEMS.c.seq,
        _CARDS.c.decided_by == human,
        turn.id == _CARDS.c.turn_id,
        _CHAINS.c.id == turn.chain_id,
        _CHAINS.c.opener != human,
    )
    return [turns] if conditions else [RowSource(_MESSAGES, _MESSAGE, wrote), turns, _items(db, caller, in_other_chain)]


def _entries(db: Reader, caller: Caller, places: list[TimelinePosition], *, by_turn: bool) -> list[TranscriptEntry]:
    turn_ids = tuple(place.id for place in places if place.rank == _TURN)
    message_ids = [place.id for place in places if place.rank != _TURN]
    of_turns = db.connection.scalars(sa.select(_TURNS.c.channel_id).where(_TURNS.c.id.in_(turn_ids)))
    accesses = accesses_to(db, caller, [*of_turns, *channel_ids_among(db, message_ids)])
    messages = views_by_id(db, accesses, message_ids)
    about = (message.turn_id for message in messages.values() if message.turn_id)
    rows = [turn for turn in db.find(Turn, id=(*turn_ids, *about)) if turn.channel_id in accesses]
    turns = turn_summaries_by_id(db, accesses, rows)
    shown = {each.channel for each in messages.values()} | {each.channel for each in turns.values()}
    audit_admin_reads(db, accesses, shown)
    posted = defaultdict(list)
    if by_turn:
        written = db.connection.scalars(sa.select(_MESSAGES.c.id).where(_MESSAGES.c.turn_id.in_(turn_ids)))
        views = views_by_id(db, accesses, [*written, *ids_in_turns(db, turn_ids)]).values()
        for view in sorted(views, key=lambda view: (view.created_at, view.seq)):
            posted[view.turn_id].append(view)

    def entry(place: TimelinePosition) -> TranscriptEntry:
        if place.rank == _TURN:
            turn = turns[place.id]
            return TranscriptEntry(at=place.at, channel=turn.channel, messages=posted[turn.id], turn=turn)
        view = messages[place.id]
        return TranscriptEntry(at=place.at, channel=view.channel, messages=[view], turn=turns.get(view.turn_id or 0))

    return [entry(place) for place in places]
