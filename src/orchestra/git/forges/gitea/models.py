"""Models of the parts of Gitea's responses that Orchestra uses."""

from datetime import UTC
from typing import Annotated, Literal

from pydantic import AfterValidator, AwareDatetime, BaseModel, RootModel

from orchestra.protocol.history import Text
from orchestra.protocol.projects import CommitId, Link

# Gitea gives times in its server's zone.
Time = Annotated[AwareDatetime, AfterValidator(lambda time: time.astimezone(UTC))]


class User(BaseModel):
    # Negative for a deleted account, and for Actions.
    id: int
    login: Text


class Repository(BaseModel):
    name: Text
    owner: User


class Branch(BaseModel):
    # The branch's name. Once the branch is deleted, `ref` is the pull request's own.
    label: Text
    ref: Text
    # Empty if the commit is lost, as with a deleted fork.
    sha: CommitId | Literal[""]
    repo_id: int


class PullRequest(BaseModel):
    number: int
    html_url: Link
    title: Text
    body: Text | None = None
    state: Text
    merged: bool
    draft: bool = False
    mergeable: bool
    merge_base: Text = ""
    updated_at: Time
    head: Branch
    base: Branch


class Commit(BaseModel):
    sha: CommitId


class Ref(BaseModel):
    object: Commit


class Refs(RootModel[list[Ref] | Ref]):
    pass


class Status(BaseModel):
    context: Text
    status: Text
    description: Text | None = None
    target_url: Text | None = None


class Run(BaseModel):
    id: int
    html_url: Text


class Job(BaseModel):
    id: int
    name: Text
    # Forgejo gives none.
    html_url: Text = ""


class Review(BaseModel):
    id: int
    user: User | None = None
    state: Text
    body: Text | None = None
    dismissed: bool = False
    comments_count: int = 0
    submitted_at: Time


class Comment(BaseModel):
    """A comment on a line, or on a whole issue or pull request."""

    id: int
    user: User | None = None
    body: Text | None = None
    created_at: Time
    path: Text | None = None
    # The line's number in the new file, or else in the old one.
    position: int = 0
    original_position: int = 0


class Permission(BaseModel):
    permission: Text


class Team(Permission):
    id: int
    name: Text
    units_map: dict[str, Text] | None = None


class Label(BaseModel):
    name: Text


class Issue(BaseModel):
    number: int
    html_url: Link
    title: Text
    body: Text | None = None
    user: User | None = None
    updated_at: Time
    labels: list[Label] | None = None


class TimelineEvent(BaseModel):
    id: int
    type: Text
    user: User | None = None
    # For a label: "1" if it was put on, and empty if it was taken off.
    body: Text | None = None
    label: Label | None = None


def login_of(user: User | None) -> str | None:
    return user.login if user and user.id != -1 else None
