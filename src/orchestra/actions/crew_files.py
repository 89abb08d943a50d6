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
from orchestra.actions.channels import create_channel, update_channel
from orchestra.actions.projects import changed_spec, remote_to_check, save_project
from orchestra.core.access import OPERATOR
from orchestra.core.errors import Invalid, Refusal
from orchestra.feed.directory import channel_fields, humans
from orchestra.protocol.remotes import Remote
from orchestra.schemas.crew_file import CrewFile
from orchestra.schemas.projects import ProjectSpec
from orchestra.schemas.specs import AgentSpec, ChannelSpec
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
    """Returns a line for each project, agent and channel, saying what became of it."""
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


def _changes(spec: BaseModel, applied: list[str]) -> dict[str, Any]:
    return dict.fromkeys(applied) | spec.model_dump(exclude_unset=True)


@contextmanager
def at(place: str) -> Iterator[None]:
    try:
        yield
    except Refusal as refusal:
        names_a_field = str(refusal).partition(" ")[0].endswith(":")
        raise type(refusal)(f"{place}{'.' if names_a_field else ': '}{refusal}") from None
