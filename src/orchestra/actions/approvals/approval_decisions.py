"""Cards, from the side of the humans."""

from orchestra.actions.approvals.approval_requests import end_card
from orchestra.actions.audit import audit
from orchestra.actions.channels.channel_lock import entered, locked
from orchestra.actions.channels.locked_channel import Room, listed
from orchestra.actions.context import Act
from orchestra.core.approvals.policy import Action, unallowed_parts
from orchestra.core.errors import Conflict, Forbidden, Invalid, NotFound
from orchestra.core.people.permissions import Caller
from orchestra.core.types import CardState
from orchestra.queries import approvals
from orchestra.queries.access import Visit, admit, digest
from orchestra.schemas.approvals import ApprovalView, QuestionView
from orchestra.store.tables.approvals import Card, Grant
from orchestra.store.tables.directory import Agent


def decide(
    act: Act, caller: Caller, card_id: int, *, accept: bool, remember: bool = False, comment: str = ""
) -> ApprovalView:
    with locked(act, _find(act, card_id, "approval").channel_id) as room:
        visit, card, agent = _pending(room, caller, card_id)
        if remember:
            _grant(room, caller, card, agent)
        state: CardState = "accepted" if accept else "declined"
        card = end_card(room, card, state, basis="human", decided_by=caller.handle, answer=comment)
        detail = {"approval": card.id, "turn": card.turn_id, "effect": card.effect, "remembered": remember}
        audit(act, caller.handle, f"approval.{state}", channel=room.channel.name, subject=card.agent, **detail)
        return approvals.approval_view(room.db, card, visit, agent)


def answer(act: Act, caller: Caller, card_id: int, text: str) -> QuestionView:
    with locked(act, _find(act, card_id, "question").channel_id) as room:
        visit, card, agent = _pending(room, caller, card_id)
        return approvals.question_view(room.db, accept_answer(room, caller, card, text), visit, agent)


def accept_answer(room: Room, caller: Caller, card: Card, text: str) -> Card:
    audit(room.act, caller.handle, "question.answered", channel=room.channel.name, subject=card.agent, question=card.id)
    return end_card(room, card, "accepted", basis="human", decided_by=caller.handle, answer=text)


def revoke_grant(act: Act, caller: Caller, channel: str, grant_id: int) -> None:
    """Anyone who sees a grant may take it back: that only makes the agent ask again."""
    with entered(act, caller, channel) as room:
        if grant_id not in [
            grant.id for grant in approvals.grants(act.db, admit(act.db, caller, room.channel, channel))
        ]:
            raise NotFound(f"there is no grant {grant_id} in this channel")
        room.db.delete(Grant, id=grant_id)
        room.emit("grant.revoked", grant_id=grant_id, by=caller.handle)
        audit(act, caller.handle, "grant.revoked", channel=room.channel.name, grant=grant_id)


def _find(act: Act, card_id: int, kind: str) -> Card:
    if card := act.db.first(Card, id=card_id, kind=kind):
        return card
    raise NotFound(f"there is no {kind} {card_id}")


def _pending(room: Room, caller: Caller, card_id: int) -> tuple[Visit, Card, Agent]:
    card = room.db.one(Card, id=card_id)
    try:
        visit = admit(room.db, caller, room.channel, "")
    except NotFound:
        raise NotFound(f"there is no {card.kind} {card_id}") from None
    agent = room.db.one(Agent, handle=card.agent)
    if not approvals.is_for(room.db, visit, card, agent):
        named = approvals.deciders_of(room.db, card, agent)
        raise Forbidden(f"this {card.kind} is for {listed(named) if named else 'others'}, not for you")
    if card.state != "pending" or card.expires_at <= room.now:
        how = "expired" if card.state == "pending" else card.state
        raise Conflict(f"this {card.kind} is no longer pending: it is {how}")
    return visit, card, agent


def _grant(room: Room, caller: Caller, card: Card, agent: Agent) -> None:
    if (parts := unallowed_parts(Action(card.effect, card.tool, card.text), agent.allow)) is None:
        raise Invalid("remember: this action needs a look each time")
    for part in parts:
        known = {"channel_id": room.id, "agent": agent.handle, "digest": digest(part)}
        if not room.db.first(Grant, **known):
            grant = room.db.insert(
                Grant, **known, lane=card.lane, action=part, granted_by=caller.handle, created_at=room.now
            )
            room.emit("grant.given", grant_id=grant.id, agent=agent.handle, by=caller.handle)
