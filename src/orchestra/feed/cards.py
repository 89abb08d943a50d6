"""Reads approvals, questions and grants. An agent's named approvers see its approvals even backstage."""

from typing import Any

import sqlalchemy as sa

from orchestra.core.access import may_use
from orchestra.core.approvals import Action, may_decide, parts_of
from orchestra.core.words import Lane
from orchestra.feed.access import Visit
from orchestra.feed.directory import members_of
from orchestra.feed.paging import page_of, rows_after
from orchestra.schemas.cards import ApprovalView, GrantView, QuestionView
from orchestra.schemas.views import Page
from orchestra.store.cards import Card, Grant
from orchestra.store.directory import Agent, Human
from orchestra.store.rows import Reader, table_of

_CARDS = table_of(Card)


def sees(visit: Visit, lane: Lane, agent: Agent) -> bool:
    return visit.reads(lane) or visit.caller.handle in (agent.approvers or ())


def named_for(kind: str, agent: Agent) -> list[str] | None:
    """The humans whom an agent's settings name for its cards of this kind, if they name any."""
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
    """Whom a card waits for. None is everyone who may read it."""
    if falls_to_admins(db, card.channel_id, card.kind, agent):
        return [admin.handle for admin in db.find(Human, admin=True)]
    return named_for(card.kind, agent)


def is_for(db: Reader, visit: Visit, card: Card, agent: Agent) -> bool:
    """Whether the visitor may decide or answer it."""
    if card.kind == "question":
        is_theirs = may_use(visit.caller.handle, agent.users)
    else:
        is_theirs = may_decide(visit.caller.handle, agent.approvers, reads_it=visit.reads(card.lane))
    return is_theirs or (visit.caller.admin and falls_to_admins(db, card.channel_id, card.kind, agent))


def approval_view(db: Reader, card: Card, visit: Visit, agent: Agent) -> ApprovalView:
    is_pending = card.state == "pending"
    return ApprovalView(
        **_shared(db, card, visit, agent),
        lane=card.lane,
        effect=card.effect,
        tool=card.tool,
        action=card.text,
        state=card.state,
        basis=card.basis,
        comment=card.answer,
        approvers=agent.approvers,
        would_remember=parts_of(Action(card.effect, card.tool, card.text)) if is_pending else [],
    )


def question_view(db: Reader, card: Card, visit: Visit, agent: Agent) -> QuestionView:
    return QuestionView(
        **_shared(db, card, visit, agent),
        question=card.text,
        options=card.options,
        state="answered" if card.state == "accepted" else card.state,
        answer=card.answer if card.state == "accepted" else None,
    )


def approvals_after(db: Reader, visit: Visit, after: int, limit: int) -> Page[ApprovalView]:
    agents = _agents(db)
    statement = sa.select(_CARDS).filter_by(channel_id=visit.channel.id, kind="approval").where(_CARDS.c.id > after)
    if not visit.reads_backstage:
        mine = [handle for handle, agent in agents.items() if sees(visit, "backstage", agent)]
        statement = statement.where((_CARDS.c.lane == "front") | _CARDS.c.agent.in_(mine))
    rows = db.select(Card, statement.order_by(_CARDS.c.id).limit(limit + 1))
    return page_of(rows, "id", limit, lambda card: approval_view(db, card, visit, agents[card.agent]))


def questions_after(db: Reader, visit: Visit, after: int, limit: int) -> Page[QuestionView]:
    agents, rows = _agents(db), rows_after(db, Card, "id", after, limit, channel_id=visit.channel.id, kind="question")
    return page_of(rows, "id", limit, lambda card: question_view(db, card, visit, agents[card.agent]))


def grants(db: Reader, visit: Visit) -> list[GrantView]:
    rows = db.find(Grant, channel_id=visit.channel.id)
    agents = _agents(db) if rows else {}
    return [
        GrantView.model_validate(row, from_attributes=True) for row in rows if sees(visit, row.lane, agents[row.agent])
    ]


def _agents(db: Reader) -> dict[str, Agent]:
    return {agent.handle: agent for agent in db.find(Agent)}


def _shared(db: Reader, card: Card, visit: Visit, agent: Agent) -> dict[str, Any]:
    names = ("id", "seq", "agent", "turn_id", "decided_by", "redacted_by", "created_at", "expires_at", "ended_at")
    return {name: getattr(card, name) for name in names} | {
        "is_for_you": card.state == "pending" and is_for(db, visit, card, agent)
    }
