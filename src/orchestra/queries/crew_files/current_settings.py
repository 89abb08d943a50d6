"""Gives the settings of everything that a crew file describes in one form, from a file or from the database.

In that form every secret is a `Secret`, which never prints, and a table that is empty is None. Fallbacks are a table
keyed by position, and an `extra_body` is `Verbatim`.
"""

from collections.abc import Callable, Iterable, Mapping
from functools import partial
from typing import Any

import sqlalchemy as sa
from pydantic import BaseModel

from orchestra.core.crew_file_values import Secret, Verbatim, without_nulls
from orchestra.core.errors import Unavailable
from orchestra.core.people.permissions import OPERATOR
from orchestra.core.webhooks.conditions import without_null
from orchestra.queries.access import digest
from orchestra.queries.directory import channel_fields
from orchestra.queries.projects import project_fields
from orchestra.queries.providers import provider_fields
from orchestra.queries.skills.versions import exported, skills, stored_file, version_of
from orchestra.schemas.automation import IncomingSpec, IncomingTable, OutgoingSpec, ScheduleSpec
from orchestra.schemas.crew_file import CrewFile, secret_slots
from orchestra.schemas.skills import SkillFile, SkillSpec
from orchestra.schemas.specs import AgentSpec
from orchestra.store.rows import Reader
from orchestra.store.tables import (
    Agent,
    AuditEntry,
    Channel,
    IncomingWebhook,
    OutgoingWebhook,
    Project,
    Provider,
    Schedule,
    SkillVersion,
    table_of,
)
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
    if isinstance(spec, IncomingSpec | OutgoingSpec):
        if isinstance(spec, IncomingTable) and spec.secret:
            fields["secret"] = digest(spec.secret)
        return _of_webhook(fields, Secret)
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


def incoming_settings(vault: Vault, webhook: IncomingWebhook) -> Settings:
    """Returns an incoming webhook's fields. Of the secret in its address there is only a hash to compare."""
    fields = {name: getattr(webhook, name) for name in IncomingSpec.model_fields if name != "signing_secret"}
    fields["signing_secret"] = webhook.sealed_signing_secret
    return _of_webhook(fields, partial(_opened, vault)) | {"secret": Secret(webhook.digest)}


def outgoing_settings(vault: Vault, webhook: OutgoingWebhook) -> Settings:
    fields = {name: getattr(webhook, name) for name in OutgoingSpec.model_fields if name != "url"}
    return _of_webhook(fields | {"url": webhook.sealed_url, "secret": webhook.sealed_secret}, partial(_opened, vault))


def new_outgoing_urls(db: Reader, vault: Vault, crew: CrewFile) -> dict[str, str]:
    """Returns the URLs that a file's outgoing webhooks do not have yet, by their places in the file."""
    urls = {}
    for name, specs in crew.outgoing.items():
        channel = db.first(Channel, name=name)
        for spec in specs:
            old = db.first(OutgoingWebhook, channel_id=channel.id, name=spec.name) if channel else None
            is_stored = ("url",) in crew.stored.get(("outgoing_webhooks", f"{name}/{spec.name}"), ())
            if not is_stored and not (old and _opened(vault, old.sealed_url).text == spec.url):
                urls[f"channels.{name}.outgoing_webhooks.{spec.name}.url"] = spec.url
    return urls


def installation_settings(db: Reader, vault: Vault) -> dict[str, dict[str, Settings]]:
    """Returns the installation's settings by section and name, as a crew file would have them.

    Closed channels, direct conversations and the tasks that agents opened are left out.
    """
    channels = {}
    for channel in db.find(Channel, status="open", opened_by=None, root_message_id=None, direct_agent=None):
        incoming, outgoing = (
            db.find(IncomingWebhook, channel_id=channel.id),
            db.find(OutgoingWebhook, channel_id=channel.id),
        )
        channels[channel.name] = channel_fields(db, channel) | {
            "schedules": {row.name: schedule_settings(row) for row in db.find(Schedule, channel_id=channel.id)},
            "incoming_webhooks": {row.name: incoming_settings(vault, row) for row in incoming},
            "outgoing_webhooks": {row.name: outgoing_settings(vault, row) for row in outgoing},
        }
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
    # The log names an incoming webhook's secret by its column.
    return {"secret" if name == "digest" else name for name in fields}


def _unsealed(vault: Vault, fields: Mapping[str, Any]) -> Settings:
    return _with_secrets(fields, partial(_opened, vault))


def _opened(vault: Vault, sealed: str) -> Secret:
    try:
        return Secret(vault.unseal(sealed))
    except Unavailable:
        return Secret(None)


def _of_webhook(fields: Settings, secret: Callable[[str], Secret]) -> Settings:
    for name in fields.keys() & {"secret", "signing_secret", "url"}:
        fields[name] = secret(fields[name]) if fields[name] else None
    if "when" in fields:
        # Conditions are one value, since a mixture of two sets of them may match nothing.
        fields["when"] = Verbatim(without_null(fields["when"])) if fields["when"] else None
    return fields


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
