"""Decides which alerts still need their person's attention.

An alert is not removed when its card is decided or its turn is stopped. Instead each read checks what the alert points
to, so no action can forget to remove one. Settled alerts are deleted later, only to keep these reads short.
"""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from typing import Any

import sqlalchemy as sa

from orchestra.core.people.permissions import Caller
from orchestra.core.turns.states import State
from orchestra.queries.access import AccessById
from orchestra.queries.approvals import agents_of_cards, may_decide_card
from orchestra.queries.channels.ancestors import home_id
from orchestra.queries.threads.coverage import accesses_to, is_member_of, reads_backstage_in
from orchestra.store.rows import Reader
from orchestra.store.tables import Alert, Card, Channel, Membership, Message, SkillProposal, Turn, table_of

# Counts are capped at this number, so that they cost the same in a channel of any length.
COUNT_CAP = 100

# Someone's alerts, by the id of the channel that each is in or whose thread it is in.
HomeAlerts = Mapping[int, Sequence[Alert]]

_ALERTS, _CARDS, _CHANNELS = table_of(Alert), table_of(Card), table_of(Channel)
_MEMBERSHIPS, _MESSAGES, _TURNS = table_of(Membership), table_of(Message), table_of(Turn)
_PROPOSALS = table_of(SkillProposal)
_HELD, _KIND = _TURNS.alias("held"), _ALERTS.c.kind
_HUMAN, _IS_ADMIN = sa.bindparam("human", type_=sa.Text), sa.bindparam("is_admin", type_=sa.Boolean)

_SUBJECTS = (
    _ALERTS.join(_CHANNELS, _CHANNELS.c.id == _ALERTS.c.channel_id)
    .outerjoin(_MESSAGES, _MESSAGES.c.id == _ALERTS.c.message_id)
    .outerjoin(_CARDS, _CARDS.c.id == _ALERTS.c.card_id)
    .outerjoin(_TURNS, _TURNS.c.id == _ALERTS.c.turn_id)
    .outerjoin(_MEMBERSHIPS, (_MEMBERSHIPS.c.channel_id == _CHANNELS.c.id) & (_MEMBERSHIPS.c.human == _ALERTS.c.human))
)
_HOLDS = sa.exists().where(
    _HELD.c.ended_at.is_(None), _HELD.c.channel_id == _ALERTS.c.channel_id, _HELD.c.state == State.HELD
)
_IS_NEEDED = sa.case(
    (_MESSAGES.c.redacted_by.is_not(None), sa.false()),
    (_ALERTS.c.card_id.is_not(None), _CARDS.c.ended_at.is_(None)),
    (_KIND == "mention", sa.func.coalesce(_MEMBERSHIPS.c.read_seq, _ALERTS.c.seq) < _ALERTS.c.seq),
    (_KIND == "failure", _TURNS.c.retried_as.is_(None) & (_CHANNELS.c.status == "open")),
    (
        _KIND == "held",
        _HOLDS.where(_HELD.c.chain_id == _TURNS.c.chain_id, ~_HELD.c.over_budget, ~_HELD.c.held_unattended),
    ),
    (_KIND == "skill", sa.exists().where(_PROPOSALS.c.message_id == _MESSAGES.c.id, _PROPOSALS.c.state == "pending")),
    (_KIND == "unattended", _HOLDS.where(_HELD.c.held_unattended)),
    # What is left is a spent budget or, with no turn, a warning about a budget, a schedule or a webhook.
    (_ALERTS.c.turn_id.is_not(None), _HOLDS.where(_HELD.c.over_budget)),
    else_=sa.func.coalesce(_MEMBERSHIPS.c.read_seq, 0) < _ALERTS.c.seq,
)
_OPEN = (
    sa.select(_ALERTS)
    .select_from(_SUBJECTS)
    .where(
        _ALERTS.c.human == _HUMAN,
        _IS_NEEDED,
        _CHANNELS.c.deleted_at.is_(None),
        _IS_ADMIN | is_member_of(_HUMAN, _CHANNELS),
        _MESSAGES.c.lane.is_distinct_from("backstage") | _IS_ADMIN | reads_backstage_in(_HUMAN, _CHANNELS.c.id),
    )
)

IS_NEWS = _KIND.in_(("mention", "failure", "automation", "skill")) | ((_KIND == "budget") & _ALERTS.c.turn_id.is_(None))

# This query needs no limit: these alerts are bounded by the unfinished work, and a few others for each channel.
WAITS = _OPEN.where(_KIND.in_(("approval", "question", "held", "unattended", "budget", "automation", "skill")))
NEWEST_FAILURES = _OPEN.where(_KIND == "failure").order_by(_ALERTS.c.id.desc()).limit(COUNT_CAP)
NEWEST_MENTIONS = _OPEN.where(_KIND == "mention").order_by(_ALERTS.c.id.desc()).limit(COUNT_CAP)
AFTER = _OPEN.where(_ALERTS.c.id > sa.bindparam("after")).order_by(_ALERTS.c.id).limit(sa.bindparam("limit"))
ONE = _OPEN.where(_ALERTS.c.id == sa.bindparam("id"))


def open_alerts(db: Reader, caller: Caller, which: sa.Select[Any], **values: object) -> list[Alert]:
    """Returns one person's alerts that match the query `which`, in the channels and lanes that they may read now.

    Pass the result through `drop_undecidable_alerts`, which checks that they may still decide each card.
    """
    return db.select(Alert, which, human=caller.handle, is_admin=caller.admin, **values)


def drop_undecidable_alerts(db: Reader, accesses: AccessById, alerts: list[Alert]) -> list[Alert]:
    """Filters out the alerts for cards that the person may no longer decide."""
    if not (ids := tuple(alert.card_id for alert in alerts if alert.card_id)):
        return alerts
    cards = db.find(Card, id=ids)
    agents = agents_of_cards(db, cards)
    theirs = {card.id for card in cards if may_decide_card(db, accesses[card.channel_id], card, agents[card.agent])}
    return [alert for alert in alerts if alert.card_id is None or alert.card_id in theirs]


def alerts_by_home(db: Reader, caller: Caller, among: Collection[int] | None = None) -> HomeAlerts:
    """Returns one person's inbox items apart from mentions, everywhere or only `among` some channels and threads."""
    kinds = [each if among is None else each.where(_CHANNELS.c.id.in_(among)) for each in (WAITS, NEWEST_FAILURES)]
    if not (found := [alert for which in kinds for alert in open_alerts(db, caller, which)]):
        return {}
    places = accesses_to(db, caller, (alert.channel_id for alert in found))
    by_home: defaultdict[int, list[Alert]] = defaultdict(list)
    for alert in drop_undecidable_alerts(db, places, found):
        by_home[home_id(places[alert.channel_id].channel)].append(alert)
    return dict(by_home)


def settled_alerts(db: Reader, limit: int) -> list[int]:
    return list(db.connection.scalars(sa.select(_ALERTS.c.id).select_from(_SUBJECTS).where(~_IS_NEEDED).limit(limit)))
