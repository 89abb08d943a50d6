"""Gives the settings of everything that a crew file describes in one form, from a file or from the database.

In that form every secret is a `Secret`, which never prints, and a table that is empty is None. Fallbacks are a table
keyed by position, and an `extra_body` is `Verbatim`.
"""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

import sqlalchemy as sa
from pydantic import BaseModel

from orchestra.core.crew_file_values import Secret, Verbatim, without_nulls
from orchestra.core.errors import Unavailable
from orchestra.core.people.permissions import OPERATOR
from orchestra.queries.directory import channel_fields
from orchestra.queries.projects import project_fields
from orchestra.queries.providers import provider_fields
from orchestra.queries.skills.versions import exported, skills, stored_file, version_of
from orchestra.schemas.automation import ScheduleSpec
from orchestra.schemas.crew_file import secret_slots
from orchestra.schemas.skills import SkillFile, SkillSpec
from orchestra.schemas.specs import AgentSpec
from orchestra.store.rows import Reader
from orchestra.store.tables import Agent, AuditEntry, Channel, Project, Provider, Schedule, SkillVersion, table_of
from orchestra.store.tables.directory import Kind
from orchestra.store.vault import Vault

Settings = dict[str, Any]

_AUDIT = table_of(AuditEntry)
# The audit entries that change a channel's fields without listing them.
_IMPLIED_CHANGES = {"channel.joined": {"members"}, "person.disabled": {"owner", "members"}}


def file_settings(spec: BaseModel) -> Settings:
    """Returns the fields that one table of a crew file sets."""
    fields = spec.model_dump(mode="json", include=spec.model_fields_set)
    if isinstance(spec, AgentSpec):
        fields |= spec.model_dump(mode="json", include={"runner", "fallbacks", "mcp_servers"}, exclude_defaults=True)
    return _with_secrets(fields, Secret)


def agent_settings(vault: Vault, agent: Agent) -> Settings:
    fields = {name: getattr(agent, name) for name in AgentSpec.model_fields}
    return _unsealed(vault, fields | {"runner": agent.runner | {"api_key": agent.sealed_api_key}})


def project_settings(vault: Vault, project: Project) -> Settings:
    return _unsealed(vault, project_fields(project) | {"env": project.env, "credential": project.sealed_credential})


def provider_settings(vault: Vault, provider: Provider) -> Settings:
    secrets = {"api_key": provider.sealed_api_key, "headers": provider.headers}
    return _unsealed(vault, provider_fields(provider) | secrets)


def skill_settings(skill: SkillVersion | SkillSpec) -> Settings:
    """Returns a skill's fields. Each file is one value, which holds its digest and not its bytes."""
    files: dict[str, Verbatim] = {}
    for path, file in skill.files.items():
        stored = stored_file(file.data or b"", executable=file.executable) if isinstance(file, SkillFile) else file
        files[path] = Verbatim({"size": stored["size"], "executable": stored["executable"], "digest": stored["digest"]})
    return {name: getattr(skill, name) for name in SkillSpec.model_fields} | {"files": files or None}


def schedule_settings(schedule: Schedule) -> Settings:
    return {name: getattr(schedule, name) for name in ScheduleSpec.model_fields}


def installation_settings(db: Reader, vault: Vault) -> dict[str, dict[str, Settings]]:
    """Returns the installation's settings by section and name, as a crew file would have them.

    Closed channels, direct conversations and the tasks that agents opened are left out.
    """
    channels = {}
    for channel in db.find(Channel, status="open", opened_by=None, root_message_id=None, direct_agent=None):
        schedules = {row.name: schedule_settings(row) for row in db.find(Schedule, channel_id=channel.id)}
        channels[channel.name] = channel_fields(db, channel) | {"schedules": schedules}
    return {
        "providers": {provider.name: provider_settings(vault, provider) for provider in db.find(Provider)},
        "projects": {project.name: project_settings(vault, project) for project in db.find(Project)},
        "skills": {skill.name: exported(db, version_of(db, skill.name)) for skill in skills(db)},
        "agents": {agent.handle: agent_settings(vault, agent) for agent in db.find(Agent, deleted_at=None)},
        "channels": channels,
    }


def changed_by_people(db: Reader, kind: Kind, name: str, doubtful: Iterable[str] = ()) -> set[str]:
    """Returns the fields whose last change, by the audit log, came from a person and not from a crew file.

    If the log does not go back to the thing's creation, the `doubtful` fields count too, until a file changes them.
    """
    channel, _, subject = name.rpartition("/")
    about = {"channel": name} if kind == "channel" else {"channel": channel or None, "subject": subject}
    verbs = [f"{kind}.{verb}" for verb in ("created", "changed", "updated", "joined")]
    entries = db.select(AuditEntry, sa.select(_AUDIT).filter_by(**about).where(_AUDIT.c.what.in_(verbs)))
    if kind == "channel":
        entries += [each for each in db.find(AuditEntry, what="person.disabled") if name in each.detail["channels"]]
    fields = set(doubtful)
    for entry in sorted(entries, key=lambda each: each.id):
        if entry.what == f"{kind}.created":
            fields = set()
        elif entry.what in _IMPLIED_CHANGES:
            fields |= _IMPLIED_CHANGES[entry.what]
        elif entry.actor == OPERATOR.handle:
            fields -= set(entry.detail["changed"])
        else:
            fields |= set(entry.detail["changed"])
    return fields


def _unsealed(vault: Vault, fields: Mapping[str, Any]) -> Settings:
    def secret(sealed: str) -> Secret:
        try:
            return Secret(vault.unseal(sealed))
        except Unavailable:
            return Secret(None)

    return _with_secrets(fields, secret)


def _with_secrets(fields: Mapping[str, Any], secret: Callable[[str], Secret]) -> Settings:
    fields = dict(fields)
    if "runner" in fields:
        fields["runner"] = _runner(fields["runner"])
    if "fallbacks" in fields:
        fields["fallbacks"] = {str(position): _runner(each) for position, each in enumerate(fields["fallbacks"])}
    settings = {name: without_nulls(value) for name, value in fields.items()}
    for _, table, key in secret_slots(settings):
        table[key] = table[key] if table[key] is None else secret(table[key])
    return settings


def _runner(settings: Settings) -> Settings:
    return settings | ({"extra_body": Verbatim(settings["extra_body"])} if "extra_body" in settings else {})
