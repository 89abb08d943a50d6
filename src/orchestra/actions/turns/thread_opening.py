"""Builds what an agent is told before anything else in a thread: its kickoff, the channel's talk and the root."""

from collections.abc import Collection

from orchestra.actions.channels.locked_channel import LockedChannel
from orchestra.actions.turns.prompt_messages import PromptMessages, bare_copy
from orchestra.core.erasure.copies import Passage
from orchestra.core.people.permissions import may_use
from orchestra.queries.channels.ancestors import is_thread
from orchestra.queries.threads.context import root_message, talk_before
from orchestra.store.tables import Turn
from orchestra.text import prompts
from orchestra.text.prompts import BacklogMessage, ThreadOpening

_TALK_TOKENS = 2_000
_TOKENS_PER_MESSAGE = 500
_LEAST_TOKENS = 100


def thread_opening(
    locked: LockedChannel, turn: Turn, telling: PromptMessages, inputs: Collection[int], tokens: int
) -> list[Passage | str]:
    """Returns the paragraphs that start an agent's first prompt in a thread, and nothing for any other prompt.

    They take about `tokens` at most. The root message is left out if it is among the messages in `inputs`.
    """
    if not is_thread(locked.channel) or telling.last_turn or not (root := root_message(locked.db, locked.channel)):
        return []
    agent, owner = locked.agents[turn.agent], locked.channel.owner
    kickoff = Passage(agent.kickoff).shortened(max(tokens // 4, _LEAST_TOKENS))
    talk: list[BacklogMessage] = []
    room = min(tokens // 4, _TALK_TOKENS)
    for message in talk_before(locked.db, root):
        body = bare_copy(message).shortened(max(min(room // 2, _TOKENS_PER_MESSAGE), _LEAST_TOKENS))
        if (room := room - prompts.cost(body)) < 0:
            break
        talk.append(BacklogMessage(message.source or message.author, message.author_kind, body, message.created_at))
    told = None
    if root.id not in inputs:
        body = Passage("[This message has been redacted.]") if root.redacted_by else telling.body(root)
        body = body.shortened(max(tokens // 2, _LEAST_TOKENS))
        told = BacklogMessage(root.source or root.author, root.author_kind, body, root.created_at)
    opening = ThreadOpening(owner, kickoff.text if may_use(owner, agent.users) else "", talk[::-1], told)
    return prompts.open_thread(opening, is_crew=turn.role == "crew")
