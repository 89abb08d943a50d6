"""Reads a channel's pending cards."""

from dataclasses import dataclass

from orchestra.feed.access import Visit
from orchestra.feed.cards import approval_view, question_view, sees
from orchestra.schemas.cards import ApprovalView, QuestionView
from orchestra.store.cards import Card
from orchestra.store.directory import Agent
from orchestra.store.rows import Reader


@dataclass(frozen=True)
class Pending:
    kind: str
    card: ApprovalView | QuestionView
    # Those who may decide or answer it, if the agent names them.
    named: list[str] | None


def pending_cards(db: Reader, channel_id: int) -> list[Card]:
    return db.find(Card, ended_at=None, channel_id=channel_id)


def shown_to(db: Reader, visit: Visit, cards: list[Card]) -> list[Pending]:
    agents = askers(db, cards)
    return [
        Pending(card.kind, approval_view(card, visit, agent), agent.approvers)
        if card.kind == "approval"
        else Pending(card.kind, question_view(card, visit, agent), agent.users)
        for card in cards
        if sees(visit, card.lane, agent := agents[card.agent])
    ]


def askers(db: Reader, cards: list[Card]) -> dict[str, Agent]:
    handles = tuple({card.agent for card in cards})
    return {agent.handle: agent for agent in db.find(Agent, handle=handles)} if handles else {}
