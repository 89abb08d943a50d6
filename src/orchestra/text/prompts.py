"""Writes what an agent is told at the start of a turn."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from itertools import accumulate

from orchestra.core.erasure.copies import Passage
from orchestra.core.projects.forges import FORGE_NAMES
from orchestra.core.text.sizes import estimate_tokens, one_line
from orchestra.core.text.tagged_parts import SAID_AFTER, SAID_BEFORE, SAID_BEFORE_THREAD
from orchestra.core.types import AuthorKind, InputKind
from orchestra.text import envelopes
from orchestra.text.open_requests import listed
from orchestra.text.times import stamp

FRAME_TOKENS = 30
_LEAST_TOKENS = 100
_PURPOSE: dict[InputKind, str] = {
    "kickoff": "your first prompt in this channel",
    "ask": "a request",
    "dispatch": "an instruction",
    "task": "the task that this channel was opened for",
    "answer": "an answer to you",
}
MAY_BE_A_REPEAT = "This came before the restart. If you have it already, it is the same and not a new one."
NEW_THREADS = "Since your last turn, threads have taken up other messages. people_list shows how they stand."


@dataclass(frozen=True)
class BacklogMessage:
    """A message in the channel that was not addressed to the agent."""

    author: str
    author_kind: AuthorKind
    body: Passage
    at: datetime


@dataclass(frozen=True)
class PromptInput:
    """An input, with the text and details that a prompt needs to present it."""

    kind: InputKind
    sender: str
    body: Passage
    at: datetime
    about: str = ""
    stopped: bool = False
    # Whether this is a monitor's lines or a webhook's post, of which thousands can pile up.
    is_chatter: bool = False
    # The humans that a report or an answer is for, if the turn is for several.
    humans: tuple[str, ...] = ()
    # Whether this is what to do with a webhook's or a forge's posts, and not one of them.
    is_instruction: bool = False


@dataclass(frozen=True)
class Backlog:
    """The messages since the agent's last turn, split into those before and after the newest one that wakes it."""

    before: Sequence[BacklogMessage] = ()
    after: Sequence[BacklogMessage] = ()
    is_cut: bool = False


@dataclass(frozen=True)
class ThreadOpening:
    """What an agent knows on entering a thread."""

    owner: str
    kickoff: str
    # The channel's messages before the root, oldest first.
    talk: Sequence[BacklogMessage]
    # None if the root message is one of the turn's inputs.
    root: BacklogMessage | None


def fit(inputs: Sequence[PromptInput], tokens: int) -> tuple[list[PromptInput], int]:
    """Shortens or drops inputs to fit a number of tokens, and returns those kept and the number dropped.

    Inputs marked `is_chatter` get at most half of the tokens, so that they cannot crowd out the others.
    """
    chatter = {place: heard for place, heard in enumerate(inputs) if heard.is_chatter}
    others = {place: heard for place, heard in enumerate(inputs) if not heard.is_chatter}
    for_chatter = min(sum(cost(heard.body) for heard in chatter.values()), tokens // 2)
    kept = _within(chatter, for_chatter) | _within(others, tokens - for_chatter)
    return [kept[place] for place in sorted(kept)], len(inputs) - len(kept)


def _within(inputs: dict[int, PromptInput], tokens: int) -> dict[int, PromptInput]:
    """Fits inputs into `tokens` by shortening the longest first and, if need be, dropping some from the middle."""
    inwards = [place for ends in zip(inputs, reversed(inputs), strict=True) for place in ends][: len(inputs)]
    least = accumulate(min(cost(inputs[place].body), _LEAST_TOKENS) for place in inwards)
    kept = {place: inputs[place] for place in inwards[: max(2, sum(total <= tokens for total in least))]}
    sizes = sorted(cost(heard.body) for heard in kept.values())
    for rank, size in enumerate(sizes):
        if size > (share := tokens // (len(sizes) - rank)):
            share = max(share, _LEAST_TOKENS) - FRAME_TOKENS
            return {place: replace(heard, body=heard.body.shortened(share)) for place, heard in kept.items()}
        tokens -= size
    return kept


def cost(body: Passage) -> int:
    return estimate_tokens(body.text) + FRAME_TOKENS


def open_thread(opening: ThreadOpening, *, is_crew: bool) -> list[Passage | str]:
    """Writes the paragraphs that start an agent's first prompt in a thread.

    An agent in the front lane has answered its kickoff in the channel, and must not do so again in every thread.
    """
    parts: list[Passage | str] = []
    if opening.kickoff:
        note = _PURPOSE["kickoff"] + ("" if is_crew else ": keep to its rules, but do not answer it again")
        parts.append(envelopes.message(opening.kickoff, **{"from": f"{opening.owner} (human)"}, note=note))
    if opening.talk:
        parts += [SAID_BEFORE_THREAD, *map(frame_message, opening.talk)]
    if opening.root:
        parts += ["This thread hangs from this message:", frame_message(opening.root)]
    return parts


def first_attempt(
    inputs: Sequence[PromptInput],
    dropped: int,
    backlog: Backlog,
    context: Sequence[str],
    opening: Sequence[Passage | str] = (),
) -> Passage:
    """Writes a turn's first prompt between the paragraphs of `opening` and `context`. Empty ones are left out."""
    parts = [*opening]
    if backlog.is_cut:
        parts.append("Older messages are left out; read_transcript has them.")
    if backlog.before:
        parts += [SAID_BEFORE, *map(frame_message, backlog.before)]
    framed = _framed(inputs, dropped)
    parts += ["For you:", *framed] if parts else framed
    if backlog.after:
        parts += [SAID_AFTER, *map(frame_message, backlog.after)]
    return Passage.joined([*parts, *filter(None, context)])


def midturn_prompt(inputs: Sequence[PromptInput], dropped: int, context: Sequence[str]) -> Passage:
    return Passage.joined(["This came while you were working:", *_framed(inputs, dropped), *filter(None, context)])


Calls = Sequence[tuple[str, str]]


def replay(finished: Calls, unknown: Calls, never_ran: Calls, cards: Sequence[Passage | str] = ()) -> Passage:
    """Writes the prompt for a replayed turn, which says what became of the interrupted attempt's tool calls.

    It follows the turn's first prompt in the agent's history. Each call is a tool's name and its arguments.
    """
    parts = ["You were restarted before you finished this turn, and none of your reply was posted."]
    for calls, heading in (
        (finished, "These tool calls finished, so do not repeat them:"),
        (unknown, "These tool calls were cut short and their outcome is unknown, so check before you repeat one:"),
        (never_ran, "These tool calls did not run:"),
    ):
        if calls:
            parts.append("\n".join([heading, *(f"- {one_line(f'{name} {arguments}')}" for name, arguments in calls)]))
    return Passage.joined([*parts, *cards, "Go on with the request above, and give your whole reply."])


def frame_message(message: BacklogMessage, **header: str) -> Passage:
    body, at = message.body, stamp(message.at)
    if message.author_kind == "system":
        author = "Orchestra" if message.author == "system" else f"the program or schedule {message.author}"
        return body.framed(envelopes.envelope, author=author, about="", at=at)
    return body.framed(envelopes.message, **{"from": f"{message.author} ({message.author_kind})"}, **header, at=at)


def _framed(inputs: Sequence[PromptInput], dropped: int) -> list[Passage]:
    framed = [_heard(heard) for heard in inputs]
    if dropped:
        places = ("job(read) has the output" if h.kind == "job" else "read_transcript has the messages" for h in inputs)
        where = ", and ".join(dict.fromkeys(places))
        framed.insert((len(framed) + 1) // 2, Passage(f"[{dropped} more left out here; {where}]"))
    return framed


def _heard(heard: PromptInput) -> Passage:
    body, stopped = heard.body, "stopped: do not act on it" if heard.stopped else ""
    header = {"for": listed(heard.humans) if heard.humans else "", "at": stamp(heard.at)}
    if heard.kind == "job":
        return body.framed(envelopes.job_envelope, about=heard.about, **header)
    # A webhook's name has no capital letter, so it cannot be a forge's.
    if heard.is_instruction and heard.sender in FORGE_NAMES.values():
        return body.framed(envelopes.message, **{"from": "orchestra"}, note=f"about what {heard.sender} reports below")
    if heard.is_instruction:
        note = f"a standing prompt from the channel's owner, for each post of {heard.sender} below"
        return body.framed(envelopes.message, **{"from": f"{heard.sender} (webhook's settings)"}, note=note)
    if heard.kind == "webhook":
        author = f"the outside program {heard.sender}"
        return body.framed(envelopes.envelope, author=author, about=stopped or heard.about, **header)
    if heard.kind == "schedule":
        note = stopped or heard.about or "a standing prompt from the channel's owner"
        return body.framed(envelopes.message, **{"from": f"{heard.sender} (schedule)"}, note=note, **header)
    if heard.kind == "report":
        return body.framed(envelopes.envelope, author=f"the crew agent {heard.sender}", about=heard.about, **header)
    if heard.kind == "notice":
        return body.framed(envelopes.envelope, author="Orchestra", about=heard.about, **header)
    sender = f"{heard.sender} ({'human' if heard.kind in ('human', 'kickoff') else 'agent'})"
    return body.framed(envelopes.message, **{"from": sender}, note=stopped or _PURPOSE.get(heard.kind, ""), **header)
