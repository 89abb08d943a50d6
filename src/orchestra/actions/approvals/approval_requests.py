"""Cards, from the side of the turn that waits for one."""

from orchestra.actions.channels.locked_channel import Room
from orchestra.actions.inbox import alert, waited_for
from orchestra.actions.turns.wake import News, tell
from orchestra.core.approvals.policy import Action, Policy, Ruling, denial, rule_on
from orchestra.core.erasure.copies import Passage
from orchestra.core.text.sizes import one_line
from orchestra.core.types import CardState, Lane, tool_lane_of
from orchestra.live import notifier
from orchestra.live.notifier import Ring
from orchestra.queries.approvals import falls_to_admins
from orchestra.store import search
from orchestra.store.tables.approvals import Card, Grant
from orchestra.store.tables.directory import Membership
from orchestra.store.tables.turns import Turn
from orchestra.text.cards import recalled


def seek_approval(room: Room, turn: Turn, call_id: str, action: Action) -> Card:
    """The card of this call, as it stands. The caller passes a decision on to the agent."""
    agent = room.agents[turn.agent]
    if card := _card_for(room, turn, call_id, kind="approval", tool=action.tool, text=action.text):
        # The list may have grown while the card waited.
        if card.state == "accepted" and not card.spent and (pattern := denial(action, agent.deny)):
            card = _apply(room, card, Ruling(False, "deny", pattern))
            search.index_card(room.db, card)
        return _handed_over(room, card)
    lane = tool_lane_of(turn.role)
    card = _open(room, turn, call_id, lane, kind="approval", effect=action.effect, tool=action.tool, text=action.text)
    grants = [grant.action for grant in room.db.find(Grant, channel_id=room.id, agent=agent.handle)]
    ruling = rule_on(action, Policy(agent.deny, agent.allow, grants, agent.approvals == "auto"))
    # Admins take over only the approvals that were pending when the last approver left.
    is_unattended = not ruling and falls_to_admins(room.db, room.id, "approval", agent)
    humans = [] if ruling or is_unattended else waited_for(room, turn.id, card)
    search.add_card_item(room.db, card, card.seq, is_response=False, by_rule=not humans)
    if ruling:
        return _handed_over(room, _apply(room, card, ruling))
    if not humans:
        return _handed_over(room, decline_for_want_of_humans(room, card))
    _notify(room, card, humans)
    return card


def seek_answer(room: Room, turn: Turn, call_id: str, question: str, options: list[str]) -> Card:
    if card := _card_for(room, turn, call_id, kind="question", text=question, options=options):
        return _handed_over(room, card)
    card = _open(room, turn, call_id, "front", kind="question", text=question, options=options)
    search.add_card_item(room.db, card, card.seq, is_response=False)
    if not (humans := waited_for(room, turn.id, card)):
        return _handed_over(room, decline_for_want_of_humans(room, card))
    _notify(room, card, humans)
    return card


def decline_for_want_of_humans(room: Room, card: Card) -> Card:
    """Ends a card that nobody may decide, with a note, so that its turn does not wait for it to expire."""
    if card.kind == "question":
        room.note(f"@{card.agent} has a question, but none of its users is in this channel.", turn_id=card.turn_id)
        return end_card(room, card, "declined")
    room.note(f"@{card.agent} needs an approval, but none of its approvers is in this channel.", turn_id=card.turn_id)
    return _apply(room, card, Ruling(False, "nobody"))


def unheard_answer(room: Room, turn: Turn, question: str) -> Passage | None:
    """A replay may put its question in other words, when the first has just been answered."""
    for card in room.db.find(Card, turn_id=turn.id, kind="question", state="accepted", spent=False):
        if card.attempt < turn.attempt and card.text != question:
            return recalled(_handed_over(room, card))
    return None


def end_card(room: Room, card: Card, state: CardState, **values: object) -> Card:
    card = room.db.update(card, state=state, ended_at=room.now, **values)
    _emit(room, card, "ended", state=state, by=card.decided_by)
    if card.basis == "human":
        search.add_card_item(room.db, card, room.seq, is_response=True)
    return card


def withdraw_cards(room: Room, turn: Turn, **which: object) -> None:
    """An answer that has not reached the agent rides on its next turn."""
    for card in room.db.find(Card, turn_id=turn.id, spent=False, **which):
        if card.state == "pending":
            end_card(room, card, "withdrawn")
        elif card.kind == "question" and card.state == "accepted" and not card.redacted_by:
            text = f"{card.answer}\n\n(This answers your earlier question: {one_line(card.text)})"
            room.db.update(card, spent=True)
            tell(room, turn.agent, "human", News(card.decided_by or "", text=text, card_id=card.id))


def unheard_decisions(room: Room, turn: Turn) -> list[Passage]:
    """For a replay's prompt. An approval stays unspent, since it is to serve the call when that is made again."""
    cards = [card for card in room.db.find(Card, turn_id=turn.id, spent=False) if card.state != "withdrawn"]
    for card in cards:
        if card.kind == "question":
            _handed_over(room, card)
    return [recalled(card) for card in cards]


def _card_for(room: Room, turn: Turn, call_id: str, **asked: object) -> Card | None:
    """A card outlasts a restart of its agent, so that a human who was about to decide still can."""
    cards = room.db.find(Card, turn_id=turn.id, attempt=turn.attempt, call_id=call_id)
    if own := next((card for card in cards if _is_for(card, asked)), None):
        return own
    earlier = [card for card in room.db.find(Card, turn_id=turn.id) if card.attempt < turn.attempt]
    orphans = [card for card in earlier if card.kind == "question" or not card.spent]
    if same := next((card for card in orphans if _is_for(card, asked) and card.state != "withdrawn"), None):
        return room.db.update(same, attempt=turn.attempt, call_id=call_id)
    return None


def _is_for(card: Card, asked: dict[str, object]) -> bool:
    return all(getattr(card, name) == value for name, value in asked.items())


def _open(room: Room, turn: Turn, call_id: str, lane: Lane, **values: object) -> Card:
    card = room.db.insert(
        Card,
        channel_id=room.id,
        seq=room.seq + 1,
        lane=lane,
        agent=turn.agent,
        turn_id=turn.id,
        attempt=turn.attempt,
        call_id=call_id,
        created_at=room.now,
        expires_at=room.now + room.act.card_life,
        **values,
    )
    _emit(room, card, "opened")
    return card


def _apply(room: Room, card: Card, ruling: Ruling) -> Card:
    state: CardState = "accepted" if ruling.accepted else "declined"
    return end_card(room, card, state, basis=ruling.basis, decided_by=None, answer=ruling.pattern)


def _handed_over(room: Room, card: Card) -> Card:
    return card if card.state == "pending" or card.spent else room.db.update(card, spent=True)


def _notify(room: Room, card: Card, humans: list[str]) -> None:
    """It now needs a human, so cards that an earlier attempt left would only be in the way."""
    for orphan in room.db.find(Card, turn_id=card.turn_id, state="pending"):
        if orphan.attempt < card.attempt:
            end_card(room, orphan, "withdrawn")
    for membership in room.db.find(Membership, channel_id=room.id, human=tuple(humans)):
        room.db.update(membership, mentioned_seq=card.seq)
    alert(room, card.kind, humans, card)
    room.act.rings.add(Ring(notifier.MESSAGES, room.id))


def _emit(room: Room, card: Card, what: str, **fields: object) -> None:
    """Everyone sees that an agent waits. What it waits for is on the card."""
    ids = {f"{card.kind}_id": card.id, "turn_id": card.turn_id, "agent": card.agent}
    room.emit(f"{card.kind}.{what}", lane="front", backstage=None, **ids, **fields)
