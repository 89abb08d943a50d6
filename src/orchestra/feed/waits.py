"""Reads a channel's pending cards."""

from dataclasses import dataclass

from orchestra.feed.access import Visit
from orchestra.feed.cards import approval_view, deciders_of, question_view, sees
from orchestra.schemas.cards import ApprovalView, QuestionView
from orchestra.store.cards import Card
from orchestra.store.directory import Agent
from orchestra.store.rows import Reader
from orchestra.store.work import Turn


@dataclass(frozen=True)
class Pending:
    kind: str
    card: ApprovalView | QuestionView
    # Those who may decide or answer it, unless every reader may.
    named: list[str] | None
    # The humans whose request a question's turn works on.
    asked_for: list[str]


def pending_cards(db: Reader, channel_id: int) -> list[Card]:
    return db.find(Card, ended_at=None, channel_id=channel_id)


def shown_to(db: Reader, visit: Visit, cards: list[Card]) -> list[Pending]:
    agents = askers(db, cards)
    return [
        Pending(card.kind, _view(db, card, visit, agent), deciders_of(db, card, agent), _asked_for(db, card))
        for card in cards
        if sees(visit, card.lane, agent := agents[card.agent])
    ]


def askers(db: Reader, cards: list[Card]) -> dict[str, Agent]:
    handles = tuple({card.agent for card in cards})
    return {agent.handle: agent for agent in db.find(Agent, handle=handles)} if handles else {}


def _view(db: Reader, card: Card, visit: Visit, agent: Agent) -> ApprovalView | QuestionView:
    return approval_view(db, card, visit, agent) if card.kind == "approval" else question_view(db, card, visit, agent)


def _asked_for(db: Reader, card: Card) -> list[str]:
    return db.one(Turn, id=card.turn_id).humans if card.kind == "question" else []
