"""Posts a forge's news as outside text, and wakes an agent with it."""

from orchestra.actions.channels.channel_lock import lock_channel
from orchestra.actions.channels.locked_channel import LockedChannel
from orchestra.actions.context import ActionContext
from orchestra.actions.turns.wake import InputContent, open_chain, wake
from orchestra.core import limits
from orchestra.core.automation import agent_to_wake
from orchestra.core.messages.routing import Participants, ReplyPath, Wake
from orchestra.core.people.permissions import may_use
from orchestra.core.text.sizes import one_line
from orchestra.queries.spending.unattended import posts_by_turn
from orchestra.store.tables import Message


def agent_for(locked: LockedChannel, human: str, named: str | None = None) -> str | None:
    """Returns the agent that news wakes on a human's behalf: `named` if it is still here, and otherwise the lead."""
    participants = Participants(tuple(locked.agents), (), locked.secretary, locked.channel.lead)
    agent = agent_to_wake(participants, named if named in locked.agents else None)
    return agent if agent and may_use(human, locked.agents[agent].users) else None


def wake_with(locked: LockedChannel, agent: str, human: str, message: Message, about: str, instruction: str) -> None:
    """Wakes an agent in a chain that counts toward `max_unattended_turns`.

    A held turn takes only its own chain's inputs, so news that comes meanwhile reuses that chain and makes no new turn.
    """
    waiting = locked.unfinished(agent=agent, started_at=None, unattended=True, dispatch_id=None)
    posts = posts_by_turn(locked.db, [turn.id for turn in waiting if turn.humans == [human]])
    chain_id = next((turn.chain_id for turn in waiting if 0 < posts.get(turn.id, 0) < limits.POSTS_PER_TURN), None)
    chain_id = chain_id or open_chain(locked, human, unattended=True).id
    content = InputContent(message.source or "", message.id, instruction, about)
    wake(locked, Wake(agent, "webhook", ReplyPath((human,))), chain_id, content)


def report_fault(ctx: ActionContext, channel_id: int, what: str, fault: str) -> None:
    with lock_channel(ctx, channel_id) as locked:
        if locked.channel.status == "open":
            locked.note(f"Orchestra cannot fully follow {what}, and keeps trying: {one_line(fault, 600)}")
