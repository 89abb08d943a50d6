"""Says how a thread stands, from its turns, cards, jobs and newest messages."""

import re
from collections.abc import Iterable, Set
from dataclasses import dataclass
from typing import Literal, NamedTuple, get_args

from orchestra.core.turns.states import State
from orchestra.core.types import AuthorKind, CardKind

Stage = Literal["needs_human", "working", "waiting", "done"]
STAGES: tuple[Stage, ...] = get_args(Stage)
# What agents have left for a human without a card: a turn that failed, or a reply that ends with a question.
Unanswered = Literal["failure", "question"]
Activity = Literal[
    "approval", "question", "budget", "held", "working", "stop", "host", "provider", "place", "queue", "job"
]

# In both tables the first entry that applies is the one that is shown.
_FROM_A_HUMAN: dict[Activity | Unanswered, str] = {
    "approval": "an approval",
    "question": "an answer",
    "budget": "a higher budget",
    "held": "someone to continue it",
    "failure": "a retry of a failed turn",
}
_FROM_ELSEWHERE: dict[Activity | Unanswered, str] = {
    "stop": "an agent to stop",
    "host": "a host",
    "provider": "its provider",
    "place": "a place on its host",
    "queue": "its turn",
    "job": "a job",
}
# A Latin, full-width or Arabic question mark, and then only emphasis, closing brackets, emoji or mentions.
_ENDS_WITH_A_QUESTION = re.compile(r"[?\uff1f\u061f](?:@[\w-]++|[^\w`\"'\u201d\u2019\u00bb?\uff1f\u061f]|_)*+\Z")
_OPTION = re.compile(r"\s*(?:[-*+]|\w[.)])\s")
_ENDING_CHARS = 2_000


class Standing(NamedTuple):
    stage: Stage
    # Continues "Waits for …". It is empty for a thread that is working or done.
    waits_for: str = ""


def activity_of(
    state: State, *, card: CardKind | None, awaits_host: bool, has_provider: bool, over_budget: bool
) -> Activity:
    """Returns what an unfinished turn is doing. `card` is the kind of its pending card, if it has one."""
    if card:
        return card
    if state is State.HELD:
        return "budget" if over_budget else "held"
    if state is State.QUEUED:
        return "host" if awaits_host else "queue"
    if state is State.INTERRUPTED:
        return "stop"
    if awaits_host:
        return "provider" if has_provider else "place"
    return "working"


def standing_of(activities: Set[Activity], unanswered: Unanswered | None) -> Standing:
    """Returns how a thread stands, given what its unfinished turns and running jobs are doing.

    An open dispatch always has one of those. A question in a reply counts only once no turn is left, since until then
    it may be meant for another agent.
    """
    found: set[Activity | Unanswered] = {*activities}
    if unanswered and (unanswered == "failure" or activities <= {"job"}):
        found.add(unanswered)
    if needed := next((words for each, words in _FROM_A_HUMAN.items() if each in found), None):
        return Standing("needs_human", needed)
    if "working" in found:
        return Standing("working")
    awaited = next((words for each, words in _FROM_ELSEWHERE.items() if each in found), None)
    return Standing("waiting", awaited) if awaited else Standing("done")


@dataclass(frozen=True)
class Remark:
    """A message in a thread's front lane, as far as it decides whether a human is needed."""

    author_kind: AuthorKind
    # The agent that wrote it or, for the note of a failure, the one that failed.
    agent: str | None = None
    text: str = ""
    # Whether it is the note of a failed turn that was not retried, and that no other agent was told of.
    is_open_failure: bool = False


def unanswered_in(newest_first: Iterable[Remark]) -> Unanswered | None:
    """Returns what agents have left for a human since one last wrote. An agent's later reply settles its failure."""
    replies: list[Remark] = []
    for remark in newest_first:
        if remark.author_kind == "human":
            break
        if remark.author_kind == "agent":
            replies.append(remark)
        elif remark.is_open_failure and all(reply.agent != remark.agent for reply in replies):
            return "failure"
    return "question" if replies and ends_with_a_question(replies[0].text) else None


def ends_with_a_question(text: str) -> bool:
    """Whether a reply's last line is a question, or a question is followed only by a list of options."""
    for line in reversed(text[-_ENDING_CHARS:].splitlines()):
        if _ENDS_WITH_A_QUESTION.search(line):
            return not line.lstrip().startswith(">")
        if line.strip() and not _OPTION.match(line):
            break
    return False
