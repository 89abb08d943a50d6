"""Checks who may read a workspace's content, and gathers what its host needs to be asked for it."""

from dataclasses import dataclass

from orchestra.core.errors import Forbidden
from orchestra.core.secrets.secret_values import secrets_of_project
from orchestra.protocol.workspace_files import PathQuery
from orchestra.queries.access import ChannelAccess
from orchestra.queries.approvals import agents_of_cards, may_decide_card, pending_cards
from orchestra.queries.channels.workspace_status import was_freed
from orchestra.queries.projects import agents_secrets, passed_variables, projects_of
from orchestra.schemas.workspace_files import WorkspacePresence
from orchestra.store.rows import Reader
from orchestra.store.tables import Workspace
from orchestra.store.vault import Vault


@dataclass(frozen=True)
class PathOnHost:
    presence: WorkspacePresence
    # The key of the workspace's host, if there is a workspace.
    host: str | None
    query: PathQuery


def require_workspace_reader(_: Reader, access: ChannelAccess) -> None:
    if not access.reads_workspace:
        raise Forbidden("in Secretary mode the workspace is backstage, which is for admins and the channel's owner")


def require_changes_reader(db: Reader, access: ChannelAccess, project: str) -> None:
    """Refuses a caller who may not read the workspace, unless they are being asked to approve this project's push."""
    if access.reads_workspace:
        return
    cards = [it for it in pending_cards(db, access.channel.id) if (it.publication or {}).get("project") == project]
    agents = agents_of_cards(db, cards)
    if not any(may_decide_card(db, access, card, agents[card.agent]) for card in cards):
        require_workspace_reader(db, access)


def path_on_host(db: Reader, access: ChannelAccess, vault: Vault, path: str) -> PathOnHost:
    require_workspace_reader(db, access)
    channel, workspace = access.channel, db.first(Workspace, channel_id=access.channel.id)
    # The copies may be of backstage files, also after the channel has left Secretary mode.
    query = PathQuery(channel=channel.name, path=path, with_attachments=access.reads_backstage)
    if workspace is None:
        return PathOnHost("freed" if was_freed(db, channel) else "not_made", None, query)
    envs = [{name: vault.unseal(sealed) for name, sealed in each.env.items()} for each in projects_of(db, channel)]
    secrets = [*(secret for env in envs for secret in secrets_of_project(env)), *agents_secrets(db, vault, workspace)]
    masked = query.model_copy(update={"secrets": secrets, "passed_variables": passed_variables(db, workspace)})
    return PathOnHost("present", workspace.host, masked)
