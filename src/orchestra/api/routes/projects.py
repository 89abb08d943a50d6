"""Routes for projects and channels' workspaces."""

from orchestra.actions import edits, projects
from orchestra.actions.channels import workspaces
from orchestra.api.operations import ApiCall, Operations
from orchestra.core.errors import Invalid, NotFound
from orchestra.core.names import tidy_channel_name
from orchestra.core.people.permissions import require_admin
from orchestra.core.secrets.secret_values import secrets_of_project
from orchestra.git.check_remote import check_remote
from orchestra.protocol.projects import CHANGES, CHECK_REMOTE, ChangesQuery, CheckoutRef, WorkspaceChanges
from orchestra.queries import projects as project_queries
from orchestra.queries.access import ChannelAccess
from orchestra.queries.channels.workspace_files import require_changes_reader
from orchestra.queries.paging import slice_of
from orchestra.schemas.projects import Move, ProjectChanges, ProjectSpec, ProjectView, WorkspaceView
from orchestra.schemas.requests import Paging
from orchestra.schemas.views import Page
from orchestra.store.rows import Reader
from orchestra.store.tables import Project, Workspace
from orchestra.store.vault import Vault

route = Operations()

_HOST_TIMEOUT_S = 60


@route("GET", "/projects")
async def list_projects(call: ApiCall, query: Paging) -> Page[ProjectView]:
    """Lists every project."""
    return slice_of(await call.read(project_queries.projects, call.caller), query.after, query.limit)


@route("POST", "/projects", 201)
async def create_project(call: ApiCall, body: ProjectSpec) -> ProjectView:
    """Registers a project, after checking its address, credential and base branch against the remote. For admins."""
    require_admin(call.caller, "register projects")
    spec, detected_api = await _checked(call, body, None)
    return project_queries.project_view(await call.do(projects.save_project, spec, None, detected_api), call.caller)


@route("GET", "/projects/{project}")
async def get_project(call: ApiCall, project: str) -> ProjectView:
    """Returns a project's settings, without its secrets."""
    return project_queries.project_view(await call.read(project_queries.project_named, project), call.caller)


@route("PATCH", "/projects/{project}")
async def update_project(call: ApiCall, project: str, body: ProjectChanges) -> ProjectView:
    """Changes a project. For admins. The agents that work on it are restarted."""
    require_admin(call.caller, "change projects")
    old = await call.read(project_queries.project_named, project)
    changes = body.edit.over(project_queries.project_fields(old))
    spec, detected_api = await _checked(call, projects.changed_spec(call.server.actions.vault, old, changes), old)
    saved = await call.do(edits.edit_project, spec, old, body.edit, detected_api)
    return project_queries.project_view(saved, call.caller)


@route("DELETE", "/projects/{project}")
async def delete_project(call: ApiCall, project: str) -> None:
    """Deletes a project and its credential, unless a channel still works on it. For admins."""
    await call.do(projects.delete_project, project)


@route("GET", "/channels/{name}/workspace")
async def get_workspace(call: ApiCall, name: str) -> WorkspaceView:
    """Returns which host has the channel's workspace, and the state of each project's checkout."""
    return await call.read_in(name, project_queries.workspace_view)


@route("POST", "/channels/{name}/workspace/move")
async def move_workspace(call: ApiCall, name: str, body: Move) -> WorkspaceView:
    """Gives the channel a new workspace on another host, starting from the work that was published. For admins."""
    await call.do(workspaces.move_workspace, name, body.host_id)
    return await call.read_in(name, project_queries.workspace_view)


@route("POST", "/channels/{name}/workspace/discard")
async def discard_workspace(call: ApiCall, name: str) -> WorkspaceView:
    """Deletes a closed channel's workspace, with whatever is left in it. For its owner and admins."""
    await call.do(workspaces.discard_workspace, name)
    return await call.read_in(name, project_queries.workspace_view)


@route("GET", "/channels/{name}/changes/{project}")
async def get_changes(call: ApiCall, name: str, project: str) -> WorkspaceChanges:
    """Returns the commits and the diff of a project's branches in the channel, read from the workspace's host.

    In Secretary mode they are backstage. A member who is asked to approve a publish gets what is committed on the
    channel's branch, until the card is decided.
    """
    host, query = await call.read_in(name, _changes_query, call.server.actions.vault, tidy_channel_name(project))
    if not host:
        return WorkspaceChanges(branches=[])
    return await call.server.host_registry.ask(host, CHANGES, query, _HOST_TIMEOUT_S)


async def _checked(call: ApiCall, spec: ProjectSpec, old: Project | None) -> tuple[ProjectSpec, str | None]:
    """Tries the remote, if it is new or changed, and returns the project with the base found, and the API detected."""
    if check := projects.remote_to_check(call.server.actions.vault, spec, old):
        if spec.check_on:
            verdict = await call.server.host_registry.ask(spec.check_on, CHECK_REMOTE, check, _HOST_TIMEOUT_S)
        else:
            verdict = await check_remote(check)
        if verdict.fault:
            raise Invalid.at(verdict.field, verdict.fault)
        return spec.model_copy(update={"base": verdict.base}), verdict.detected_api
    return spec, None


def _changes_query(db: Reader, access: ChannelAccess, vault: Vault, project: str) -> tuple[str | None, ChangesQuery]:
    require_changes_reader(db, access, project)
    orders = project_queries.project_orders(db, vault, access.channel)
    if (order := next((order for order in orders if order.name == project), None)) is None:
        raise NotFound(f"there is no project {project[:70]!r} in this channel")
    workspace = db.first(Workspace, channel_id=access.channel.id)
    secrets = [secret for each in orders for secret in secrets_of_project(each.env)]
    query = ChangesQuery(
        channel=access.channel.name,
        checkout=CheckoutRef(
            project=project, source=order.remote.source, base=order.remote.base or "", published=order.published
        ),
        only_publishable=not access.reads_workspace,
        secrets=[*secrets, *project_queries.agents_secrets(db, vault, workspace)] if workspace else [],
        passed_variables=project_queries.passed_variables(db, workspace) if workspace else [],
    )
    return workspace.host if workspace else None, query
