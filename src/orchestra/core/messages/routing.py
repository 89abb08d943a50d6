"""Decides which agents a message wakes and which humans it notifies.

Work carries a reply path: the humans who started it, then each agent that waits for an answer. Asking adds the asker to
the path and answering takes a name off it, so a conversation that stops asking ends by itself.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from orchestra.core.messages.mentions import names_in, resolve
from orchestra.core.names import HANDLE
from orchestra.core.types import InputKind


@dataclass(frozen=True)
class Participants:
    """A channel's agents and humans, with the settings that affect routing."""

    agents: tuple[str, ...]
    humans: tuple[str, ...]
    secretary: str | None = None
    lead: str | None = None
    mention_only: bool = False


@dataclass(frozen=True)
class ReplyPath:
    humans: tuple[str, ...]
    askers: tuple[str, ...] = ()

    def asked_by(self, agent: str) -> "ReplyPath":
        return ReplyPath(self.humans, (*self.askers, agent))

    def cut_before(self, asker: str) -> "ReplyPath":
        return ReplyPath(self.humans, self.askers[: self.askers.index(asker)])


@dataclass(frozen=True)
class Wake:
    agent: str
    kind: InputKind
    path: ReplyPath


@dataclass(frozen=True)
class Route:
    wakes: tuple[Wake, ...] = ()
    notified: tuple[str, ...] = ()
    # The humans whose next plain message goes to the agent that spoke.
    addressed: tuple[str, ...] = ()
    unknown: tuple[str, ...] = ()


def route_message(participants: Participants, sender: str, text: str, last_agent: str | None) -> Route:
    """Routes a human's message. `last_agent` is the agent that the sender last spoke with."""
    known = {*participants.agents, *participants.humans, "all"}
    names = _once([resolve(name, known) for name in names_in(text)])
    humans = tuple(name for name in names if name in participants.humans)
    agents = participants.agents if "all" in names else tuple(name for name in names if name in participants.agents)
    if humans and not agents:
        woken: tuple[str, ...] = ()
    elif participants.secretary:
        woken = (participants.secretary,)
    elif agents or participants.mention_only:
        woken = agents
    elif last_agent is not None and last_agent in participants.agents:
        woken = (last_agent,)
    else:
        woken = (participants.lead,) if participants.lead else participants.agents[:1]
    return Route(
        wakes=tuple(Wake(agent, "human", ReplyPath((sender,))) for agent in woken),
        notified=tuple(human for human in humans if human != sender),
        unknown=tuple(name for name in names if name not in known and HANDLE.fullmatch(name)),
    )


def answered_agent(participants: Participants, text: str, route: Route, asking: Sequence[str]) -> str | None:
    """Returns the agent in `asking` whose question a human's message answers, or None.

    To count as an answer, the message must mention either no other agent than that one, or nobody at all.
    """
    known = {*participants.agents, *participants.humans, "all"}
    named = {name for typed in names_in(text) if (name := resolve(typed, known)) in known}
    if not named:
        woken = [each.agent for each in route.wakes if each.agent in asking]
        return asking[0] if len(asking) == 1 else next(iter(woken), None)
    agents = named - set(participants.humans)
    return next(iter(agents)) if len(agents) == 1 and agents <= set(asking) else None


def route_reply(participants: Participants, agent: str, text: str, path: ReplyPath, you: Sequence[str]) -> Route:
    """Routes an agent's reply in the front lane. `you` is the humans whom `@you` means."""
    known = {*participants.agents, *participants.humans, "you"}
    written = (resolve(typed, known) for typed in names_in(text))
    names = _once([meant for name in written for meant in (you if name == "you" else [name])])
    humans = tuple(name for name in names if name in participants.humans)
    if participants.secretary:
        return Route(notified=humans)
    wakes = tuple(
        Wake(peer, "answer", path.cut_before(peer)) if peer in path.askers else Wake(peer, "ask", path.asked_by(agent))
        for peer in names
        if peer in participants.agents and peer != agent
    )
    if not wakes and not humans:
        wakes = hand_back(path, "answer")
    answered = () if wakes or path.askers else path.humans
    return Route(wakes=wakes, notified=humans, addressed=_once([*humans, *answered]))


def hand_back(path: ReplyPath, kind: InputKind) -> tuple[Wake, ...]:
    """Returns a wake for the last agent on the reply path, or nothing if only humans are left on it."""
    return tuple(Wake(asker, kind, path.cut_before(asker)) for asker in path.askers[-1:])


def _once(names: list[str]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(names))
