"""Reads what happened across channels, both lanes in one timeline.

Unfiltered, it is every message in the order that it was posted, and each turn that posted none. A filter on turns
selects whole turns instead, each where it was woken and with all that it posted.
"""

from collections import defaultdict
from dataclasses import replace
from datetime import UTC, datetime, time
from zoneinfo import ZoneInfo

import sqlalchemy as sa

from orchestra.core.access import Caller
from orchestra.core.turns import State
from orchestra.feed.access import visit, witnessed
from orchestra.feed.directory import agent_named, human_named
from orchestra.feed.merging import Place, Source, Window, merged
from orchestra.feed.messages import message_view
from orchestra.feed.reviews import Visits, summaries, visits_by_id
from orchestra.schemas.reviews import Transcript, TranscriptEntry, WhichTranscripts
from orchestra.store.directory import Handle
from orchestra.store.reviews import BY_A_HUMAN, LOOKING_BACK, Review
from orchestra.store.rows import Reader, table_of
from orchestra.store.work import Chain, Message, Turn

_MESSAGES, _TURNS, _CHAINS, _REVIEWS = table_of(Message), table_of(Turn), table_of(Chain), table_of(Review)
# In one commit, a message comes before the turns that it wakes.
_MESSAGE, _TURN = 0, 1
# With more chains than this, a human's turns are found sooner by walking through everyone's.
_FEW_CHAINS = 5_000


def transcript(db: Reader, caller: Caller, query: WhichTranscripts) -> Transcript:
    if query.channel:
        only = visit(db, caller, query.channel)
        visits: Visits = {only.channel.id: only}
    else:
        visits = visits_by_id(db, caller)
    by_turn = query.selects_turns
    places = merged(db, _turns(db, query) if by_turn else _everything(visits), visits, _window(query))
    shown = places[: query.limit]
    return Transcript(
        items=_entries(db, visits, shown, by_turn=by_turn), next=shown[-1].cursor if places[query.limit :] else None
    )


def handles(db: Reader) -> tuple[list[str], list[str]]:
    """Of the agents and of the humans, also those who have left: their past is still there."""
    everyone = sorted(db.find(Handle), key=lambda row: row.handle)
    return [row.handle for row in everyone if row.kind == "agent"], [r.handle for r in everyone if r.kind == "human"]


def _window(query: WhichTranscripts) -> Window:
    window = Window(query.order == "newest", query.limit + 1, Place.of(query.after) if query.after else None)
    zone = UTC if query.zone == "UTC" else ZoneInfo(query.zone)
    if query.since:
        window = replace(window, earliest=datetime.combine(query.since, time.min, zone).astimezone(UTC))
    if query.until:
        # Where clocks go back at midnight, the day's last hour comes twice.
        window = replace(window, latest=datetime.combine(query.until, time.max.replace(fold=1), zone).astimezone(UTC))
    return window


def _everything(visits: Visits) -> list[Source]:
    message = _MESSAGES.c
    front_only = [id for id, each in visits.items() if not each.reads_backstage]
    readable = (message.lane == "front") | message.channel_id.not_in(front_only) if front_only else sa.true()
    # A crew's turn is not listed in place of a report that the reader may not read.
    is_silent = ~sa.exists().where(message.turn_id == _TURNS.c.id, message.author_kind == "agent")
    return [Source(_MESSAGES, _MESSAGE, (readable,)), Source(_TURNS, _TURN, (LOOKING_BACK, is_silent))]


def _turns(db: Reader, query: WhichTranscripts) -> list[Source]:
    turn, conditions, is_sparse = _TURNS.c, [], bool(query.review)
    if query.agent:
        conditions.append(turn.agent == agent_named(db, query.agent).handle)
    if query.outcome:
        conditions.append(turn.state == State(query.outcome))
    if query.review:
        conditions.append(turn.id.in_(sa.select(_REVIEWS.c.turn_id).filter_by(state=query.review)))
    if not query.human:
        return [Source(_TURNS, _TURN, (LOOKING_BACK, *conditions), is_sparse)]

    human = human_named(db, query.human).handle
    chains = sa.select(_CHAINS.c.id).filter_by(opener=human)
    has_few = db.connection.scalar(chains.offset(_FEW_CHAINS).limit(1)) is None
    theirs = turn.chain_id.in_(chains) if has_few else chains.where(_CHAINS.c.id == turn.chain_id).exists()
    turns = Source(_TURNS, _TURN, (LOOKING_BACK, *conditions, theirs), is_sparse or has_few)
    wrote = (BY_A_HUMAN, _MESSAGES.c.author == human)
    return [turns] if conditions else [Source(_MESSAGES, _MESSAGE, wrote), turns]


def _entries(db: Reader, visits: Visits, places: list[Place], *, by_turn: bool) -> list[TranscriptEntry]:
    message_ids, turn_ids = (tuple(place.id for place in places if place.rank == rank) for rank in (_MESSAGE, _TURN))
    messages = {message.id: message for message in db.find(Message, id=message_ids)}
    about = (message.turn_id for message in messages.values() if message.turn_id)
    rows = [turn for turn in db.find(Turn, id=(*turn_ids, *about)) if turn.channel_id in visits]
    turns = summaries(db, visits, rows)
    for channel in {message.channel_id for message in messages.values()} | {turn.channel_id for turn in rows}:
        witnessed(db, visits[channel])
    posted = defaultdict(list)
    for message in db.find(Message, turn_id=turn_ids) if by_turn else ():
        if (where := visits.get(message.channel_id)) and where.reads(message.lane):
            posted[message.turn_id].append(message_view(message, where.channel.name))

    def entry(place: Place) -> TranscriptEntry:
        if place.rank == _TURN:
            turn = turns[place.id]
            return TranscriptEntry(at=place.at, channel=turn.channel, messages=posted[turn.id], turn=turn)
        message = messages[place.id]
        view = message_view(message, visits[message.channel_id].channel.name)
        return TranscriptEntry(at=place.at, channel=view.channel, messages=[view], turn=turns.get(view.turn_id or 0))

    return [entry(place) for place in places]
