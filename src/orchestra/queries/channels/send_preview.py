"""Works out what a message would do if it were sent now, and which turns its writer is waiting for."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from orchestra.core import limits
from orchestra.core.errors import TooLarge
from orchestra.core.messages.routing import Participants, Route, Wake, answered_agent, route_message
from orchestra.core.people.permissions import may_use
from orchestra.core.turns.states import STOPPABLE, State
from orchestra.core.types import FROM_A_HUMAN
from orchestra.queries.access import ChannelAccess
from orchestra.queries.approvals import may_decide_card
from orchestra.queries.channels.ancestors import is_thread
from orchestra.queries.directory import members_of, roster_of, secretary_of
from orchestra.schemas.requests import OpenQuestion, SendPreview
from orchestra.store.rows import Reader, select_by
from orchestra.store.tables import Agent, Card, Channel, Input, Membership, Message, Turn, table_of

_TURNS = table_of(Turn)
_OPENING = select_by(Turn, "channel_id", "chain_id").where(_TURNS.c.human_woken).order_by(_TURNS.c.id.desc()).limit(1)
_LAST_ASKED = select_by(Turn, "channel_id").order_by(_TURNS.c.human_woken.desc(), _TURNS.c.id.desc()).limit(1)


@dataclass(frozen=True)
class PlannedRoute:
    route: Route
    # Those of the route's wakes that the sender may cause.
    wakes: Sequence[Wake]

    @property
    def woke(self) -> list[str]:
        return [each.agent for each in self.wakes]

    @property
    def not_allowed(self) -> list[str]:
        return [each.agent for each in self.route.wakes if each not in self.wakes]

    def as_answer_to(self, agent: str, *, wakes_it: bool) -> "PlannedRoute":
        """Returns the route for a message that answers an agent's question.

        An answer reaches the turn that asked, so it starts no other turn unless it brings files (`wakes_it`).
        """
        wakes = tuple(replace(each, agent=agent) for each in self.wakes[:1] if wakes_it)
        return PlannedRoute(replace(self.route, wakes=wakes), wakes)


def require_length(text: str) -> None:
    if len(text) > limits.MESSAGE_CHARS:
        raise TooLarge(f"a message holds at most {limits.MESSAGE_CHARS:,} characters, not {len(text):,}")


def plan_route(
    participants: Participants, agents: Mapping[str, Agent], sender: str, text: str, last_agent: str | None
) -> PlannedRoute:
    """Works out whom a message would wake and notify. Posting and previewing both use it, so they cannot disagree."""
    route = route_message(participants, sender, text, last_agent)
    return PlannedRoute(route, [each for each in route.wakes if may_use(sender, agents[each.agent].users)])


def opens_threads(channel: Channel) -> bool:
    """Returns whether each request in a channel opens a thread."""
    return channel.threads == "auto" and not is_thread(channel)


def last_agent_in(db: Reader, channel: Channel, membership: Membership | None) -> str | None:
    """Returns the agent that someone last spoke with.

    For a newcomer to a thread it is the agent that was last asked there, or else the one behind the root message.
    """
    own = membership.last_agent if membership else None
    if own or not is_thread(channel):
        return own
    if asked := db.select(Turn, _LAST_ASKED, channel_id=channel.id):
        return asked[0].agent
    root = db.one(Message, id=channel.root_message_id)
    return root.author if root.author_kind == "agent" else next(iter(root.routing.get("woke", ())), None)


def open_questions(db: Reader, access: ChannelAccess) -> list[Card]:
    """Returns the pending questions in the front lane that the caller may answer."""
    cards = db.find(Card, ended_at=None, channel_id=access.channel.id, kind="question", lane="front")
    return [card for card in cards if may_decide_card(db, access, card, db.one(Agent, handle=card.agent))]


def _answerable(db: Reader, access: ChannelAccess, participants: Participants, text: str, route: Route) -> Card | None:
    """Returns the open question that a text could answer, preferring one that arose from the caller's own request."""
    cards = open_questions(db, access)
    for among in ([card for card in cards if access.caller.handle in db.one(Turn, id=card.turn_id).humans], cards):
        if agent := answered_agent(participants, text, route, list(dict.fromkeys(card.agent for card in among))):
            return next(card for card in among if card.agent == agent)
    return None


def send_preview_of(db: Reader, access: ChannelAccess, text: str) -> SendPreview:
    require_length(text)
    channel, sender = access.channel, access.caller.handle
    agents = {agent.handle: agent for agent in roster_of(db, channel.id)}
    # An admin who is not a member becomes one by posting.
    humans = (*(human.handle for human in members_of(db, channel.id)), sender)
    participants = Participants(tuple(agents), humans, secretary_of(channel), channel.lead, channel.mention_only)
    last_agent = last_agent_in(db, channel, access.membership)
    delivery = plan_route(participants, agents, sender, text, last_agent)
    active = {turn.agent for turn in db.find(Turn, ended_at=None, channel_id=channel.id, state=State.ACTIVE)}
    question = _answerable(db, access, participants, text, delivery.route)
    return SendPreview(
        could_answer=OpenQuestion(id=question.id, agent=question.agent) if question else None,
        woke=delivery.woke,
        notified=list(delivery.route.notified),
        unknown_mentions=list(delivery.route.unknown),
        not_allowed=delivery.not_allowed,
        working=[agent for agent in delivery.woke if agent in active],
    )


@dataclass(frozen=True)
class ThreadAdvice:
    """What the composer says about threads, for a text that would wake some agents."""

    # Whether the channel opens one for the text by itself.
    opens: bool = False
    # The agents that would start at once in a new thread, but not here: those that have other work, and those whose
    # card waits on someone else's request.
    busy: Sequence[str] = ()
    waiting: Sequence[str] = ()


def thread_advice_of(db: Reader, access: ChannelAccess, woke: Sequence[str]) -> ThreadAdvice:
    channel = access.channel
    if not woke or is_thread(channel) or opens_threads(channel):
        return ThreadAdvice(opens=bool(woke) and opens_threads(channel))
    turns = [turn for turn in db.find(Turn, ended_at=None, channel_id=channel.id) if turn.state is not State.HELD]
    asking = {card.turn_id for card in db.find(Card, ended_at=None, channel_id=channel.id)} if turns else set()
    # By agent, whether its card arose from the caller's own request. The caller can then settle it here.
    is_own = {turn.agent: access.caller.handle in turn.humans for turn in turns if turn.id in asking}
    occupied = {turn.agent for turn in turns} - is_own.keys()
    return ThreadAdvice(
        busy=[agent for agent in woke if agent in occupied],
        waiting=[agent for agent in woke if not is_own.get(agent, True)],
    )


def awaited_turns(db: Reader, access: ChannelAccess, chain: int | None = None) -> list[Turn]:
    """Returns the unfinished turns that only the caller waits for, in one chain that a message of theirs opened.

    By default that is the chain that is being worked on, or else the newest that is queued.
    """
    me, channel_id = access.caller.handle, access.channel.id

    def sources(turn: Turn) -> set[tuple[str, str]]:
        return {(each.kind, each.sender) for each in db.find(Input, turn_id=turn.id) if each.kind in FROM_A_HUMAN}

    unfinished = db.find(Turn, ended_at=None, channel_id=channel_id, state=STOPPABLE)
    mine = [turn for turn in unfinished if turn.humans == [me] and sources(turn) <= {("human", me)}]
    moving = sorted((turn.state is State.ACTIVE, turn.chain_id) for turn in mine if turn.state is not State.HELD)
    for each in dict.fromkeys(chain_id for _, chain_id in reversed(moving)) if chain is None else [chain]:
        # Schedules and webhooks open chains in the owner's name, but the owner is not waiting for those.
        if (turns := [turn for turn in mine if turn.chain_id == each]) and any(
            ("human", me) in sources(opening)
            for opening in db.select(Turn, _OPENING, channel_id=channel_id, chain_id=each)
        ):
            return turns
    return []
