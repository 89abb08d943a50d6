"""Opens and ends the cards that a turn waits for, and hands their outcomes to its agent."""

from dataclasses import replace
from typing import Any

from orchestra.actions.channels.locked_channel import LockedChannel
from orchestra.actions.inbox import alert, humans_to_alert
from orchestra.actions.turns.wake import InputContent, queue_for_next_turn
from orchestra.core.approvals.policy import Action, Policy, Ruling, denial, rule_on
from orchestra.core.erasure.copies import Passage
from orchestra.core.projects.checks import is_proven
from orchestra.core.types import CardState, Lane, tool_lane_of
from orchestra.live import notifier
from orchestra.live.notifier import Notification
from orchestra.protocol.tool_calls import Publication
from orchestra.queries.approvals import falls_to_admins
from orchestra.queries.channels.ancestors import home_id
from orchestra.schemas import events
from orchestra.store import search
from orchestra.store.tables import Card, Grant, Membership, Project, Turn
from orchestra.text.cards import late_answer, replay_reminder


def seek_approval(
    locked: LockedChannel, turn: Turn, call_id: str, action: Action, publication: Publication | None = None
) -> Card:
    """Returns the approval card of a tool call, opening it and applying the rules if there is none yet.

    A decided card is marked as spent, so the caller must pass the decision on to the agent.
    """
    agent = locked.agents[turn.agent]
    if card := _card_for(locked, turn, call_id, kind="approval", tool=action.tool, text=action.text):
        # The agent's deny list may have grown while the card waited.
        if card.state == "accepted" and not card.spent and (pattern := denial(action, agent.deny)):
            card = _apply(locked, card, Ruling(False, "deny", pattern))
            search.index_card(locked.db, card)
        return _handed_over(locked, card)
    lane = tool_lane_of(turn.role)
    card = _open(locked, turn, call_id, lane, kind="approval", effect=action.effect, tool=action.tool, text=action.text)
    if publication:
        card = locked.db.update(card, publication=publication.model_dump())
        project = locked.db.first(Project, name=publication.project)
        action = replace(action, needs_human=not is_proven(project.checks if project else (), publication.checks))
    grants = [grant.action for grant in locked.db.find(Grant, channel_id=home_id(locked.channel), agent=agent.handle)]
    ruling = rule_on(action, Policy(agent.deny, agent.allow, grants, agent.approvals == "auto"))
    # Admins take over only the approvals that were pending when the last approver left.
    is_unattended = not ruling and falls_to_admins(locked.db, locked.id, "approval", agent)
    humans = [] if ruling or is_unattended else humans_to_alert(locked, turn.id, card)
    search.add_card_item(locked.db, card, card.seq, is_response=False, by_rule=not humans)
    return _handed_over(locked, _apply(locked, card, ruling)) if ruling else _put_to(locked, card, humans)


def seek_answer(locked: LockedChannel, turn: Turn, call_id: str, question: str, options: list[str]) -> Card:
    """Returns the question card of a tool call, opening it if there is none yet."""
    if card := _card_for(locked, turn, call_id, kind="question", text=question, options=options):
        return _handed_over(locked, card)
    card = _open(locked, turn, call_id, "front", kind="question", text=question, options=options)
    search.add_card_item(locked.db, card, card.seq, is_response=False)
    return _put_to(locked, card, humans_to_alert(locked, turn.id, card))


def decline_unattended_card(locked: LockedChannel, card: Card) -> Card:
    """Ends a card that nobody may decide, with a note, so that its turn does not wait for it to expire."""
    if card.kind == "question":
        locked.note(f"@{card.agent} has a question, but none of its users is in this channel.", turn_id=card.turn_id)
        return end_card(locked, card, "declined")
    locked.note(f"@{card.agent} needs an approval, but none of its approvers is in this channel.", turn_id=card.turn_id)
    return _apply(locked, card, Ruling(False, "nobody"))


def unheard_answer(locked: LockedChannel, turn: Turn, question: str) -> Passage | None:
    """Returns the answer to a differently worded question of an earlier attempt, if the agent has not had it yet.

    A replay may ask its question again in other words, just after the first was answered.
    """
    for card in locked.db.find(Card, turn_id=turn.id, kind="question", state="accepted", spent=False):
        if card.attempt < turn.attempt and card.text != question:
            return replay_reminder(_handed_over(locked, card))
    return None


def end_card(locked: LockedChannel, card: Card, state: CardState, **values: object) -> Card:
    card = locked.db.update(card, state=state, ended_at=locked.now, **values)
    ended: dict[str, Any] = {"turn_id": card.turn_id, "agent": card.agent, "state": state, "by": card.decided_by}
    if card.kind == "approval":
        locked.emit(events.ApprovalEnded(approval_id=card.id, **ended))
    else:
        locked.emit(events.QuestionEnded(question_id=card.id, **ended))
    if card.basis == "human":
        search.add_card_item(locked.db, card, locked.seq, is_response=True)
    return card


def withdraw_cards(locked: LockedChannel, turn: Turn, **which: object) -> None:
    """Withdraws a turn's pending cards. An answer that has not reached the agent is saved for its next turn."""
    for card in locked.db.find(Card, turn_id=turn.id, spent=False, **which):
        if card.state == "pending":
            end_card(locked, card, "withdrawn")
        elif card.kind == "question" and card.state == "accepted" and not card.redacted_by:
            locked.db.update(card, spent=True)
            answer = InputContent(card.decided_by or "", text=late_answer(card), card_id=card.id)
            queue_for_next_turn(locked, turn.agent, "human", answer)


def unheard_decisions(locked: LockedChannel, turn: Turn) -> list[Passage]:
    """Describes a turn's cards that are pending or whose outcome the agent has not had, for the prompt of a replay.

    An approval stays unspent, so that it can serve the call when the replay makes that again.
    """
    cards = [card for card in locked.db.find(Card, turn_id=turn.id, spent=False) if card.state != "withdrawn"]
    for card in cards:
        if card.kind == "question":
            _handed_over(locked, card)
    return [replay_reminder(card) for card in cards]


def _card_for(locked: LockedChannel, turn: Turn, call_id: str, **asked: object) -> Card | None:
    """Returns the existing card of a call, or adopts one for the same request from an earlier attempt.

    A card thus outlasts a restart of its agent, so that a human who was about to decide still can.
    """
    cards = locked.db.find(Card, turn_id=turn.id, attempt=turn.attempt, call_id=call_id)
    if own := next((card for card in cards if _is_for(card, asked)), None):
        return own
    earlier = [card for card in locked.db.find(Card, turn_id=turn.id) if card.attempt < turn.attempt]
    orphans = [card for card in earlier if card.kind == "question" or not card.spent]
    if same := next((card for card in orphans if _is_for(card, asked) and card.state != "withdrawn"), None):
        return locked.db.update(same, attempt=turn.attempt, call_id=call_id)
    return None


def _is_for(card: Card, asked: dict[str, object]) -> bool:
    return all(getattr(card, name) == value for name, value in asked.items())


def _open(locked: LockedChannel, turn: Turn, call_id: str, lane: Lane, **values: object) -> Card:
    card = locked.db.insert(
        Card,
        channel_id=locked.id,
        seq=locked.seq + 1,
        lane=lane,
        agent=turn.agent,
        turn_id=turn.id,
        attempt=turn.attempt,
        call_id=call_id,
        created_at=locked.now,
        expires_at=locked.now + locked.ctx.card_life,
        **values,
    )
    # These events go to the front lane, so everyone sees that an agent waits. Only the card says what it waits for.
    if card.kind == "approval":
        locked.emit(events.ApprovalOpened(approval_id=card.id, turn_id=turn.id, agent=turn.agent))
    else:
        locked.emit(events.QuestionOpened(question_id=card.id, turn_id=turn.id, agent=turn.agent))
    return card


def _apply(locked: LockedChannel, card: Card, ruling: Ruling) -> Card:
    state: CardState = "accepted" if ruling.accepted else "declined"
    return end_card(locked, card, state, basis=ruling.basis, decided_by=None, answer=ruling.pattern)


def _handed_over(locked: LockedChannel, card: Card) -> Card:
    """Marks a card that has ended as spent, which means that its agent has been given the outcome."""
    return card if card.state == "pending" or card.spent else locked.db.update(card, spent=True)


def _put_to(locked: LockedChannel, card: Card, humans: list[str]) -> Card:
    """Alerts humans to a card, or declines it if there are none.

    The pending cards of earlier attempts would be in the humans' way, so they are withdrawn.
    """
    if not humans:
        return _handed_over(locked, decline_unattended_card(locked, card))
    for orphan in locked.db.find(Card, turn_id=card.turn_id, state="pending"):
        if orphan.attempt < card.attempt:
            end_card(locked, orphan, "withdrawn")
    locked.follow(humans)
    for membership in locked.db.find(Membership, channel_id=locked.id, human=tuple(humans)):
        locked.db.update(membership, mentioned_seq=card.seq)
    alert(locked, card.kind, humans, card)
    locked.ctx.notifications.add(Notification(notifier.MESSAGES, locked.id))
    return card
