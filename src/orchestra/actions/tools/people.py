"""Implements `people_list`, which tells an agent who is in its channel and how far the agents and threads have come."""

import json
from collections.abc import Iterator
from contextlib import suppress

from orchestra.actions.channels.locked_channel import LockedChannel
from orchestra.actions.jobs.lifecycle import title_of
from orchestra.actions.tools.open_threads import open_threads
from orchestra.actions.turns.build_prompt import turn_window
from orchestra.core.erasure.copies import Passage
from orchestra.core.erasure.removal import MESSAGE_ARGUMENTS
from orchestra.core.secrets.secret_masking import well_formed
from orchestra.core.text.sizes import estimate_tokens, one_line
from orchestra.core.turns.states import State
from orchestra.queries.projects import projects_of
from orchestra.queries.turns.abilities import abilities_of
from orchestra.queries.turns.progress import Progress, Work, progress_of, work_by_agent
from orchestra.schemas.tool_arguments import NoArguments
from orchestra.store.tables import Message, ToolUse, Turn
from orchestra.text import envelopes
from orchestra.text.open_requests import listed
from orchestra.text.times import present, stamp

_PROGRESS_TOKENS = 6_000
_WORK_PER_AGENT = 5
_PLAN_STEPS = 6
_QUOTE_CHARS = 300
_LINE_CHARS = 120


def people_list(locked: LockedChannel, turn: Turn, _: NoArguments) -> Passage:
    work = work_by_agent(locked.db, locked.id, turn.role)
    abilities = abilities_of(locked.db, locked.agents.values(), projects_of(locked.db, locked.channel))
    rows = [
        (human.handle, "human", human.handle == locked.channel.owner and "the owner", human.name)
        for human in locked.members.values()
    ] + [
        (
            handle,
            f"agent [{', '.join(abilities[handle])}]",
            "you" if handle == turn.agent else "busy" if handle in work else "idle",
            one_line(agent.description or agent.label),
        )
        for handle, agent in locked.agents.items()
    ]
    people = "\n".join(f"{handle}: {', '.join(str(fact) for fact in facts if fact)}" for handle, *facts in rows)
    tokens = min(turn_window(locked, turn) // 4, _PROGRESS_TOKENS)
    details = open_threads(locked, tokens // 3)
    tokens -= sum(estimate_tokens(each.text) for each in details)
    if busy := [handle for handle in locked.agents if handle in work and handle != turn.agent]:
        progress = Passage.joined(_agents_progress(locked, each, work[each], tokens // len(busy)) for each in busy)
        framed = progress.framed(envelopes.envelope, author="Orchestra, quoting the agents", about="their progress")
        details.insert(0, framed)
    return Passage.joined([people, *details, present(locked.now)] if details else [people])


def _agents_progress(locked: LockedChannel, handle: str, work: list[Work], tokens: int) -> Passage:
    """Describes an agent's work in about that many tokens. Details go first, and a headline is always kept."""
    shown = [progress_of(locked.db, locked.channel, locked.agents[handle], each) for each in work[:_WORK_PER_AGENT]]
    headlines = [_headline(each) for each in shown]
    tokens -= sum(map(estimate_tokens, headlines))
    while tokens < 0 and len(shown) > 1:
        shown.pop()
        tokens += estimate_tokens(headlines.pop())
    lines: list[Passage | str] = []
    for headline, progress in zip(headlines, shown, strict=True):
        lines.append(headline)
        is_running = progress.work.turn.state is State.ACTIVE
        for detail in _details(progress, locked.roster_entry(handle).status if is_running else ""):
            if (size := estimate_tokens((line := Passage.joined(["- ", detail], "")).text)) <= tokens:
                tokens -= size
                lines.append(line)
    more = [f"{handle} has {len(work) - len(shown)} more pieces of work."] if len(work) > len(shown) else []
    return Passage.joined([*lines, *more], "\n")


def _headline(progress: Progress) -> str:
    turn, dispatch = progress.work.turn, progress.work.dispatch
    name = f"{turn.agent}, dispatch {dispatch.id}" if dispatch else turn.agent
    ended = f" ({dispatch.state})" if dispatch and dispatch.state != "open" else ""
    asked = stamp((dispatch or turn).created_at)
    return f"{name}{ended}, for {listed(turn.humans)}, asked {asked}: {_state(progress)}"


def _state(progress: Progress) -> str:
    turn = progress.work.turn
    if card := progress.card:
        who = listed(progress.deciders, "or") if progress.deciders else "any member"
        what = "an approval" if card.kind == "approval" else "an answer"
        return f"waiting since {stamp(card.created_at)} for {what} from {who}"
    if turn.ended_at:
        return "waiting for its jobs"
    if turn.state is State.INTERRUPTED:
        return "being stopped"
    if turn.state is State.HELD:
        return "held, because a budget is spent" if turn.over_budget else "held until a human continues it"
    if turn.awaits_host and turn.state is State.ACTIVE:
        return f"waiting for room {'at its provider' if turn.provider else 'on its host'}"
    if turn.awaits_host:
        return "waiting for its host"
    return f"working since {stamp(turn.started_at)}" if turn.started_at and turn.state is State.ACTIVE else "queued"


def _details(progress: Progress, status: str) -> Iterator[Passage | str]:
    """Yields what is known of some work, the most telling first. Each is one line, so none can pose as a headline."""
    turn = progress.work.turn
    yield from _quoted("Asked", progress.request)
    if card := progress.card:
        yield f"{'To approve' if card.kind == 'approval' else 'Its question'}: {one_line(card.text)}"
    if status:
        yield f"Its status: {status}"
    if turn.narration and not turn.ended_at:
        yield f"Last said: {one_line(turn.narration[-1], _QUOTE_CHARS)}"
    yield from _quoted("Interim reply", progress.interim_reply)
    if turn.plan:
        left = [step for step in turn.plan if step["state"] != "completed"]
        yield f"Its plan has {len(turn.plan) - len(left)} of {len(turn.plan)} steps done"
        for step in left[:_PLAN_STEPS]:
            yield f"Step {step['state'].replace('_', ' ')}: {one_line(step['text'], _LINE_CHARS)}"
    yield from (f"Running since {stamp(job.created_at)}, {title_of(job)}" for job in progress.work.jobs)
    yield from (_call(use, turn) for use in progress.calls)


def _quoted(label: str, message: Message | None) -> Iterator[Passage]:
    if message and message.text:
        words = Passage(one_line(message.text, _QUOTE_CHARS)).copy_of_message(message.id, message.edits)
        yield Passage.joined([f"{label}: ", words], "")


def _call(use: ToolUse, turn: Turn) -> str:
    if use.result is None:
        fate = "cut short" if use.attempt < turn.attempt else "running" if use.started_at else "not yet run"
    else:
        fate = "failed" if use.is_error else "done"
    # An argument that became a message is left out, since redacting that message would not find it here.
    arguments = "" if use.name in MESSAGE_ARGUMENTS else _readable(use.arguments)
    return f"Call at {stamp(use.created_at)}, {fate}: {one_line(f'{use.name} {arguments}', _LINE_CHARS)}"


def _readable(arguments: str) -> str:
    """Returns a call's arguments without JSON's escapes. A coding agent's own calls may have plain text instead."""
    with suppress(ValueError, RecursionError):
        if isinstance(given := json.loads(arguments), dict):
            return well_formed(", ".join(f"{name}={value}" for name, value in given.items()))
    return arguments
