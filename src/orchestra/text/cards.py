"""Writes the text of approvals and questions, and of their outcomes, for people and for agents."""

from datetime import datetime
from typing import Protocol

from orchestra.core.approvals.policy import Basis, Effect
from orchestra.core.erasure.copies import Passage, answer_source
from orchestra.core.text.sizes import one_line
from orchestra.core.types import MASK, CardState
from orchestra.schemas.views import MessageView
from orchestra.text import envelopes
from orchestra.text.times import stamp

_RULES = {
    "allow": "by the allow list",
    "auto": "automatically",
    "grant": "as allowed in this channel",
    "deny": "by the deny list",
    "nobody": "for lack of an approver",
}

_NO_DETOUR = "Do not try to reach the same end another way."
MASKED_COMMAND_ERROR = (
    f"the command holds a secret, or {MASK} in place of one, so its record could not be exact. "
    "Use the variable that holds it"
)
MASKED_ARGUMENTS_ERROR = (
    f"the arguments hold a secret, or {MASK} in place of one, so their record could not be exact. Leave it out"
)


def caption(item: MessageView) -> str:
    """Returns a card item's kind and its card's outcome, as in "approval, declined". Empty for a plain message."""
    if (card := item.card) is None:
        return ""
    if item.kind == "answer":
        return "answer"
    return f"{item.kind}, {card.state} {_RULES.get(card.basis or '', '')}".rstrip()


def details(item: MessageView) -> list[tuple[str, str]]:
    """Returns what a card shows besides its text, as (label, text) pairs."""
    if item.card and item.kind == "question":
        return [("Option", option) for option in item.card.options]
    return [("Tool", item.card.tool)] if item.card and item.kind == "approval" and item.card.tool else []


def for_agents(item: MessageView) -> str:
    """Formats a card item for an agent's transcript.

    A request's state is left out, because it can change and a transcript file is only ever appended to.
    """
    seq, state = (item.card.seq, item.card.state) if item.card else (item.seq, "")
    heading = {
        "question": "Question to the humans",
        "approval": "Request for approval",
        "answer": f"Answer to the question at seq {seq}",
        "decision": f"The request for approval at seq {seq} was {state}",
    }[item.kind]
    return "\n".join(filter(None, [f"[{heading}]", item.text, *(f"{name}: {text}" for name, text in details(item))]))


class CardFacts(Protocol):
    """The fields of a stored card that this module reads."""

    @property
    def kind(self) -> str: ...

    id: int
    effect: Effect
    text: str
    state: CardState
    basis: Basis | None
    decided_by: str | None
    answer: str
    ended_at: datetime | None


def decision_text(card: CardFacts) -> Passage:
    answer = Passage(card.answer).copy_of(answer_source(card.id))
    at = stamp(card.ended_at) if card.ended_at else ""
    words = answer.framed(envelopes.message, **{"from": f"{card.decided_by} (human)"}, at=at)
    if card.kind == "question":
        unanswered = Passage("Nobody answered. Go on without the answer, or say what you lack.")
        return words if card.state == "accepted" else unanswered
    if card.basis == "deny":
        forbidden = f"an admin has forbidden you {'tools' if card.effect == 'mcp' else 'commands'} like {card.answer!r}"
        return Passage(f"Refused, so it did not run: {forbidden}. {_NO_DETOUR}")
    if card.basis == "human":
        comment: list[Passage | str] = ["They say:\n", words] if card.answer else [_NO_DETOUR]
        return Passage.joined([f"Declined by {card.decided_by}, so it did not run. ", *comment], "")
    return Passage("It did not run, because nobody approved it. Say so in your reply.")


def late_answer(card: CardFacts) -> str:
    """Writes the input for an answer that came too late for the turn that asked."""
    return f"{card.answer}\n\n(This answers your earlier question: {one_line(card.text)})"


def replay_reminder(card: CardFacts) -> Passage:
    """Writes the text that tells a replayed turn about a card that an earlier attempt opened."""
    if card.state == "pending":
        news = Passage("It is still open. To wait for it, make the same call again, word for word.")
    elif card.kind == "approval" and card.state == "accepted":
        news = Passage("It was approved, and has not run. Make the same call again, word for word.")
    else:
        news = decision_text(card)
    asked = f"You had asked{' for an approval of' if card.kind == 'approval' else ''}: {one_line(card.text)}"
    return Passage.joined([asked, news], "\n")
