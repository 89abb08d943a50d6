"""Models of the parts of GitLab's responses that Orchestra uses."""

from datetime import UTC
from typing import Annotated

from pydantic import AfterValidator, AwareDatetime, BaseModel, Field

from orchestra.protocol.history import Text
from orchestra.protocol.projects import CommitId, Link

# A self-managed GitLab answers in its own time zone.
Time = Annotated[AwareDatetime, AfterValidator(lambda time: time.astimezone(UTC))]


class User(BaseModel):
    id: int
    username: Text


class Member(BaseModel):
    access_level: int
    state: Text


class Project(BaseModel):
    path_with_namespace: Text


class Commit(BaseModel):
    parent_ids: list[Text]


class Pipeline(BaseModel):
    id: int
    project_id: int
    sha: CommitId
    ref: Text
    status: Text
    source: Text | None = None
    web_url: Text
    # Only a merge request's `head_pipeline` has it.
    yaml_errors: Text | None = None


class MergeRequest(BaseModel):
    iid: int
    web_url: Link
    title: Text
    description: Text | None = None
    state: Text
    draft: bool = False
    source_branch: Text
    target_branch: Text
    # Null if it came from a fork that was deleted.
    source_project_id: int | None
    target_project_id: int
    # Null if GitLab has no diff for it.
    sha: CommitId | None
    updated_at: Time
    has_conflicts: bool = False
    detailed_merge_status: Text | None = None
    head_pipeline: Pipeline | None = None


class Status(BaseModel):
    """What a service reported on a commit. GitLab lists its own jobs among these too."""

    id: int
    name: Text
    status: Text
    allow_failure: bool = False
    description: Text | None = None
    target_url: Text | None = None


class Job(Status):
    """A job that runs a script, or a trigger job (a "bridge"), which starts another pipeline."""

    web_url: Text
    failure_reason: Text | None = None
    downstream_pipeline: Pipeline | None = None


class Position(BaseModel):
    head_sha: Text | None = None
    new_path: Text | None = None
    old_path: Text | None = None
    new_line: int | None = None
    old_line: int | None = None


class Note(BaseModel):
    id: int
    author: User | None = None
    body: Text
    created_at: Time
    system: bool
    internal: bool | None = None
    position: Position | None = None


class Discussion(BaseModel):
    # It goes into the path of a reply.
    id: str = Field(pattern=r"^[0-9a-f]+$")
    notes: list[Note]


class Issue(BaseModel):
    iid: int
    web_url: Link
    title: Text
    description: Text | None = None
    author: User | None = None
    labels: list[Text]
    updated_at: Time


class Label(BaseModel):
    name: Text


class LabelEvent(BaseModel):
    id: int
    action: Text
    user: User | None = None
    # Null for a label that was deleted.
    label: Label | None = None
