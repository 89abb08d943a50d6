"""Builds the prompt that starts a turn, and marks the inputs and messages in it as heard."""

from collections.abc import Iterator

from orchestra.actions.approvals.approval_requests import unheard_decisions
from orchestra.actions.channels.locked_channel import LockedChannel
from orchestra.actions.turns.handover_prompt import build_handover_prompt
from orchestra.actions.turns.prompt_context import context_of, humans_behind, whom_you_means
from orchestra.actions.turns.prompt_messages import PromptMessages
from orchestra.actions.turns.thread_opening import thread_opening
from orchestra.core.erasure.copies import Passage, answer_source, input_source
from orchestra.core.text.sizes import estimate_tokens
from orchestra.queries.directory import runner_of, runners_of
from orchestra.queries.erasure.erased_inputs import is_erased, messages_of
from orchestra.queries.threads.context import front_lane_since, is_talk
from orchestra.queries.turns.windows import window_of
from orchestra.store.tables import Input, Message, ToolUse, Turn
from orchestra.text import prompts, times
from orchestra.text.prompts import Backlog, BacklogMessage, PromptInput

_LEAST_TOKENS = 200


def build_turn_prompt(locked: LockedChannel, turn: Turn, preamble: str, telling: PromptMessages) -> Passage:
    """Returns the prompt for a turn's attempt.

    A first attempt gets its inputs and the messages that the agent has missed. A replay is told what became of the tool
    calls and cards of earlier attempts.
    """
    if turn.prompt_id:
        return Passage.joined([_replay_prompt(locked, turn), times.present(locked.now)])
    for waiting in locked.db.find(Input, turn_id=None, channel_id=locked.id, agent=turn.agent):
        locked.db.update(waiting, turn_id=turn.id)
    others = [other for other in locked.unfinished() if other.id != turn.id]
    later = tuple(other.id for other in others if other.agent == turn.agent)
    all_inputs = locked.db.find(Input, turn_id=(turn.id, *later))
    inputs = [each for each in all_inputs if each.turn_id == turn.id]
    messages = messages_of(locked.db, inputs)

    # The other half of the window is for history, tool results and the reply.
    tokens = max((turn_window(locked, turn) - estimate_tokens(preamble)) // 2, _LEAST_TOKENS)
    heard, dropped = prompts.fit(_heard(locked, turn, inputs, messages, telling), tokens)
    tokens -= sum(prompts.cost(each.body) for each in heard)
    opening = [*thread_opening(locked, turn, telling, messages, tokens), *telling.files_for_crew()]
    tokens -= estimate_tokens(Passage.joined(opening).text)
    backlog, has_new_threads = Backlog(), False
    entry = locked.roster_entry(turn.agent)
    if turn.role != "crew":
        # The roots of threads are left out, or the agent would take up work that is being done there.
        unheard, has_new_threads = front_lane_since(locked.db, locked.id, entry.heard_seq, locked.seq)
        # It gets these as inputs, in this turn or a later one.
        given = {each.message_id for each in all_inputs}
        missed = (message for message in unheard if message.id not in given and _is_new_to(turn.agent, message))
        # A thread's root message is in the parent, and comes before all of the thread's own.
        places = (message.seq if message.channel_id == locked.id else 0 for message in messages.values())
        woken_at = max(places, default=locked.seq)
        backlog = _backlog(missed, telling, woken_at, tokens)
        locked.db.update(entry, heard_seq=locked.seq)
    threads = prompts.NEW_THREADS if has_new_threads else ""
    context = [threads, *context_of(locked, turn, inputs, others), _time_after(locked, heard)]
    return prompts.first_attempt(heard, dropped, backlog, context, opening)


def build_midturn_prompt(locked: LockedChannel, turn: Turn, inputs: list[Input]) -> Passage:
    """Returns the prompt that gives mid-turn inputs to an agent."""
    messages = messages_of(locked.db, inputs)
    tokens = max(turn_window(locked, turn) // 4, _LEAST_TOKENS)
    heard, dropped = prompts.fit(_heard(locked, turn, inputs, messages, PromptMessages(locked, turn)), tokens)
    # Steering and a job's result may each be from a human whom the turn did not serve until now.
    may_add_a_human = any(each.kind == "human" or each.job_id for each in inputs)
    context = [whom_you_means(locked, turn) if may_add_a_human else "", _time_after(locked, heard)]
    return prompts.midturn_prompt(heard, dropped, context)


def build_resume_prompt(locked: LockedChannel, turn: Turn, inputs: list[Input]) -> Passage:
    """Returns the prompt for a turn that a budget held midway. It is empty if the hold was short and nothing came."""
    if inputs:
        return build_midturn_prompt(locked, turn, inputs)
    return Passage(times.present_if_stale(turn.started_at, locked.now))


def _replay_prompt(locked: LockedChannel, turn: Turn) -> Passage:
    notices = [*unheard_decisions(locked, turn), *_told_midway(locked, turn)]
    if turn.fallback:
        return build_handover_prompt(locked, turn, notices, turn_window(locked, turn) // 8)
    uses = locked.db.find(ToolUse, turn_id=turn.id)
    return prompts.replay(
        finished=[(use.name, use.arguments) for use in uses if use.result is not None],
        unknown=[(use.name, use.arguments) for use in uses if use.result is None and use.started_at],
        never_ran=[(use.name, use.arguments) for use in uses if use.result is None and not use.started_at],
        cards=notices,
    )


def _told_midway(locked: LockedChannel, turn: Turn) -> list[Passage | str]:
    """Returns the mid-turn inputs that a coding agent's replay must repeat.

    A model has them in its history, but a coding agent may have died before its session stored them.
    """
    told = [each for each in locked.db.find(Input, turn_id=turn.id) if each.handover]
    tried = runners_of(locked.agents[turn.agent])[: turn.fallback + 1]
    if not told or all(runner["kind"] != "acp" for runner in tried):
        return []
    return [prompts.MAY_BE_A_REPEAT, build_midturn_prompt(locked, turn, told)]


def turn_window(locked: LockedChannel, turn: Turn) -> int:
    """Returns the context window, in tokens, of the runner that takes a turn."""
    return window_of(locked.db, runner_of(locked.agents[turn.agent], turn.fallback))


def _time_after(locked: LockedChannel, heard: list[PromptInput]) -> str:
    return times.present_if_stale(max((each.at for each in heard), default=None), locked.now)


def _heard(
    locked: LockedChannel, turn: Turn, inputs: list[Input], messages: dict[int, Message], telling: PromptMessages
) -> list[PromptInput]:
    humans = humans_behind(locked, turn, inputs)
    inputs = [row for row in inputs if not is_erased(row, messages)]
    return _webhook_prompts(inputs) + [
        PromptInput(
            row.kind,
            row.sender,
            telling.body(messages[row.message_id]) if row.message_id else _own_text(row),
            (messages[row.message_id] if row.message_id else row).created_at,
            row.about,
            row.stopped,
            is_chatter=row.kind == "webhook" or (row.kind == "job" and row.job_id is None),
            humans=humans.get(row.id, ()),
        )
        for row in inputs
    ]


def _webhook_prompts(inputs: list[Input]) -> list[PromptInput]:
    """Returns the owner's instruction for each webhook that has posts here, once however many they are."""
    posts = {(row.sender, row.text): row for row in inputs if row.kind == "webhook" and row.text and not row.stopped}
    return [
        PromptInput("webhook", row.sender, Passage(row.text), row.created_at, is_instruction=True)
        for row in posts.values()
    ]


def _own_text(row: Input) -> Passage:
    """Returns the text of an input that has no message, marked as a copy of its source for erasure.

    A notice is not marked: it is in Orchestra's own words, which may repeat a message.
    """
    if row.kind == "notice":
        return Passage(row.text)
    return Passage(row.text).copy_of(answer_source(row.card_id) if row.card_id else input_source(row.id))


def _is_new_to(agent: str, message: Message) -> bool:
    given_to = message.routing.get("steered", []) + message.routing.get("answered", [])
    has_it = message.author == agent or agent in given_to
    return is_talk(message) and not has_it


def _backlog(missed: Iterator[Message], telling: PromptMessages, woken_at: int, tokens: int) -> Backlog:
    before: list[BacklogMessage] = []
    after: list[BacklogMessage] = []
    is_cut = False
    for message in missed:
        body = telling.body(message)
        if is_cut := tokens < min(prompts.cost(body), _LEAST_TOKENS):
            break
        # Give a message at most half of the tokens left, so that a long one cannot crowd out all the older ones.
        body = body.shortened(max(tokens // 2, _LEAST_TOKENS - prompts.FRAME_TOKENS))
        tokens -= prompts.cost(body)
        said = BacklogMessage(message.source or message.author, message.author_kind, body, message.created_at)
        (after if message.seq > woken_at else before).append(said)
    return Backlog(before[::-1], after[::-1], is_cut)
