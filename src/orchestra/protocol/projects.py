"""The link's methods for projects and workspaces."""

from typing import Annotated, Literal

from pydantic import Field

from orchestra.core.types import CheckoutState
from orchestra.protocol.history import Text, Wire
from orchestra.protocol.remotes import ProjectName, Remote
from orchestra.protocol.rpc import RpcRequest
from orchestra.protocol.turns import Ack, ChannelName, Report

CommitId = Annotated[str, Field(pattern=r"^([0-9a-f]{40}|[0-9a-f]{64})$")]
Link = Annotated[str, Field(pattern=r"^https?://[!-~]{1,2000}$")]


class SetupReport(Report):
    """Reports the progress of a checkout. During `setup`, a host sends one at most every few seconds."""

    project: ProjectName
    state: CheckoutState
    output: Text = Field("", description="The tail of what `setup` has written, or why the clone failed")


class PublishedReport(Report):
    """Reports that a push has landed, even if the pull request then fails or the turn was stopped meanwhile."""

    project: ProjectName
    commit: CommitId
    pull_request: Link | None = None


class RemoteCheck(Wire):
    remote: Remote
    is_new: bool = Field(True, description="The address or the base is new, so the content is checked too")
    detects_forge: bool = Field(False, description="Whether to ask the source's server which forge it is")


class RemoteVerdict(Wire):
    fault: Text | None = Field(description="What is wrong with the project's settings, if anything")
    field: str = Field("source", description="The setting that is at fault")
    base: str | None = Field(None, description="The requested base branch, or else the remote's default branch")
    detected_api: Link | None = Field(None, description="The API of the forge that was found, at the source's origin")


class CheckoutRef(Wire):
    project: ProjectName
    source: str = Field(description="The project's address. What was pushed to another does not count as published")
    base: str
    published: CommitId | None = Field(None, description="The newest commit that this channel has pushed")


class ChangesQuery(Wire):
    channel: ChannelName
    checkout: CheckoutRef
    only_publishable: bool = Field(False, description="Read only what is committed on the channel's branch")
    secrets: list[str] = Field([], repr=False, description="Secrets to mask in the answer")
    passed_variables: list[str] = Field([], description="The host's variables whose values to mask too")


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
    added: int | None = Field(description="Lines added; null for a binary file")
    removed: int | None
    patch: Text | None = Field(description="Its hunks, from the first `@@`. Null if it is binary or too large")


class BranchChanges(Wire):
    """The changes on one branch of one folder: the channel's checkout, or an agent's worktree."""

    folder: Text
    branch: Text
    commits: list[Commit] = Field(description="The commits that `base` lacks, newest first")
    committed: list[FileChange] = Field(description="The changes from the merge base to the newest commit")
    uncommitted: list[FileChange] = Field(description="The changes since the newest commit, untracked files included")
    is_cut: bool = Field(False, description="There are more commits or files than these")


class WorkspaceChanges(Wire):
    branches: list[BranchChanges] = Field(description="The channel's branch first. Empty until the project is cloned")
    fault: Text | None = None


class ReleaseWorkspace(Wire):
    """Tells a host to delete a workspace, once none of its channel's generations is running."""

    channel: ChannelName
    checkouts: list[CheckoutRef]
    discard: bool = Field(False, description="Delete the workspace even if work would be lost")


class ReleaseResult(Wire):
    left: list[Text] = Field(description="The work that would be lost, a line each. Empty if the workspace was deleted")


class VersionQuery(Wire):
    remote: Remote


class RemoteVersion(Wire):
    version: Text = Field(description="A text that changes whenever something has been merged")


class PublishedBranch(Wire):
    branch: str
    commit: CommitId
    pull_request: str | None = Field(description="The pull request that the commit was pushed to, if that is known")
    was_checked: bool = Field(description="It is known not to have been merged before the query's cursor")


class MergeQuery(Wire):
    remote: Remote
    cursor: str = Field(description="The last answer's cursor, or empty")
    branches: list[PublishedBranch]


class Merges(Wire):
    merged: list[Text] = Field(description="The branches whose commits have been merged")
    cursor: Text


# From host to server, as numbered reports.
SETUP = RpcRequest("turn.setup", SetupReport, Ack)
PUBLISHED = RpcRequest("turn.published", PublishedReport, Ack)
# From server to host.
CHECK_REMOTE = RpcRequest("project.check", RemoteCheck, RemoteVerdict)
REMOTE_VERSION = RpcRequest("project.version", VersionQuery, RemoteVersion)
MERGES = RpcRequest("project.merges", MergeQuery, Merges)
CHANGES = RpcRequest("workspace.changes", ChangesQuery, WorkspaceChanges)
RELEASE = RpcRequest("workspace.release", ReleaseWorkspace, ReleaseResult)
