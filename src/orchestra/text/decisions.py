"""Tells an agent what became of its card."""

from orchestra.core.approvals import Basis
from orchestra.core.sizes import one_line
from orchestra.core.words import MASK, CardState
from orchestra.text import frames

_NO_DETOUR = "Do not try to reach the same end another way."
MASKED = (
    f"the command holds a secret, or {MASK} in place of one, so its record could not be exact. "
    "Use the variable that holds it"
)


def decision_text(kind: str, state: CardState, basis: Basis | None, by: str | None, answer: str) -> str:
    words = frames.message(answer, **{"from": f"{by} (human)"})
    if kind == "question":
        return words if state == "accepted" else "Nobody answered. Go on without the answer, or say what you lack."
    if basis == "deny":
        return f"Refused, so it did not run: an admin has forbidden you commands like {answer!r}. {_NO_DETOUR}"
    if basis == "human":
        return f"Declined by {by}, so it did not run. " + (f"They say:\n{words}" if answer else _NO_DETOUR)
    return "It did not run, because nobody approved it. Say so in your reply."


def recalled(kind: str, asked: str, state: CardState, basis: Basis | None, by: str | None, answer: str) -> str:
    """Of a card that an earlier attempt opened."""
    if state == "pending":
        news = "It is still open. To wait for it, make the same call again, word for word."
    elif kind == "approval" and state == "accepted":
        news = "It was approved, and has not run. Make the same call again, word for word."
    else:
        news = decision_text(kind, state, basis, by, answer)
    return f"You had asked{' for an approval of' if kind == 'approval' else ''}: {one_line(asked)}\n{news}"
