"""Reads approvals, questions and grants. An agent's named approvers see its approvals even backstage."""

from dataclasses import dataclass
from typing import Any

import sqlalchemy as sa

from orchestra.core.approvals.policy import Action, grantable_parts, may_decide
from orchestra.core.people.permissions import may_use
from orchestra.core.types import Lane
from orchestra.protocol.tool_calls import Publication
from orchestra.queries.access import ChannelAccess
from orchestra.queries.channels.ancestors import home_id
from orchestra.queries.directory import members_of
from orchestra.queries.paging import page_of, rows_after
from orchestra.queries.turns.debts import owed_in
from orchestra.schemas.approvals import ApprovalView, GrantView, QuestionView
from orchestra.schemas.views import Page
from orchestra.store.rows import Reader
from orchestra.store.tables import Agent, Card, Grant, Human, Turn, table_of

_CARDS = table_of(Card)


def may_see_card(access: ChannelAccess, lane: Lane, agent: Agent) -> bool:
    """Whether the caller may see an agent's cards and grants in a lane. Its named approvers may, even backstage."""
    return access.reads(lane) or access.caller.handle in (agent.approvers or ())


def named_for(kind: str, agent: Agent) -> list[str] | None:
    """Returns the humans whom an agent's settings name to decide this kind of card, or None if that is not set."""
    return agent.approvers if kind == "approval" else agent.users


def falls_to_admins(db: Reader, channel_id: int, kind: str, agent: Agent) -> bool:
    """Whether admins decide an agent's cards of this kind, because nobody whom it names can see the channel.

    That gives admins no new power, since they can change whom it names.
    """
    if (named := named_for(kind, agent)) is None:
        return False
    present = (*members_of(db, channel_id), *db.find(Human, admin=True))
    return not any(human.handle in named for human in present)


def deciders_of(db: Reader, card: Card, agent: Agent) -> list[str] | None:
    """Returns the handles of the humans who may decide a card, or None if everyone who can read it may."""
    if falls_to_admins(db, card.channel_id, card.kind, agent):
        return [admin.handle for admin in db.find(Human, admin=True)]
    return named_for(card.kind, agent)


def may_decide_card(db: Reader, access: ChannelAccess, card: Card, agent: Agent) -> bool:
    """Whether the caller may decide this approval or answer this question."""
    if card.kind == "question":
        is_theirs = may_use(access.caller.handle, agent.users)
    else:
        is_theirs = may_decide(access.caller.handle, agent.approvers, reads_it=access.reads(card.lane))
    return is_theirs or (access.caller.admin and falls_to_admins(db, card.channel_id, card.kind, agent))


def approval_view(db: Reader, card: Card, access: ChannelAccess, agent: Agent) -> ApprovalView:
    is_pending = card.state == "pending"
    publication = Publication(**card.publication) if card.publication else None
    return ApprovalView(
        **_shared(db, card, access, agent),
        lane=card.lane,
        effect=card.effect,
        tool=card.tool,
        action=card.text,
        publication=publication,
        checks=publication.checks if publication else [],
        state=card.state,
        basis=card.basis,
        comment=card.answer,
        approvers=agent.approvers,
        would_remember=grantable_parts(Action(card.effect, card.tool, card.text)) if is_pending else [],
    )


def question_view(db: Reader, card: Card, access: ChannelAccess, agent: Agent) -> QuestionView:
    return QuestionView(
        **_shared(db, card, access, agent),
        question=card.text,
        options=card.options,
        state="answered" if card.state == "accepted" else card.state,
        answer=card.answer if card.state == "accepted" else None,
    )


def approvals_after(db: Reader, access: ChannelAccess, after: int, limit: int) -> Page[ApprovalView]:
    agents = _agents(db)
    statement = sa.select(_CARDS).filter_by(channel_id=access.channel.id, kind="approval").where(_CARDS.c.id > after)
    if not access.reads_backstage:
        mine = [handle for handle, agent in agents.items() if may_see_card(access, "backstage", agent)]
        statement = statement.where((_CARDS.c.lane == "front") | _CARDS.c.agent.in_(mine))
    rows = db.select(Card, statement.order_by(_CARDS.c.id).limit(limit + 1))
    return page_of(rows, "id", limit, lambda card: approval_view(db, card, access, agents[card.agent]))


def questions_after(db: Reader, access: ChannelAccess, after: int, limit: int) -> Page[QuestionView]:
    agents, rows = _agents(db), rows_after(db, Card, "id", after, limit, channel_id=access.channel.id, kind="question")
    return page_of(rows, "id", limit, lambda card: question_view(db, card, access, agents[card.agent]))


def grants(db: Reader, access: ChannelAccess) -> list[GrantView]:
    """Returns the grants that apply in a channel. Its threads share them."""
    rows = db.find(Grant, channel_id=home_id(access.channel))
    agents = _agents(db) if rows else {}
    return [
        GrantView.model_validate(row, from_attributes=True)
        for row in rows
        if may_see_card(access, row.lane, agents[row.agent])
    ]


def _agents(db: Reader) -> dict[str, Agent]:
    return {agent.handle: agent for agent in db.find(Agent)}


def _shared(db: Reader, card: Card, access: ChannelAccess, agent: Agent) -> dict[str, Any]:
    names = ("id", "seq", "agent", "turn_id", "decided_by", "redacted_by", "created_at", "expires_at", "ended_at")
    return {name: getattr(card, name) for name in names} | {
        "is_for_you": card.state == "pending" and may_decide_card(db, access, card, agent)
    }


@dataclass(frozen=True)
class PendingCard:
    kind: str
    card: ApprovalView | QuestionView
    # The humans who may decide or answer the card, or None if every reader may.
    named: list[str] | None
    # For a question: the humans whom the asking agent owes an answer.
    asked_for: list[str]


def pending_cards(db: Reader, channel_id: int) -> list[Card]:
    return db.find(Card, ended_at=None, channel_id=channel_id)


def shown_to(db: Reader, access: ChannelAccess, cards: list[Card]) -> list[PendingCard]:
    agents = agents_of_cards(db, cards)
    return [
        PendingCard(card.kind, _view(db, card, access, agent), deciders_of(db, card, agent), _asked_for(db, card))
        for card in cards
        if may_see_card(access, card.lane, agent := agents[card.agent])
    ]


def agents_of_cards(db: Reader, cards: list[Card]) -> dict[str, Agent]:
    handles = tuple({card.agent for card in cards})
    return {agent.handle: agent for agent in db.find(Agent, handle=handles)} if handles else {}


def _view(db: Reader, card: Card, access: ChannelAccess, agent: Agent) -> ApprovalView | QuestionView:
    return approval_view(db, card, access, agent) if card.kind == "approval" else question_view(db, card, access, agent)


def _asked_for(db: Reader, card: Card) -> list[str]:
    if card.kind != "question":
        return []
    members = [human.handle for human in members_of(db, card.channel_id)]
    return list(owed_in(db, db.one(Turn, id=card.turn_id), members))
