"""Applies a crew file: all of it, or nothing.

A file owns the fields that it sets. One that it set last time and no longer has goes back to its default; one that
it never set, such as members who were added in the page, is left alone.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from pydantic import BaseModel

from orchestra.actions.act import Act
from orchestra.actions.agents import change_agent, create_agent, require_fit
from orchestra.actions.automation import remove
from orchestra.actions.channels import create_channel, update_channel
from orchestra.actions.projects import changed_spec, remote_to_check, save_project
from orchestra.actions.schedules import create_schedule, update_schedule
from orchestra.core.access import OPERATOR
from orchestra.core.errors import Invalid, Refusal
from orchestra.feed.directory import channel_fields, humans
from orchestra.protocol.remotes import Remote
from orchestra.schemas.automation import ScheduleSpec
from orchestra.schemas.crew_file import CrewFile
from orchestra.schemas.projects import ProjectSpec
from orchestra.schemas.specs import AgentSpec, ChannelSpec
from orchestra.store.automation import Schedule
from orchestra.store.directory import Agent, Channel
from orchestra.store.projects import Project
from orchestra.store.rows import Reader
from orchestra.store.vault import Vault

# The one part of a runner that lasts when the rest is replaced, because it may have been entered in the page.
_KEY = "runner.api_key"


@dataclass(frozen=True)
class ProjectPlan:
    """What a project of the file would become. Its `remote` is to be checked before it is applied."""

    spec: ProjectSpec
    old: Project | None
    remote: Remote | None
    applied: list[str]


def plan_projects(db: Reader, vault: Vault, crew: CrewFile) -> list[ProjectPlan]:
    plans = []
    for given in crew.projects:
        with at(f"projects.{given.name}"):
            old = db.first(Project, name=given.name)
            spec = changed_spec(vault, old, _changes(given, old.applied)) if old else given
            plans.append(ProjectPlan(spec, old, remote_to_check(vault, spec, old), sorted(given.model_fields_set)))
    return plans


def apply_crew_file(act: Act, crew: CrewFile, projects: Sequence[ProjectPlan] = ()) -> list[str]:
    """Returns a line for each project, agent, channel and schedule, saying what became of it."""
    act.lock_directory()
    lines = []
    for plan in projects:
        with at(f"projects.{plan.spec.name}"):
            project = save_project(act, OPERATOR, plan.spec, plan.old)
            act.db.update(project, applied=plan.applied)
            lines.append(f"project {project.name}: {_outcome(plan.old, project)}")
    for agent in crew.agents:
        with at(f"agents.{agent.handle}"):
            lines.append(f"agent {agent.handle}: {_apply_agent(act, agent)}")
    for channel in crew.channels:
        with at(f"channels.{channel.name}"):
            lines.append(f"channel {channel.name}: {_apply_channel(act, channel)}")
        lines += _apply_schedules(act, channel.name, crew.schedules.get(channel.name, []))
    for agent in crew.agents:
        with at(f"agents.{agent.handle}"):
            require_fit(act, agent.handle)
    return lines


def _outcome(old: object, new: object) -> str:
    return "created" if old is None else "unchanged" if new == old else "updated"


def _apply_agent(act: Act, spec: AgentSpec) -> str:
    old = act.db.first(Agent, handle=spec.handle)
    agent = None
    if old:
        changes = _changes(spec, [field for field in old.applied if field != _KEY])
        if _KEY in old.applied and spec.runner.kind == "model":
            changes["runner"].setdefault("api_key", None)
        agent = change_agent(act, OPERATOR, old.handle, changes)
    applied = sorted(spec.model_fields_set) + ([_KEY] if "api_key" in spec.runner.model_fields_set else [])
    act.db.update(agent or create_agent(act, OPERATOR, spec), applied=applied)
    return _outcome(old, agent)


def _apply_channel(act: Act, spec: ChannelSpec) -> str:
    if old := act.db.first(Channel, name=spec.name):
        before = channel_fields(act.db, old)
        channel = update_channel(act, OPERATOR, old.name, _changes(spec, old.applied))
        outcome = "unchanged" if channel_fields(act.db, channel) == before else "updated"
    else:
        owner = spec.owner or next((human.handle for human in humans(act.db) if human.admin), None)
        if owner is None:
            raise Invalid("owner: there is no admin yet to own it. Add one with `orchestra user add HANDLE --admin`")
        channel, outcome = create_channel(act, OPERATOR, spec.model_copy(update={"owner": owner})), "created"
    act.db.update(channel, applied=sorted(spec.model_fields_set))
    return outcome


def _apply_schedules(act: Act, channel: str, specs: list[ScheduleSpec]) -> Iterator[str]:
    """One that a file made and no longer has is deleted, or it would go on spending."""
    known = {row.name: row for row in act.db.find(Schedule, channel_id=act.db.one(Channel, name=channel).id)}
    for name in sorted(known.keys() - {spec.name for spec in specs}):
        if known[name].applied:
            remove(act, OPERATOR, channel, Schedule, name)
            yield f"schedule {channel}/{name}: deleted"
    for spec in specs:
        with at(f"channels.{channel}.schedules.{spec.name}"):
            if old := known.get(spec.name):
                changes = _changes(spec, [*old.applied, "cron", "quiet_minutes"])
                schedule = update_schedule(act, OPERATOR, channel, spec.name, changes)
            else:
                schedule = create_schedule(act, OPERATOR, channel, spec)
        act.db.update(schedule, applied=sorted(spec.model_fields_set))
        yield f"schedule {channel}/{spec.name}: {_outcome(old, schedule)}"


def _changes(spec: BaseModel, applied: list[str]) -> dict[str, Any]:
    return dict.fromkeys(applied) | spec.model_dump(exclude_unset=True)


@contextmanager
def at(place: str) -> Iterator[None]:
    try:
        yield
    except Refusal as refusal:
        names_a_field = str(refusal).partition(" ")[0].endswith(":")
        raise type(refusal)(f"{place}{'.' if names_a_field else ': '}{refusal}") from None
