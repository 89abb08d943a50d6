"""Lets humans decide approvals, answer questions and revoke grants."""

from orchestra.actions.approvals.approval_requests import end_card
from orchestra.actions.channels.channel_lock import lock_channel, lock_channel_as
from orchestra.actions.channels.locked_channel import LockedChannel, join_mentions
from orchestra.actions.context import ActionContext
from orchestra.core.approvals.policy import Action, unallowed_parts
from orchestra.core.errors import Conflict, Forbidden, Invalid, NotFound
from orchestra.core.people.permissions import Caller
from orchestra.core.types import CardKind, CardState
from orchestra.queries import approvals
from orchestra.queries.access import ChannelAccess, channel_access, digest
from orchestra.queries.channels.ancestors import home_id, is_thread
from orchestra.schemas import events
from orchestra.schemas.approvals import ApprovalView, QuestionView
from orchestra.store.tables import Agent, Card, Channel, Grant


def decide(
    ctx: ActionContext, caller: Caller, card_id: int, *, accept: bool, remember: bool = False, comment: str = ""
) -> ApprovalView:
    """Accepts or declines an approval. With `remember`, it also grants the action for the future."""
    channel = ctx.db.one(Channel, id=_find(ctx, card_id, "approval").channel_id)
    if remember:
        _lock_parent_first(ctx, channel)
    with lock_channel(ctx, channel.id) as locked:
        access, card, agent = _pending(locked, caller, card_id)
        if remember:
            _grant(locked, caller, card, agent)
        state: CardState = "accepted" if accept else "declined"
        card = end_card(locked, card, state, basis="human", decided_by=caller.handle, answer=comment)
        detail = {"approval": card.id, "turn": card.turn_id, "effect": card.effect, "remembered": remember}
        locked.audit(caller.handle, f"approval.{state}", subject=card.agent, **detail)
        return approvals.approval_view(locked.db, card, access, agent)


def answer(ctx: ActionContext, caller: Caller, card_id: int, text: str) -> QuestionView:
    with lock_channel(ctx, _find(ctx, card_id, "question").channel_id) as locked:
        access, card, agent = _pending(locked, caller, card_id)
        return approvals.question_view(locked.db, accept_answer(locked, caller, card, text), access, agent)


def accept_answer(locked: LockedChannel, caller: Caller, card: Card, text: str) -> Card:
    locked.audit(caller.handle, "question.answered", subject=card.agent, question=card.id)
    return end_card(locked, card, "accepted", basis="human", decided_by=caller.handle, answer=text)


def revoke_grant(ctx: ActionContext, caller: Caller, channel: str, grant_id: int) -> None:
    """Deletes a grant. Anyone who can see it may do so, since that only makes the agent ask again."""
    _lock_parent_first(ctx, channel_access(ctx.db, caller, channel).channel)
    with lock_channel_as(ctx, caller, channel) as locked:
        if not any(grant.id == grant_id for grant in approvals.grants(ctx.db, locked.access_of(caller))):
            raise NotFound(f"there is no grant {grant_id} in this channel")
        locked.db.delete(Grant, id=grant_id)
        _announce(locked, events.GrantRevoked(grant_id=grant_id, by=caller.handle))
        locked.audit(caller.handle, "grant.revoked", grant=grant_id)


def _lock_parent_first(ctx: ActionContext, channel: Channel) -> None:
    """Lets an action in a thread change the grants, which are its parent's."""
    if is_thread(channel):
        ctx.lock_directory()
        ctx.lock_channel_row(home_id(channel))


def _announce(locked: LockedChannel, change: events.GrantGiven | events.GrantRevoked) -> None:
    locked.emit(change)
    if is_thread(locked.channel):
        with lock_channel(locked.ctx, home_id(locked.channel)) as parent:
            parent.emit(change)


def _find(ctx: ActionContext, card_id: int, kind: CardKind) -> Card:
    if card := ctx.db.first(Card, id=card_id, kind=kind):
        return card
    raise NotFound(f"there is no {kind} {card_id}")


def _pending(locked: LockedChannel, caller: Caller, card_id: int) -> tuple[ChannelAccess, Card, Agent]:
    """Returns the caller's access, a card and its agent. Raises unless the card is pending and theirs to decide."""
    card = locked.db.one(Card, id=card_id)
    try:
        access = locked.access_of(caller)
    except NotFound:
        raise NotFound(f"there is no {card.kind} {card_id}") from None
    agent = locked.db.one(Agent, handle=card.agent)
    if not approvals.may_decide_card(locked.db, access, card, agent):
        named = approvals.deciders_of(locked.db, card, agent)
        raise Forbidden(f"this {card.kind} is for {join_mentions(named) if named else 'others'}, not for you")
    if card.state != "pending" or card.expires_at <= locked.now:
        how = "expired" if card.state == "pending" else card.state
        raise Conflict(f"this {card.kind} is no longer pending: it is {how}")
    return access, card, agent


def _grant(locked: LockedChannel, caller: Caller, card: Card, agent: Agent) -> None:
    if (parts := unallowed_parts(Action(card.effect, card.tool, card.text), agent.allow)) is None:
        raise Invalid("remember: this action needs a look each time")
    for part in parts:
        known = {"channel_id": home_id(locked.channel), "agent": agent.handle, "digest": digest(part)}
        if not locked.db.first(Grant, **known):
            grant = locked.db.insert(
                Grant, **known, lane=card.lane, action=part, granted_by=caller.handle, created_at=locked.now
            )
            _announce(locked, events.GrantGiven(grant_id=grant.id, agent=agent.handle, by=caller.handle))
