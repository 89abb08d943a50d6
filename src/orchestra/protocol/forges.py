"""The link's methods with which the server polls a forge, through a host."""

from pydantic import Field

from orchestra.protocol.history import Text, Wire
from orchestra.protocol.projects import Link, PublishedBranch
from orchestra.protocol.remotes import Remote
from orchestra.protocol.rpc import RpcRequest


class ForgeAnswer(Wire):
    fault: Text = Field("", description="What the forge refused or failed to do. The rest of the answer still holds")


class PullRequestQuery(Wire):
    remote: Remote
    published: PublishedBranch
    number: int | None = Field(description="Null until a poll has found the branch's pull request")
    seen: list[str] = Field(description="The keys of the events that need not be told again")


class PullRequestEvent(Wire):
    """A failed check, a review, a comment or a conflict."""

    key: Text
    headline: Text
    text: Text = ""
    needs_confirming: bool = Field(False, description="Forges also report this for a moment when it is not so")


class PullRequestNews(ForgeAnswer):
    number: int | None = Field(None, description="Null if there is no pull request, or it could not be read")
    url: Link | None = None
    is_merged: bool = Field(False, description="It has merged what was published")
    events: list[PullRequestEvent] = Field([])
    ignored: list[Text] = Field([], description="The keys of comments that wake nobody")


class IssuesQuery(Wire):
    remote: Remote
    label: str
    known: dict[int, str] = Field(description="For each issue that was dealt with, its `updated_at` then")


class FoundIssue(Wire):
    number: int
    url: Link
    title: Text
    body: Text
    author: Text | None
    updated_at: Text
    labelling: Text = Field(description="The id of the event that put the label on. Empty if the forge does not say")
    labelled_by: Text | None
    is_allowed: bool = Field(description="Whoever put the label on may write to the repository")


class FoundIssues(ForgeAnswer):
    issues: list[FoundIssue] = Field([], description="Some of those that are new or have changed, oldest first")


class IssueComment(Wire):
    remote: Remote
    number: int
    text: str


PULL_REQUEST_NEWS = RpcRequest("forge.pull_request", PullRequestQuery, PullRequestNews)
LABELLED_ISSUES = RpcRequest("forge.issues", IssuesQuery, FoundIssues)
COMMENT_ON_ISSUE = RpcRequest("forge.comment", IssueComment, ForgeAnswer)
