"""Creates and changes channels."""

from collections.abc import Mapping
from typing import Any

from orchestra.actions.agents.settings import merged, require_humans
from orchestra.actions.audit import audit
from orchestra.actions.budgets import channel_budget_changed
from orchestra.actions.channels.channel_lock import entered, locked
from orchestra.actions.channels.locked_channel import Room, listed
from orchestra.actions.channels.roster import kick_off, seat_roster, unseat
from orchestra.actions.context import Act
from orchestra.actions.hosts.host_selection import require_one_workspace
from orchestra.actions.people.access_changes import changing_access
from orchestra.actions.turns.cancel_work import halt, unfinished_work
from orchestra.actions.turns.generations import retire
from orchestra.core.errors import Conflict, Forbidden, Invalid
from orchestra.core.names import did_you_mean, tidy_handle
from orchestra.core.people.permissions import OPERATOR, Caller, may_use, require_admin, require_manager
from orchestra.queries.access import visit
from orchestra.queries.directory import channel_fields
from orchestra.schemas.specs import ChannelSpec
from orchestra.schemas.validation_errors import validated
from orchestra.store.tables.directory import Agent, Channel, Human, Membership, Seat
from orchestra.store.tables.projects import Project
from orchestra.store.tables.turns import Generation


def create_channel(act: Act, caller: Caller, spec: ChannelSpec) -> Channel:
    with locked(act, open_channel(act, caller, spec, by=caller.handle).id) as room:
        kick_off(room, spec.agents, room.channel.owner)
    return room.channel


def open_channel(act: Act, caller: Caller, spec: ChannelSpec, *, by: str, **origin: object) -> Channel:
    """Wakes nobody."""
    act.lock_directory()
    owner = spec.owner or caller.handle
    if owner != caller.handle:
        require_admin(caller, "open a channel for someone else")
    _check_names(act, caller, spec, owner, joining=spec.agents)
    # A task gets its projects from the channel that opened it.
    _check_projects(act, caller, [] if origin else spec.projects)
    if act.db.first(Channel, name=spec.name):
        raise Conflict(f"there is already a channel named {spec.name!r}")
    channel = act.db.insert(Channel, **_columns(spec, owner), **origin, created_at=act.now)
    with locked(act, channel.id) as room:
        _set_members(room, {owner, *spec.members})
        seat_roster(room, spec.agents)
        require_one_workspace(room)
        room.emit("channel.created", by=by)
    audit(act, by, "channel.created", channel=channel.name, owner=owner, members=list(room.members))
    return room.channel


def update_channel(act: Act, caller: Caller, name: str, changes: Mapping[str, Any]) -> Channel:
    """A null puts a field back to its default."""
    act.lock_directory()
    with changing_access(act, [visit(act.db, caller, name).channel.id]), entered(act, caller, name) as room:
        require_manager(caller, room.channel.owner, "change the channel")
        old = channel_fields(act.db, room.channel)
        spec = validated(ChannelSpec, merged(_without_leavers(old, changes), changes))
        if spec.name != old["name"]:
            raise Invalid.at("name", "cannot be changed")
        owner = spec.owner or old["owner"]
        joining = [agent for agent in spec.agents if agent not in old["agents"]]
        _check_names(act, caller, spec, owner, joining)
        _check_projects(act, caller, [name for name in spec.projects if name not in old["projects"]])
        members = [human.handle for human in act.db.find(Human, handle=(owner, *spec.members), disabled_at=None)]
        new = spec.model_dump() | {"owner": owner, "members": members}
        if changed := [field for field in old if old[field] != new[field]]:
            _change(room, caller, spec, owner)
            require_one_workspace(room)
            if {"projects", "checkouts"} & set(changed):
                for generation in room.db.find(Generation, channel_id=room.id, retired_at=None):
                    retire(room, generation, "the channel's projects changed")
            room.emit("channel.updated", by=caller.handle, changed=changed)
            values = {field: new[field] for field in changed if field not in ("goal", "context")}
            audit(act, caller.handle, "channel.changed", channel=spec.name, subject=None, changed=changed, **values)
            if {"budget_tokens", "budget_usd"} & set(changed):
                channel_budget_changed(room)
            # Handing a channel over must not put words in the new owner's mouth.
            kick_off(room, joining, owner if caller.admin else caller.handle)
    return room.channel


def _change(room: Room, caller: Caller, spec: ChannelSpec, owner: str) -> None:
    who = "A crew file" if caller == OPERATOR else f"@{caller.handle}"
    if (spec.secretary if spec.mode == "secretary" else None) != room.secretary:
        what = "mode" if spec.mode != room.channel.mode else "Secretary"
        if (work := halt(room, unfinished_work(room), f"a change of {what}")).agents:
            room.note(f"{who} changed the {what}, which stopped {listed(work.agents)}{work.and_jobs}.")
        # A status that was set backstage must not show once its agent is in front.
        for seat in room.db.find(Seat, channel_id=room.id):
            room.db.update(seat, status="")
    unseat(room, [agent for agent in room.agents if agent not in spec.agents], who)
    room.reload(room.db.update(room.channel, **_columns(spec, owner)))
    _set_members(room, {owner, *spec.members})
    seat_roster(room, spec.agents)


def _without_leavers(old: dict[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    """A new roster takes the roles of those who leave it away with them."""
    roster = changes.get("agents")
    if not isinstance(roster, list):
        return old
    staying = {tidy_handle(str(handle)) for handle in roster}
    return old | {role: None for role in ("lead", "secretary") if old[role] not in staying}


def _check_names(act: Act, caller: Caller, spec: ChannelSpec, owner: str, joining: list[str]) -> None:
    require_humans(act, "owner", [owner])
    if act.db.one(Human, handle=owner).disabled_at:
        raise Invalid.at("owner", f"@{owner} is disabled")
    require_humans(act, "members", spec.members)
    for handle in joining:
        if (agent := act.db.first(Agent, handle=handle)) is None:
            hint = did_you_mean(handle, (known.handle for known in act.db.find(Agent)))
            raise Invalid.at("agents", f"there is no agent {handle!r}{hint}")
        if not caller.admin and not may_use(caller.handle, agent.users):
            raise Forbidden.at("agents", f"you are not one of @{handle}'s users, so you may not add it")


def _check_projects(act: Act, caller: Caller, added: list[str]) -> None:
    for name in added:
        if (project := act.db.first(Project, name=name)) is None:
            hint = did_you_mean(name, (known.name for known in act.db.find(Project)))
            raise Invalid.at("projects", f"there is no project {name!r}{hint}")
        if not caller.admin and not may_use(caller.handle, project.users):
            raise Forbidden.at("projects", f"you are not one of the users of {name!r}, so you may not add it")


def _columns(spec: ChannelSpec, owner: str) -> dict[str, Any]:
    return spec.model_dump(exclude={"agents", "members"}) | {"owner": owner}


def _set_members(room: Room, members: set[str]) -> None:
    """A disabled person is not among the room's members, so their membership stays for when they are enabled."""
    room.db.delete(Membership, channel_id=room.id, human=tuple(room.members.keys() - members))
    for human in members - {each.human for each in room.db.find(Membership, channel_id=room.id)}:
        room.db.insert(Membership, channel_id=room.id, human=human)
    room.reload(room.channel)
