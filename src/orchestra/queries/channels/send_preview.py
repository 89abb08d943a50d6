"""What a message would do if it were sent now, and what its writer is waiting for."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import sqlalchemy as sa

from orchestra.core import limits
from orchestra.core.errors import TooLarge
from orchestra.core.messages.routing import Cast, Route, Wake, answered_agent, route_message
from orchestra.core.people.permissions import may_use
from orchestra.core.turns.states import STOPPABLE, State
from orchestra.core.types import FROM_A_HUMAN
from orchestra.queries.access import Visit
from orchestra.queries.approvals import is_for
from orchestra.queries.directory import members_of, roster_of, secretary_of
from orchestra.schemas.requests import OpenQuestion, Outlook
from orchestra.store.rows import Reader, table_of
from orchestra.store.tables.approvals import Card
from orchestra.store.tables.directory import Agent
from orchestra.store.tables.turns import Input, Turn

_TURNS = table_of(Turn)
_OPENING_TURN = (
    sa.select(_TURNS)
    .where(_TURNS.c.channel_id == sa.bindparam("channel_id"), _TURNS.c.chain_id == sa.bindparam("chain_id"))
    .where(_TURNS.c.human_woken)
    .order_by(_TURNS.c.id.desc())
    .limit(1)
)


@dataclass(frozen=True)
class Delivery:
    route: Route
    # Those of the route's wakes that the sender may cause.
    wakes: Sequence[Wake]

    @property
    def woke(self) -> list[str]:
        return [each.agent for each in self.wakes]

    @property
    def not_allowed(self) -> list[str]:
        return [each.agent for each in self.route.wakes if each not in self.wakes]

    def as_answer_to(self, agent: str, *, wakes_it: bool) -> "Delivery":
        """An answer reaches the turn that asked, and starts no other unless it brings files."""
        wakes = tuple(replace(each, agent=agent) for each in self.wakes[:1] if wakes_it)
        return Delivery(replace(self.route, wakes=wakes), wakes)


def require_length(text: str) -> None:
    if len(text) > limits.MESSAGE_CHARS:
        raise TooLarge(f"a message holds at most {limits.MESSAGE_CHARS:,} characters, not {len(text):,}")


def delivery_of(cast: Cast, agents: Mapping[str, Agent], sender: str, text: str, last_agent: str | None) -> Delivery:
    """Posting and previewing both ask this, so they cannot disagree."""
    route = route_message(cast, sender, text, last_agent)
    return Delivery(route, [each for each in route.wakes if may_use(sender, agents[each.agent].users)])


def open_questions(db: Reader, visit: Visit) -> list[Card]:
    """The pending questions of the front lane that the visitor may answer."""
    cards = db.find(Card, ended_at=None, channel_id=visit.channel.id, kind="question", lane="front")
    return [card for card in cards if is_for(db, visit, card, db.one(Agent, handle=card.agent))]


def _answerable(db: Reader, visit: Visit, cast: Cast, text: str, route: Route) -> Card | None:
    """The question that a text would suit. Those that were asked for the visitor's own request come first."""
    cards = open_questions(db, visit)
    for among in ([card for card in cards if visit.caller.handle in db.one(Turn, id=card.turn_id).humans], cards):
        if agent := answered_agent(cast, text, route, list(dict.fromkeys(card.agent for card in among))):
            return next(card for card in among if card.agent == agent)
    return None


def outlook_of(db: Reader, visit: Visit, text: str) -> Outlook:
    require_length(text)
    channel, sender = visit.channel, visit.caller.handle
    agents = {agent.handle: agent for agent in roster_of(db, channel.id)}
    # An admin who is not a member becomes one by posting.
    humans = (*(human.handle for human in members_of(db, channel.id)), sender)
    cast = Cast(tuple(agents), humans, secretary_of(channel), channel.lead, channel.mention_only)
    delivery = delivery_of(cast, agents, sender, text, visit.membership.last_agent if visit.membership else None)
    active = {turn.agent for turn in db.find(Turn, ended_at=None, channel_id=channel.id, state=State.ACTIVE)}
    question = _answerable(db, visit, cast, text, delivery.route)
    return Outlook(
        could_answer=OpenQuestion(id=question.id, agent=question.agent) if question else None,
        woke=delivery.woke,
        notified=list(delivery.route.notified),
        unknown_mentions=list(delivery.route.unknown),
        not_allowed=delivery.not_allowed,
        working=[agent for agent in delivery.woke if agent in active],
    )


def awaited_turns(db: Reader, visit: Visit, chain: int | None = None) -> list[Turn]:
    """The unfinished turns of one chain that a message of the visitor's opened, and that nobody else waits for.

    By default it is the chain that is being worked on, or else the newest that is queued.
    """
    me, channel_id = visit.caller.handle, visit.channel.id

    def sources(turn: Turn) -> set[tuple[str, str]]:
        return {(each.kind, each.sender) for each in db.find(Input, turn_id=turn.id) if each.kind in FROM_A_HUMAN}

    unfinished = db.find(Turn, ended_at=None, channel_id=channel_id, state=STOPPABLE)
    mine = [turn for turn in unfinished if turn.humans == [me] and sources(turn) <= {("human", me)}]
    moving = sorted((turn.state is State.ACTIVE, turn.chain_id) for turn in mine if turn.state is not State.HELD)
    for each in dict.fromkeys(chain_id for _, chain_id in reversed(moving)) if chain is None else [chain]:
        # Schedules and webhooks open chains in the owner's name, but the owner is not waiting for those.
        if (turns := [turn for turn in mine if turn.chain_id == each]) and any(
            ("human", me) in sources(opening)
            for opening in db.select(Turn, _OPENING_TURN, channel_id=channel_id, chain_id=each)
        ):
            return turns
    return []
