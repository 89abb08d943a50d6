"""The link's methods for projects and workspaces."""

from typing import Annotated, Literal

from pydantic import Field

from orchestra.core.types import CheckoutState
from orchestra.protocol.history import Text, Wire
from orchestra.protocol.remotes import ProjectName, Remote
from orchestra.protocol.rpc import RpcRequest
from orchestra.protocol.turns import Ack, ChannelName, Report

CommitId = Annotated[str, Field(pattern=r"^([0-9a-f]{40}|[0-9a-f]{64})$")]


class SetupReport(Report):
    """How far a checkout is. While it installs, a host reports at most every few seconds."""

    project: ProjectName
    state: CheckoutState
    output: Text = Field("", description="The tail of what `setup` has written, or why the clone failed")


class PublishedReport(Report):
    """Sent once the push has landed, also if the pull request then fails or the turn was stopped meanwhile."""

    project: ProjectName
    commit: CommitId
    pull_request: Annotated[str, Field(pattern=r"^https?://[!-~]{1,2000}$")] | None = None


class RemoteCheck(Wire):
    remote: Remote


class RemoteVerdict(Wire):
    fault: Text | None = Field(description="What is wrong with the address, the credential or `base`")
    base: str | None = Field(None, description="The one asked for, else the remote's default branch")


class CheckoutRef(Wire):
    project: ProjectName
    source: str = Field(description="What was pushed to another address does not count as published")
    base: str
    published: CommitId | None = Field(None, description="The newest commit that this channel has pushed")


class ChangesQuery(Wire):
    channel: ChannelName
    checkout: CheckoutRef
    secrets: list[str] = Field([], repr=False, description="To be masked in the answer")
    passed_variables: list[str] = Field([], description="Those of the host's own whose values are to be masked too")


class Commit(Wire):
    id: CommitId
    author: Text
    at: Text
    subject: Text
    is_published: bool


class FileChange(Wire):
    path: Text
    old_path: Text | None = None
    status: Literal["added", "modified", "deleted", "renamed"]
    added: int | None = Field(description="Lines; null for a binary file")
    removed: int | None
    patch: Text | None = Field(description="Its hunks, from the first `@@`. Null if it is binary or too large")


class BranchChanges(Wire):
    """Of one folder: the channel's checkout, or an agent's worktree."""

    folder: Text
    branch: Text
    commits: list[Commit] = Field(description="Those that `base` lacks, newest first")
    committed: list[FileChange] = Field(description="From where it left `base` to its newest commit")
    uncommitted: list[FileChange] = Field(description="From there to the files as they are, new ones included")
    is_cut: bool = Field(False, description="There are more commits or files than these")


class WorkspaceChanges(Wire):
    branches: list[BranchChanges] = Field(description="The channel's comes first. None until it is cloned")
    fault: Text | None = None


class ReleaseWorkspace(Wire):
    """Deletes a workspace, once none of its channel's generations lives."""

    channel: ChannelName
    checkouts: list[CheckoutRef]
    discard: bool = Field(False, description="Even if something would be lost")


class ReleaseResult(Wire):
    left: list[Text] = Field(description="What would have been lost, a line each. If there is none, it is deleted")


# From host to server, as numbered reports.
SETUP = RpcRequest("turn.setup", SetupReport, Ack)
PUBLISHED = RpcRequest("turn.published", PublishedReport, Ack)
# From server to host.
CHECK_REMOTE = RpcRequest("project.check", RemoteCheck, RemoteVerdict)
CHANGES = RpcRequest("workspace.changes", ChangesQuery, WorkspaceChanges)
RELEASE = RpcRequest("workspace.release", ReleaseWorkspace, ReleaseResult)
