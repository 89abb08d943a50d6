"""Reads what deleting an agent would do, and which hosts still hold a deleted agent's home."""

from dataclasses import dataclass

from orchestra.core.messages.mentions import names_in, resolve
from orchestra.core.names import former_handle
from orchestra.core.people.permissions import Caller, require_admin
from orchestra.core.turns.states import STOPPABLE
from orchestra.queries.directory import agent_named, channel_ids_of, roster_of, secretary_of, widest_kind
from orchestra.queries.threads.listing import active_threads_of
from orchestra.store.rows import Reader
from orchestra.store.tables import Card, Channel, Grant, HomeRemoval, IncomingWebhook, Job, Memory, Schedule, Turn


@dataclass(frozen=True)
class ChannelEffect:
    """What deleting an agent would do in one channel."""

    name: str
    is_on_roster: bool
    is_secretary: bool
    is_only_agent: bool
    # The agent that would become the lead in its place.
    next_lead: str | None
    turns: int
    jobs: int
    cards: int
    schedules: list[str]
    webhooks: list[str]


@dataclass(frozen=True)
class Deletion:
    handle: str
    is_coding_agent: bool
    channels: list[ChannelEffect]
    # The channels that need another Secretary first.
    blocking: list[str]
    memories: int
    grants: int


def home_removal_topic(host_key: str) -> str:
    """Returns the notification topic that announces an agent's home for this host to delete."""
    return f"homes/{host_key}"


def awaits_home_removal(db: Reader, host_key: str, handle: str) -> bool:
    """Whether the host may still hold the home and sign-in of an earlier agent with this handle."""
    return any(former_handle(removal.agent) == handle for removal in db.find(HomeRemoval, host=host_key))


def channels_that_need(db: Reader, handle: str) -> list[Channel]:
    """Returns the open channels in which the agent is the Secretary of a crew, and which therefore block its deletion.

    Without the agent they would have to change to open mode, where every member can wake the crew. Someone should
    choose that, rather than have it happen as a side effect.
    """
    led = db.find(Channel, secretary=handle, mode="secretary", status="open")
    return [channel for channel in led if len(roster_of(db, channel.id)) > 1]


def preview_deletion(db: Reader, caller: Caller, typed: str) -> Deletion:
    require_admin(caller, "delete agents")
    agent = agent_named(db, typed)
    channels = db.find(Channel, id=tuple(channel_ids_of(db, agent.handle)), deleted_at=None)
    effects = [_effect(db, channel, agent.handle) for channel in channels]
    return Deletion(
        handle=agent.handle,
        is_coding_agent=widest_kind(agent) == "acp",
        channels=[each for each in effects if each.is_on_roster or each.schedules or each.webhooks],
        blocking=[channel.name for channel in channels_that_need(db, agent.handle)],
        memories=len(db.find(Memory, agent=agent.handle)),
        grants=len(db.find(Grant, agent=agent.handle)),
    )


def _effect(db: Reader, channel: Channel, handle: str) -> ChannelEffect:
    roster = [agent.handle for agent in roster_of(db, channel.id)]
    others = [other for other in roster if other != handle]
    is_lead = bool(others) and not secretary_of(channel) and (channel.lead or roster[0]) == handle
    places = (channel.id, *(thread.id for thread in active_threads_of(db, channel.id)))
    unended = {"ended_at": None, "channel_id": places, "agent": handle}
    return ChannelEffect(
        name=channel.name,
        is_on_roster=handle in roster,
        is_secretary=secretary_of(channel) == handle,
        is_only_agent=roster == [handle],
        next_lead=others[0] if is_lead else None,
        turns=len(db.find(Turn, **unended, state=STOPPABLE)),
        jobs=len(db.find(Job, **unended)),
        cards=len(db.find(Card, **unended)),
        schedules=[row.name for row in schedules_for(db, channel.id, handle)],
        webhooks=[row.name for row in db.find(IncomingWebhook, channel_id=channel.id, wakes=handle)],
    )


def schedules_for(db: Reader, channel_id: int, handle: str) -> list[Schedule]:
    """Returns a channel's schedules that wake an agent, and those that name no agent but mention it in their prompt."""
    return [
        row
        for row in db.find(Schedule, channel_id=channel_id)
        if row.agent == handle
        or (not row.agent and handle in {resolve(name, [handle]) for name in names_in(row.prompt)})
    ]
