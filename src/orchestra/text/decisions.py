"""Tells an agent what became of its card."""

from typing import Protocol

from orchestra.core.approvals import Basis
from orchestra.core.copies import Passage, answer_source
from orchestra.core.sizes import one_line
from orchestra.core.words import MASK, CardState
from orchestra.text import frames

_NO_DETOUR = "Do not try to reach the same end another way."
MASKED = (
    f"the command holds a secret, or {MASK} in place of one, so its record could not be exact. "
    "Use the variable that holds it"
)


class CardFacts(Protocol):
    """What this module reads of a stored card."""

    @property
    def kind(self) -> str: ...

    id: int
    text: str
    state: CardState
    basis: Basis | None
    decided_by: str | None
    answer: str


def decision_text(card: CardFacts) -> Passage:
    answer = Passage(card.answer).copy_of(answer_source(card.id))
    words = answer.framed(frames.message, **{"from": f"{card.decided_by} (human)"})
    if card.kind == "question":
        unanswered = Passage("Nobody answered. Go on without the answer, or say what you lack.")
        return words if card.state == "accepted" else unanswered
    if card.basis == "deny":
        forbidden = f"an admin has forbidden you commands like {card.answer!r}"
        return Passage(f"Refused, so it did not run: {forbidden}. {_NO_DETOUR}")
    if card.basis == "human":
        comment: list[Passage | str] = ["They say:\n", words] if card.answer else [_NO_DETOUR]
        return Passage.joined([f"Declined by {card.decided_by}, so it did not run. ", *comment], "")
    return Passage("It did not run, because nobody approved it. Say so in your reply.")


def recalled(card: CardFacts) -> Passage:
    """Reminds a replay of a card that an earlier attempt opened."""
    if card.state == "pending":
        news = Passage("It is still open. To wait for it, make the same call again, word for word.")
    elif card.kind == "approval" and card.state == "accepted":
        news = Passage("It was approved, and has not run. Make the same call again, word for word.")
    else:
        news = decision_text(card)
    asked = f"You had asked{' for an approval of' if card.kind == 'approval' else ''}: {one_line(card.text)}"
    return Passage.joined([asked, news], "\n")
