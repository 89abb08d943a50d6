"""Reads what depends on people's access to a channel, so that a change of access can report what it broke."""

from collections.abc import Iterable
from dataclasses import dataclass

from orchestra.queries.approvals import falls_to_admins
from orchestra.queries.automation import KINDS, obstacle_of
from orchestra.queries.directory import memberships_of, roster_of
from orchestra.store.rows import Reader
from orchestra.store.tables import Agent, Channel, RosterEntry
from orchestra.store.tables.automation import Automation


@dataclass(frozen=True)
class Dependents:
    """A snapshot of which of a channel's schedules and webhooks are blocked, and which cards only admins can decide."""

    # The schedules and webhooks that are not paused, by kind and name, each with what blocks it, if anything.
    obstacles: dict[tuple[type[Automation], str], str | None]
    # The (agent, kind of card) pairs that admins decide, because nobody whom the agent names can see the channel.
    left_to_admins: list[tuple[str, str]]

    def blocked_since(self, before: "Dependents") -> list[tuple[type[Automation], str, str]]:
        """Returns the kind, name and reason of each schedule or webhook that worked in `before` and is blocked now."""
        ran = [key for key, obstacle in before.obstacles.items() if obstacle is None]
        return [(kind, name, obstacle) for kind, name in ran if (obstacle := self.obstacles.get((kind, name)))]

    def left_to_admins_since(self, before: "Dependents") -> list[tuple[str, str]]:
        return [each for each in self.left_to_admins if each not in before.left_to_admins]


def dependents_in(db: Reader, channel_ids: Iterable[int]) -> dict[int, Dependents]:
    return {channel_id: dependents_of(db, db.one(Channel, id=channel_id)) for channel_id in sorted(channel_ids)}


def dependents_of(db: Reader, channel: Channel) -> Dependents:
    return Dependents(
        {
            (kind, row.name): obstacle_of(db, channel, row)
            for kind in (KINDS if channel.status == "open" else ())
            for row in db.find(kind, channel_id=channel.id, paused=False)
        },
        [
            (agent.handle, kind)
            for agent in (roster_of(db, channel.id) if channel.status == "open" else ())
            for kind in ("approval", "question")
            if falls_to_admins(db, channel.id, kind, agent)
        ],
    )


def channels_depending_on(db: Reader, human: str) -> set[int]:
    """Returns the ids of the channels that a change to someone's access could affect.

    Those are the channels that they are in, whose schedules or webhooks they last edited, or that have an agent that
    names them. The last two matter because an admin need not be a member.
    """
    naming = tuple(each.handle for each in db.find(Agent) if human in (*(each.approvers or ()), *(each.users or ())))
    found = {row.channel_id for row in memberships_of(db, human)}
    found |= {row.channel_id for kind in KINDS for row in db.find(kind, set_by=human)}
    return found | {entry.channel_id for entry in db.find(RosterEntry, agent=naming) if entry.position is not None}
