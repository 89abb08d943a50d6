"""Creates and changes channels."""

from collections.abc import Mapping
from typing import Any

from orchestra.actions.agents.settings import merged, require_humans
from orchestra.actions.audit import audit
from orchestra.actions.budgets import channel_budget_changed
from orchestra.actions.channels.channel_lock import lock_active_threads, lock_channel, lock_channel_as
from orchestra.actions.channels.locked_channel import LockedChannel, join_mentions
from orchestra.actions.channels.other_channels import require_readable
from orchestra.actions.channels.roster import kick_off, remove_from_roster, set_roster, subject_for
from orchestra.actions.context import ActionContext
from orchestra.actions.hosts.host_selection import require_one_workspace
from orchestra.actions.people.access_changes import changing_access
from orchestra.actions.skills.versions import require_skills
from orchestra.actions.turns.cancel_work import cancel_unfinished_work
from orchestra.actions.turns.debts import cancel_debts_of_leavers, cancel_debts_with_threads
from orchestra.actions.turns.generations import retire_all
from orchestra.actions.turns.unfinished_work import unfinished_work
from orchestra.core.errors import Conflict, Forbidden, Invalid
from orchestra.core.names import did_you_mean, tidy_handle
from orchestra.core.people.permissions import Caller, may_use, require_admin, require_manager
from orchestra.core.turns.states import StopCause
from orchestra.queries.access import channel_access
from orchestra.queries.channels.ancestors import home_of, is_thread, root_of
from orchestra.queries.directory import channel_fields
from orchestra.queries.threads.listing import ids_with_threads
from orchestra.schemas import events
from orchestra.schemas.specs import ChannelSpec
from orchestra.schemas.validation_errors import validated
from orchestra.store.tables import Agent, Channel, Human, Membership, Project, RosterEntry, table_of

_ENTRIES, _MEMBERSHIPS = table_of(RosterEntry), table_of(Membership)


def create_channel(ctx: ActionContext, caller: Caller, spec: ChannelSpec, *, checks_reads: bool = True) -> Channel:
    with lock_channel(ctx, open_channel(ctx, caller, spec, by=caller.handle).id) as locked:
        if checks_reads:
            require_readable(ctx.db, locked.channel, None)
        kick_off(locked, spec.agents, locked.channel.owner)
    return locked.channel


def open_channel(ctx: ActionContext, caller: Caller, spec: ChannelSpec, *, by: str, **origin: object) -> Channel:
    """Creates a channel with its members and roster, but wakes nobody. `origin` links a task to its parent."""
    ctx.lock_directory()
    owner = spec.owner or caller.handle
    if owner != caller.handle:
        require_admin(caller, "open a channel for someone else")
    _check_names(ctx, caller, spec, owner, joining=spec.agents)
    # A task gets its projects from the channel that opened it.
    _check_projects(ctx, caller, [] if origin else spec.projects)
    if ctx.db.first(Channel, name=spec.name):
        raise Conflict(f"there is already a channel named {spec.name!r}")
    channel = ctx.db.insert(Channel, **_columns(spec, owner), **origin, created_at=ctx.now)
    with lock_channel(ctx, channel.id) as locked:
        _set_members(locked, {owner, *spec.members})
        set_roster(locked, spec.agents)
        require_one_workspace(locked)
        locked.emit(events.ChannelCreated(by=by))
    audit(ctx, by, "channel.created", channel=channel.name, owner=owner, members=list(locked.members))
    return locked.channel


def update_channel(
    ctx: ActionContext, caller: Caller, name: str, changes: Mapping[str, Any], *, checks_reads: bool = True
) -> Channel:
    """Changes a channel's settings, members and roster. A null resets a field to its default."""
    ctx.lock_directory()
    channel_id = channel_access(ctx.db, caller, name).channel.id
    with changing_access(ctx, [channel_id]), lock_channel_as(ctx, caller, name) as locked:
        require_changeable(locked, caller)
        old = channel_fields(ctx.db, locked.channel)
        spec = validated(ChannelSpec, merged(_without_leavers(old, changes), changes))
        if spec.name != old["name"]:
            raise Invalid.at("name", "cannot be changed")
        if locked.channel.parent_id and spec.max_unattended_turns != old["max_unattended_turns"]:
            raise Invalid.at(
                "max_unattended_turns", "a task shares it with the channel that opened it, so set it there"
            )
        owner = spec.owner or old["owner"]
        if spec.issue_label and owner != old["owner"] and not caller.admin:
            raise Invalid.at("issue_label", "issues would start work in the new owner's name, so clear it first")
        joining = [agent for agent in spec.agents if agent not in old["agents"]]
        _check_names(ctx, caller, spec, owner, joining)
        _check_projects(ctx, caller, [name for name in spec.projects if name not in old["projects"]])
        if spec.issue_label and spec.issue_label != old["issue_label"]:
            _check_label(ctx, caller, spec.projects)
        members = [human.handle for human in ctx.db.find(Human, handle=(owner, *spec.members), disabled_at=None)]
        new = spec.model_dump() | {"owner": owner, "members": members}
        if changed := [field for field in old if old[field] != new[field]]:
            with lock_active_threads(locked) as threads:
                _change(locked, threads, caller, spec, owner)
                require_one_workspace(locked)
                if checks_reads:
                    require_readable(ctx.db, locked.channel, old)
                for each in (locked, *threads):
                    if {"projects", "checkouts"} & set(changed):
                        retire_all(each, "the channel's projects changed")
                    each.emit(events.ChannelUpdated(by=caller.handle, changed=changed))
            values = {field: new[field] for field in changed if field not in ("goal", "context")}
            locked.audit(caller.handle, "channel.changed", subject=None, changed=changed, **values)
            if {"budget_tokens", "budget_usd"} & set(changed):
                channel_budget_changed(locked)
            if "max_unattended_turns" in changed:
                _share_unattended_limit(locked)
            # Kick off in a non-admin's own name, or by handing the channel over they could act as its new owner.
            kick_off(locked, joining, owner if caller.admin else caller.handle)
    return locked.channel


def require_changeable(locked: LockedChannel, caller: Caller) -> None:
    require_manager(caller, locked.channel.owner, "change the channel")
    if is_thread(locked.channel):
        raise Conflict(f"a thread has the settings of its channel; change #{home_of(locked.db, locked.channel).name}")


def _change(locked: LockedChannel, threads: list[LockedChannel], caller: Caller, spec: ChannelSpec, owner: str) -> None:
    if (spec.secretary if spec.mode == "secretary" else None) != locked.secretary:
        what = "mode" if spec.mode != locked.channel.mode else "Secretary"
        stop = StopCause(caller.handle, "mode_changed" if what == "mode" else "secretary_changed")
        for each in (locked, *threads):
            if (work := cancel_unfinished_work(each, unfinished_work(each), stop)).agents:
                stopped = f"{join_mentions(work.agents)}{work.and_jobs}"
                each.note(f"{subject_for(caller.handle)} changed the {what}, which stopped {stopped}.")
        cancel_debts_with_threads(locked)
        # A status that was set backstage must not show once its agent works in the front lane.
        here = _ENTRIES.c.channel_id.in_(ids_with_threads(locked.id))
        locked.db.connection.execute(_ENTRIES.update().where(here).values(status=""))
    leaving = [agent for agent in locked.agents if agent not in spec.agents]
    remove_from_roster(locked, threads, leaving, caller.handle)
    locked.reload(locked.db.update(locked.channel, **_columns(spec, owner)))
    _set_members(locked, {owner, *spec.members})
    set_roster(locked, spec.agents)
    cancel_debts_of_leavers(locked)
    for thread in threads:
        thread.reread()


def _share_unattended_limit(locked: LockedChannel) -> None:
    """Copies a channel's `max_unattended_turns` to its tasks, so that each shows the limit that applies to it."""
    for task in locked.db.find(Channel, root_message_id=None):
        if task.parent_id and root_of(locked.db, task).id == locked.id:
            row = locked.ctx.lock_channel_row(task.id)
            locked.db.update(row, max_unattended_turns=locked.channel.max_unattended_turns)


def _without_leavers(old: dict[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    """Returns the old settings, with the lead or Secretary cleared if the new roster drops that agent."""
    roster = changes.get("agents")
    if not isinstance(roster, list):
        return old
    staying = {tidy_handle(str(handle)) for handle in roster}
    return old | {role: None for role in ("lead", "secretary") if old[role] not in staying}


def _check_names(ctx: ActionContext, caller: Caller, spec: ChannelSpec, owner: str, joining: list[str]) -> None:
    require_humans(ctx, "owner", [owner])
    if ctx.db.one(Human, handle=owner).disabled_at:
        raise Invalid.at("owner", f"@{owner} is disabled")
    require_humans(ctx, "members", spec.members)
    require_skills(ctx, spec.skills)
    for handle in joining:
        if (agent := ctx.db.first(Agent, handle=handle)) is None:
            hint = did_you_mean(handle, (known.handle for known in ctx.db.find(Agent)))
            raise Invalid.at("agents", f"there is no agent {handle!r}{hint}")
        if not caller.admin and not may_use(caller.handle, agent.users):
            raise Forbidden.at("agents", f"you are not one of @{handle}'s users, so you may not add it")


def _check_projects(ctx: ActionContext, caller: Caller, added: list[str]) -> None:
    for name in added:
        if (project := ctx.db.first(Project, name=name)) is None:
            hint = did_you_mean(name, (known.name for known in ctx.db.find(Project)))
            raise Invalid.at("projects", f"there is no project {name!r}{hint}")
        if not caller.admin and not may_use(caller.handle, project.users):
            raise Forbidden.at("projects", f"you are not one of the users of {name!r}, so you may not add it")


def _check_label(ctx: ActionContext, caller: Caller, projects: list[str]) -> None:
    """A label has a project's token read issues and comment on them, with no approval."""
    for project in () if caller.admin else ctx.db.find(Project, name=tuple(projects)):
        if not may_use(caller.handle, project.users):
            raise Forbidden.at(
                "issue_label", f"you are not one of the users of {project.name!r}, so you may not set it"
            )


def _columns(spec: ChannelSpec, owner: str) -> dict[str, Any]:
    return spec.model_dump(exclude={"agents", "members"}) | {"owner": owner}


def _set_members(locked: LockedChannel, members: set[str]) -> None:
    """Replaces a channel's members. Those who leave no longer follow its threads.

    A disabled person is not in `locked.members`, so their membership stays for when they are enabled again.
    """
    if leaving := locked.members.keys() - members:
        here = _MEMBERSHIPS.c.channel_id.in_(ids_with_threads(locked.id))
        locked.db.connection.execute(_MEMBERSHIPS.delete().where(here, _MEMBERSHIPS.c.human.in_(leaving)))
    for human in members - {each.human for each in locked.db.find(Membership, channel_id=locked.id)}:
        locked.db.insert(Membership, channel_id=locked.id, human=human)
    locked.reload(locked.channel)
