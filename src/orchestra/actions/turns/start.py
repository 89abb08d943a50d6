"""Starts an agent's next turn, if it has one and a host is there to run it."""

from orchestra.actions.agents.secret_values import host_settings
from orchestra.actions.channels.locked_channel import LockedChannel
from orchestra.actions.hosts.host_selection import host_for
from orchestra.actions.spending import hold, recheck_budgets, spent_budget
from orchestra.actions.turns.build_prompt import build_resume_prompt, build_turn_prompt
from orchestra.actions.turns.edit_notices import take_edit_notice
from orchestra.actions.turns.end import fail
from orchestra.actions.turns.generations import begin_generation, retire
from orchestra.actions.turns.history import append_first_prompt
from orchestra.actions.turns.midturn_inputs import take_deferred_inputs
from orchestra.actions.turns.prompt_messages import PromptMessages
from orchestra.actions.turns.unattended import count_start, hold_past_allowance
from orchestra.core.erasure.copies import Passage
from orchestra.core.errors import Refusal
from orchestra.core.turns.states import IN_FLIGHT, State, Trigger
from orchestra.protocol.history import Prompt
from orchestra.queries.directory import runner_of
from orchestra.queries.erasure.pending import awaits_erasure
from orchestra.queries.hosts import restore_mark
from orchestra.queries.projects import project_orders
from orchestra.queries.turns.preambles import facts_for
from orchestra.schemas import events
from orchestra.store.tables import Agent, Generation, Host, Turn


def start_next_turn(locked: LockedChannel, handle: str) -> None:
    while turn := _next_turn(locked, handle):
        agent = locked.agents[handle]
        generation = locked.live_generation(handle)
        host = host_for(locked, agent, generation, turn.fallback)
        if host is None or awaits_erasure(locked.db, locked.channel.name, [host.key]):
            return
        count_start(locked, turn)
        try:
            generation = _ensure_generation(locked, agent, turn.fallback, generation, host)
        except Refusal as refusal:
            fail(locked, locked.move(turn, Trigger.START, started_at=turn.started_at or locked.now), str(refusal))
        else:
            _start(locked, turn, agent, generation)
            return


def _next_turn(locked: LockedChannel, agent: str) -> Turn | None:
    turns = locked.unfinished(agent=agent)
    queued = [turn for turn in turns if turn.state is State.QUEUED]
    if queued and (budget := spent_budget(locked)):
        hold(locked, queued, budget)
        return None
    if queued and any(turn.over_budget for turn in turns):
        # A new month has renewed the budget, but the held turns are not yet released. They must start first.
        recheck_budgets(locked)
        queued = locked.unfinished(agent=agent, state=State.QUEUED)
    queued = hold_past_allowance(locked, queued)
    if any(turn.state in IN_FLIGHT for turn in turns):
        return None
    return min(queued, key=lambda turn: (turn.started_at is None, turn.id), default=None)


def _ensure_generation(
    locked: LockedChannel, agent: Agent, fallback: int, generation: Generation | None, host: Host
) -> Generation:
    """Returns the agent's live generation, or a new one unless that has the right runner, preamble, role and host.

    It keeps the versions of the skills that it began with, so a changed skill needs a new one too.
    """
    facts = facts_for(locked.db, locked.channel, agent, locked.agents.values(), locked.members.values(), host, fallback)
    preamble = locked.ctx.preambles.render(facts)
    wanted = (fallback, preamble, facts.role, host.key)
    skills = {skill.name: skill.version for skill in facts.skills}
    had = generation and (generation.fallback, generation.preamble, generation.role, generation.host)
    if generation and had == wanted and generation.skills == skills:
        return generation
    # Decrypt the secrets now, so that a failure comes here, where the channel can be told, and not when the order is
    # sent.
    host_settings(locked.db, locked.ctx.vault, agent, fallback)
    project_orders(locked.db, locked.ctx.vault, locked.channel)
    if generation:
        is_same_runner = generation.fallback == fallback
        retire(locked, generation, "its preamble is out of date" if is_same_runner else "another runner takes the turn")
    session_key = locked.ctx.preambles.session_key(facts) + restore_mark(locked.db)
    return begin_generation(locked, agent.handle, fallback, host, preamble, session_key, skills)


def _start(locked: LockedChannel, turn: Turn, agent: Agent, generation: Generation) -> None:
    event = events.TurnStarted(turn_id=turn.id, agent=turn.agent, generation=generation.number, attempt=turn.attempt)
    locked.emit(event)
    # An agent that has become a coding agent since the hold lacks the turn's history, so it gets a replay.
    if turn.held_attempt == turn.attempt - 1 and runner_of(agent, turn.fallback)["kind"] != "acp":
        turn, told = _resume(locked, turn, generation)
        prompt = Prompt(text=told.text, resumes=True)
    else:
        telling, edits = PromptMessages(locked, turn), take_edit_notice(locked, turn)
        # The notice takes its room in the context window as the preamble does.
        told = build_turn_prompt(locked, turn, generation.preamble + (edits.text if edits else ""), telling)
        told = Passage.joined([edits, told]) if edits else told
        prompt = Prompt(text=told.text, attachments=telling.attachments(), opens_files=telling.opens_files)
    locked.move(
        turn,
        Trigger.START,
        generation_id=generation.id,
        generation=generation.number,
        prompt_id=append_first_prompt(locked, turn, prompt, told.column),
        awaits_host=False,
        started_at=turn.started_at or locked.now,
    )
    locked.order(generation)


def _resume(locked: LockedChannel, turn: Turn, generation: Generation) -> tuple[Turn, Passage]:
    """Continues a turn that a budget held midway, and returns it with a prompt of the inputs that have come since.

    The model then makes the request that it was denied.
    """
    turn, taken = take_deferred_inputs(locked, turn, f"{generation.id}/0", steering=True)
    return turn, build_resume_prompt(locked, turn, taken)
