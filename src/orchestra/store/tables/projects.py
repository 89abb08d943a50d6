"""Tables of projects, and of channels' checkouts and workspaces."""

from datetime import datetime

from sqlmodel import Field

from orchestra.core.types import CheckoutState, WorkspaceState
from orchestra.store.tables.columns import Table, big, json, word


class Project(Table, table=True):
    __tablename__ = "projects"

    name: str = Field(primary_key=True)
    source: str
    base: str
    sealed_credential: str | None
    github_api: str | None
    check_on: str | None
    setup: str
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


class Workspace(Table, table=True):
    """Records which host has a channel's files. The row is deleted when the files are."""

    __tablename__ = "workspaces"

    channel_id: int = big(primary_key=True, foreign_key="channels.id")
    host: str = Field(foreign_key="hosts.key")
    state: WorkspaceState = word(default="in_use", index=True)
    # For a workspace that was kept rather than freed: the unsaved work that deleting it would lose.
    left: list[str] = json(default=[])
