"""Tables of projects, and of channels' checkouts and workspaces."""

from datetime import datetime

from sqlmodel import Field

from orchestra.core.projects.forges import ForgeSetting
from orchestra.core.projects.merges import MergeState
from orchestra.core.types import CheckoutState, WorkspaceState
from orchestra.store.tables.columns import Table, big, json, word


class Project(Table, table=True):
    __tablename__ = "projects"

    name: str = Field(primary_key=True)
    source: str
    base: str
    sealed_credential: str | None
    github_api: str | None
    forge: ForgeSetting | None = word(default=None)
    forge_api: str | None = None
    # The forge's API that was found at the origin of `source` when the project was checked.
    detected_api: str | None = None
    check_on: str | None
    setup: str
    # Commands by name.
    checks: dict[str, str] = json(default={})
    # The values of these environment variables are encrypted.
    env: dict[str, str] = json()
    mounts: list[str] = json()
    network: bool | list[str] = json()
    users: list[str] | None = json()
    applied: list[str] = json(default=[])
    created_at: datetime


class Checkout(Table, table=True):
    """A channel's clone of a project. Like its files, the row is kept if the project is removed from the channel."""

    __tablename__ = "checkouts"

    channel_id: int = big(primary_key=True, foreign_key="channels.id")
    project: str = Field(primary_key=True, foreign_key="projects.name")
    state: CheckoutState = word()
    # The turn that last reported the state. If it has ended and the state is `cloning` or `installing`, the set-up was
    # interrupted.
    turn_id: int = big(foreign_key="turns.id")
    output: str = ""
    published: str | None = None
    pull_request: str | None = None
    # For a thread that has published: how its wait for the merge stands, and the pull request that `published` was
    # pushed to. If the forge failed then, that is unknown, and `pull_request` may be an earlier one.
    merge: MergeState | None = word(default=None, index=True)
    merging_pull_request: str | None = None


class MergeCursor(Table, table=True):
    """How far a pool of hosts has searched a project's remote for merges. Only hosts interpret the values."""

    __tablename__ = "merge_cursors"

    project: str = Field(primary_key=True)
    pool: str = Field(primary_key=True)
    version: str
    cursor: str


class Workspace(Table, table=True):
    """Records which host has a channel's files. The row is deleted when the files are."""

    __tablename__ = "workspaces"

    channel_id: int = big(primary_key=True, foreign_key="channels.id")
    host: str = Field(foreign_key="hosts.key")
    state: WorkspaceState = word(default="in_use", index=True)
    # For a workspace that was kept rather than freed: the unsaved work that deleting it would lose.
    left: list[str] = json(default=[])
    # For an open thread: about when a turn last started in it. Null once its host has been asked to free it.
    used_at: datetime | None = Field(default=None, index=True)
