"""Reads projects, and channels' workspaces."""

from typing import Any

from orchestra.core.errors import NotFound
from orchestra.core.names import CHANNEL_NAME, tidy_channel_name
from orchestra.core.people.permissions import Caller
from orchestra.core.projects.forges import forge_of
from orchestra.core.projects.remotes import branch_of
from orchestra.core.secrets.secret_values import secrets_among
from orchestra.protocol import projects as wire
from orchestra.protocol.remotes import ProjectOrder, Remote
from orchestra.queries.access import ChannelAccess
from orchestra.queries.directory import runners_of
from orchestra.schemas.projects import CheckoutView, ProjectSpec, ProjectView, WorkspaceView
from orchestra.store.rows import Reader, select_by
from orchestra.store.tables import Agent, Channel, Checkout, Host, Project, RosterEntry, Turn, Workspace, table_of
from orchestra.store.vault import Vault

_THREADS_WITH_WORKSPACES = (
    select_by(Channel, "parent_id")
    .join(table_of(Workspace))
    .where(table_of(Channel).c.root_message_id.is_not(None))
    .order_by(table_of(Channel).c.id)
)


def project_named(db: Reader, typed: str) -> Project:
    name = tidy_channel_name(typed)
    if CHANNEL_NAME.fullmatch(name) and (project := db.first(Project, name=name)):
        return project
    raise NotFound(f"there is no project {name[:70]!r}")


def projects_of(db: Reader, channel: Channel) -> list[Project]:
    return db.find(Project, name=tuple(channel.projects)) if channel.projects else []


def project_fields(project: Project) -> dict[str, Any]:
    """Returns a project's settings as the fields of a `ProjectSpec`, without its credential or the values of `env`."""
    fields = {name: getattr(project, name) for name in ProjectSpec.model_fields if name != "credential"}
    return fields | {"env": dict.fromkeys(project.env)}


def project_view(project: Project, caller: Caller) -> ProjectView:
    if caller.admin:
        forge = forge_of(project, project.detected_api)
        return ProjectView(
            **project_fields(project),
            has_credential=project.sealed_credential is not None,
            effective_forge=forge.kind if forge else None,
            effective_forge_api=forge.url if forge else None,
        )
    return ProjectView(name=project.name, base=project.base, network=project.network, users=project.users)


def projects(db: Reader, caller: Caller) -> list[ProjectView]:
    return [project_view(each, caller) for each in sorted(db.find(Project), key=lambda each: each.created_at)]


def channels_with(db: Reader, project: str) -> list[Channel]:
    """Returns the channels that have a project, without their threads."""
    return [channel for channel in db.find(Channel, root_message_id=None) if project in channel.projects]


def threads_with_workspaces(db: Reader, channel_id: int) -> list[Channel]:
    return db.select(Channel, _THREADS_WITH_WORKSPACES, parent_id=channel_id)


def remote_of(vault: Vault, project: Project) -> Remote:
    credential = project.sealed_credential and vault.unseal(project.sealed_credential)
    remote = Remote(source=project.source, base=project.base, credential=credential)
    return remote.on(forge_of(project, project.detected_api))


def project_orders(db: Reader, vault: Vault, channel: Channel) -> list[ProjectOrder]:
    """Describes a channel's projects for the host of its workspace, with their secrets decrypted."""
    published = {row.project: row.published for row in db.find(Checkout, channel_id=channel.id)}
    return [
        ProjectOrder(
            name=project.name,
            remote=remote_of(vault, project),
            setup=project.setup,
            checks=project.checks,
            env={name: vault.unseal(sealed) for name, sealed in project.env.items()},
            mounts=project.mounts,
            network=project.network,
            published=published.get(project.name),
        )
        for project in projects_of(db, channel)
    ]


def agents_secrets(db: Reader, vault: Vault, workspace: Workspace) -> list[str]:
    """Returns the secrets in coding agents' environments, which they could have written into a workspace's files.

    It covers only the agents that the workspace's host runs, whose secrets that host knows already.
    """
    runners = [runner for agent in _agents_at(db, workspace) for runner in runners_of(agent)]
    return [secret for runner in runners for secret in secrets_among(vault.unseal_settings(runner).get("env", {}))]


def passed_variables(db: Reader, workspace: Workspace) -> list[str]:
    """Returns the names of the environment variables that a workspace's coding agents inherit from their host."""
    runners = [runner for agent in _agents_at(db, workspace) for runner in runners_of(agent)]
    return [name for runner in runners for name in runner.get("pass_env", ())]


def _agents_at(db: Reader, workspace: Workspace) -> list[Agent]:
    handles = tuple(entry.agent for entry in db.find(RosterEntry, channel_id=workspace.channel_id))
    return db.find(Agent, handle=handles, host=db.one(Host, key=workspace.host).name)


def checkouts_on_host(db: Reader, channel_id: int) -> list[wire.CheckoutRef]:
    return [
        wire.CheckoutRef(project=row.project, source=project.source, base=project.base, published=row.published)
        for row in db.find(Checkout, channel_id=channel_id)
        for project in db.find(Project, name=row.project)
    ]


def workspace_view(db: Reader, access: ChannelAccess) -> WorkspaceView:
    channel = access.channel
    workspace = db.first(Workspace, channel_id=channel.id)
    host = db.one(Host, key=workspace.host) if workspace else None
    return WorkspaceView(
        state=workspace.state if workspace else None,
        host=host.name if host else None,
        host_id=host.host_id if host else None,
        online=bool(host and host.connected),
        left=workspace.left if workspace and access.reads_workspace else [],
        checkouts=[_checkout_view(db, access, project) for project in projects_of(db, channel)],
    )


def _checkout_view(db: Reader, access: ChannelAccess, project: Project) -> CheckoutView:
    channel = access.channel
    row = db.first(Checkout, channel_id=channel.id, project=project.name)
    is_cut_short = row and row.state in ("cloning", "installing") and db.one(Turn, id=row.turn_id).ended_at
    return CheckoutView(
        project=project.name,
        branch=branch_of(channel.name),
        base=project.base,
        state=row.state if row and not is_cut_short else None,
        output=row.output if row and access.reads_workspace else "",
        published=row.published if row else None,
        pull_request=row.pull_request if row else None,
    )
