"""Models of the parts of GitHub's responses that Orchestra uses."""

from pydantic import BaseModel

from orchestra.protocol.history import Text
from orchestra.protocol.projects import CommitId, Link


class User(BaseModel):
    login: Text


class Repository(BaseModel):
    name: Text
    owner: User


class Branch(BaseModel):
    ref: Text


class Head(Branch):
    sha: CommitId


class PullRequest(BaseModel):
    number: int
    html_url: Link
    title: Text
    body: Text | None = None
    state: Text
    merged_at: Text | None = None
    updated_at: Text = ""
    mergeable: bool | None = None
    head: Head
    base: Branch


class CheckOutput(BaseModel):
    title: Text | None = None
    summary: Text | None = None
    text: Text | None = None


class App(BaseModel):
    slug: Text = ""


class CheckSuite(BaseModel):
    id: int


class Job(BaseModel):
    id: int
    name: Text
    status: Text
    conclusion: Text | None = None
    html_url: Text | None = None


class CheckRun(Job):
    """A job of GitHub Actions is also a check run, with the same id."""

    output: CheckOutput = CheckOutput()
    app: App | None = None
    check_suite: CheckSuite | None = None


class WorkflowRun(BaseModel):
    id: int
    name: Text | None = None
    workflow_id: int
    event: Text
    check_suite_id: int | None = None
    conclusion: Text | None = None
    html_url: Text


class Annotation(BaseModel):
    path: Text
    start_line: int
    annotation_level: Text | None = None
    title: Text | None = None
    message: Text | None = None


class Status(BaseModel):
    context: Text
    state: Text
    description: Text | None = None
    target_url: Text | None = None


class Comment(BaseModel):
    """A review, a comment on a line, or one on the whole pull request."""

    id: int
    # Null for an account that was deleted.
    user: User | None = None
    body: Text | None = None
    state: Text | None = None
    path: Text | None = None
    line: int | None = None
    original_line: int | None = None
    in_reply_to_id: int | None = None
    pull_request_review_id: int | None = None
    created_at: Text | None = None
    submitted_at: Text | None = None


class Permission(BaseModel):
    permission: Text


class Label(BaseModel):
    name: Text | None = None


class Issue(BaseModel):
    number: int
    html_url: Link
    title: Text
    body: Text | None = None
    user: User | None = None
    updated_at: Text
    labels: list[Label | Text]
    pull_request: object = None


class IssueEvent(BaseModel):
    id: int
    event: Text
    actor: User | None = None
    label: Label | None = None
