"""Tables of projects, and of where channels' work on them stands."""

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
    # Its values are sealed.
    env: dict[str, str] = json()
    mounts: list[str] = json()
    network: bool
    users: list[str] | None = json()
    applied: list[str] = json(default=[])
    created_at: datetime


class Checkout(Table, table=True):
    """A project in a channel, from its first clone. It stays if the project leaves, as its files do."""

    __tablename__ = "checkouts"

    channel_id: int = big(primary_key=True, foreign_key="channels.id")
    project: str = Field(primary_key=True, foreign_key="projects.name")
    state: CheckoutState = word()
    # The turn that last reported on it. If that has ended while it was cloning or installing, it was cut short.
    turn_id: int = big(foreign_key="turns.id")
    output: str = ""
    published: str | None = None
    pull_request: str | None = None


class Workspace(Table, table=True):
    """Where a channel's files are. The row goes when they do."""

    __tablename__ = "workspaces"

    channel_id: int = big(primary_key=True, foreign_key="channels.id")
    host: str = Field(foreign_key="hosts.key")
    state: WorkspaceState = word(default="in_use", index=True)
    # For one that is kept: what deleting it would lose.
    left: list[str] = json(default=[])
