"""Tells an agent what became of its card."""

from orchestra.core.approvals import Basis
from orchestra.core.words import CardState
from orchestra.text import frames

_NO_DETOUR = "Do not try to reach the same end another way."


def decision_text(kind: str, state: CardState, basis: Basis | None, by: str | None, answer: str) -> str:
    words = frames.message(answer, **{"from": f"{by} (human)"})
    if kind == "question":
        return words if state == "accepted" else "Nobody answered. Go on without the answer, or say what you lack."
    if basis == "deny":
        return f"Refused, so it did not run: an admin has forbidden you commands like {answer!r}. {_NO_DETOUR}"
    if basis == "human":
        return f"Declined by {by}, so it did not run. " + (f"They say:\n{words}" if answer else _NO_DETOUR)
    return "It did not run, because nobody approved it. Say so in your reply."
