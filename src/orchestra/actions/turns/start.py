"""Starts an agent's next turn, if it has one and a host is there to run it."""

from orchestra.actions.agents.secret_values import credentials_of
from orchestra.actions.channels.locked_channel import Room
from orchestra.actions.hosts.host_selection import host_for
from orchestra.actions.spending import hold, reconsider, spent_budget
from orchestra.actions.turns.build_prompt import brief, midway_prompt
from orchestra.actions.turns.end import fail
from orchestra.actions.turns.generations import begin_generation, retire
from orchestra.actions.turns.history import remember
from orchestra.actions.turns.midturn_inputs import take_riders
from orchestra.actions.turns.prompt_messages import Telling
from orchestra.core.erasure.copies import Passage
from orchestra.core.errors import Refusal
from orchestra.core.turns.states import IN_FLIGHT, State, Trigger
from orchestra.protocol.history import Prompt
from orchestra.queries.erasure.pending import awaits_erasure
from orchestra.queries.hosts import restore_mark
from orchestra.queries.projects import project_orders, projects_of
from orchestra.queries.turns.preambles import facts_for
from orchestra.store.tables.directory import Agent, Host
from orchestra.store.tables.turns import Generation, Turn


def start_next_turn(room: Room, handle: str) -> None:
    while turn := _next_turn(room, handle):
        agent = room.agents[handle]
        generation = room.live_generation(handle)
        host = host_for(room, agent, generation)
        if host is None or awaits_erasure(room.db, room.channel.name, [host.key]):
            return
        try:
            generation = _fit_generation(room, agent, generation, host)
        except Refusal as refusal:
            fail(room, room.move(turn, Trigger.START, started_at=turn.started_at or room.now), str(refusal))
        else:
            _start(room, turn, agent, generation)
            return


def _next_turn(room: Room, agent: str) -> Turn | None:
    turns = room.unfinished(agent=agent)
    queued = [turn for turn in turns if turn.state is State.QUEUED]
    if queued and (budget := spent_budget(room)):
        hold(room, queued, budget)
        return None
    if queued and any(turn.over_budget for turn in turns):
        # A month has begun, and nothing has released them yet. They were first.
        reconsider(room)
        queued = room.unfinished(agent=agent, state=State.QUEUED)
    if any(turn.state in IN_FLIGHT for turn in turns):
        return None
    return min(queued, key=lambda turn: (turn.started_at is None, turn.id), default=None)


def _fit_generation(room: Room, agent: Agent, generation: Generation | None, host: Host) -> Generation:
    facts = facts_for(
        agent,
        room.channel,
        list(room.agents.values()),
        list(room.members.values()),
        host,
        projects_of(room.db, room.channel),
    )
    preamble = room.act.preambles.render(facts)
    if generation and (generation.preamble, generation.role, generation.host) == (preamble, facts.role, host.key):
        return generation
    # Fails here, where the channel can be told, and not when the order is sent.
    credentials_of(agent, room.act.vault)
    project_orders(room.db, room.act.vault, room.channel)
    if generation:
        retire(room, generation, "its preamble is out of date")
    session_key = room.act.preambles.session_key(facts) + restore_mark(room.db)
    return begin_generation(room, agent.handle, host, preamble, session_key)


def _start(room: Room, turn: Turn, agent: Agent, generation: Generation) -> None:
    room.emit(
        "agent.turn_started", turn_id=turn.id, agent=turn.agent, generation=generation.number, attempt=turn.attempt
    )
    # An agent that has become a coding agent since the hold lacks the turn's history, so it gets a replay.
    if turn.held_attempt == turn.attempt - 1 and agent.runner["kind"] != "acp":
        turn, told = _resume(room, turn, generation)
        prompt = Prompt(text=told.text, resumes=True)
    else:
        telling = Telling(room, turn)
        told = brief(room, turn, agent, generation.preamble, telling)
        prompt = Prompt(text=told.text, attachments=telling.attachments())
    room.move(
        turn,
        Trigger.START,
        generation_id=generation.id,
        generation=generation.number,
        prompt_id=remember(room, turn, prompt, told.column).id,
        awaits_host=False,
        started_at=turn.started_at or room.now,
    )
    room.order(generation)


def _resume(room: Room, turn: Turn, generation: Generation) -> tuple[Turn, Passage]:
    """Continues a turn that was held midway. The model gets the request that it was denied, and what came since."""
    turn, taken = take_riders(room, turn, f"{generation.id}/0", steering=True)
    return turn, midway_prompt(room, turn, taken) if taken else Passage("")
