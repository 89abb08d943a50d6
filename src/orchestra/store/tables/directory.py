"""Tables of the installation and what it holds: people, tokens, agents, channels and hosts."""

from datetime import datetime
from typing import Any, Literal

from sqlmodel import Field

from orchestra.core.types import BackstageReaders, ChannelStatus, Checkouts, Mode, Sandboxing
from orchestra.schemas.views import RunnerSettings
from orchestra.store.tables.columns import Table, big, json, word

TokenKind = Literal["api", "host", "local-host", "session", "link", "setup"]

Kind = Literal["agent", "channel", "project", "schedule"]


class Installation(Table, table=True):
    """One row. Locking it orders the changes to the directory."""

    __tablename__ = "installation"

    id: int = Field(primary_key=True)
    # Raised by each command that writes beside a running server, which watches it.
    outside_writes: int = big(default=0)
    # Where a server last listened, for the links that commands print.
    url: str | None = None


class Handle(Table, table=True):
    """The namespace that humans and agents share."""

    __tablename__ = "handles"

    handle: str = Field(primary_key=True)
    kind: Literal["human", "agent"] = word()


class Human(Table, table=True):
    __tablename__ = "humans"

    handle: str = Field(primary_key=True, foreign_key="handles.handle")
    name: str
    admin: bool
    password_hash: str | None = None
    created_at: datetime
    # Someone who is disabled has no token, is no admin and owns no channel. Their memberships lie dormant.
    disabled_at: datetime | None = None


class Token(Table, table=True):
    __tablename__ = "tokens"

    digest: str = Field(primary_key=True)
    kind: TokenKind = word()
    # A human's handle, or a host's name.
    subject: str = Field(index=True)
    created_at: datetime
    expires_at: datetime | None = None
    # What a token is for, or a session's browser and address.
    label: str | None = None


class Agent(Table, table=True):
    __tablename__ = "agents"

    handle: str = Field(primary_key=True, foreign_key="handles.handle")
    # In these two, the values of `env` and `headers` are sealed.
    runner: RunnerSettings = json()
    mcp_servers: dict[str, Any] = json()
    sealed_api_key: str | None
    label: str
    description: str
    persona: str
    kickoff: str
    host: str
    users: list[str] | None = json()
    permissions: list[str] = json()
    approvals: str
    allow: list[str] = json()
    deny: list[str] = json()
    approvers: list[str] | None = json()
    # The fields that a crew file last set. `AppliedSettings` has what it set them to.
    applied: list[str] = json(default=[])
    created_at: datetime
    # A deleted agent's row stays for its past to refer to. Its `handle` is then HANDLE~NUMBER.
    deleted_at: datetime | None = None


class Channel(Table, table=True):
    """Locking its row orders everything that happens in it."""

    __tablename__ = "channels"

    id: int = big(primary_key=True)
    name: str = Field(unique=True)
    status: ChannelStatus = word(default="open")
    owner: str = Field(foreign_key="humans.handle")
    mode: Mode = word()
    secretary: str | None
    lead: str | None
    mention_only: bool
    max_chain_turns: int
    backstage: BackstageReaders = word()
    goal: str
    context: str
    projects: list[str] = json(default=[])
    checkouts: Checkouts = word(default="shared")
    # For a task that an agent opened: where, and which agent.
    parent_id: int | None = big(default=None, foreign_key="channels.id", index=True)
    opened_by: str | None = None
    applied: list[str] = json(default=[])
    # Of its newest event, and of the newest message in its front lane.
    seq: int = big(default=0)
    front_seq: int = big(default=0)
    created_at: datetime
    budget_tokens: int | None = big(default=None)
    budget_usd: float | None = None
    # A deleted channel is a closed one with no members and no text, named NAME~ID, which no route can ask for.
    deleted_at: datetime | None = None
    # Retention has erased what is older than this.
    erased_until: datetime | None = None


class Membership(Table, table=True):
    __tablename__ = "memberships"

    channel_id: int = big(primary_key=True, foreign_key="channels.id")
    human: str = Field(primary_key=True, foreign_key="humans.handle", index=True)
    # The agent that last answered or mentioned this human.
    last_agent: str | None = None
    read_seq: int = big(default=0)
    mentioned_seq: int = big(default=0)


class RosterEntry(Table, table=True):
    """An agent in a channel. It stays when the agent leaves, so that one who returns goes on where it was."""

    __tablename__ = "seats"

    channel_id: int = big(primary_key=True, foreign_key="channels.id")
    agent: str = Field(primary_key=True, foreign_key="agents.handle", index=True)
    # Its place on the roster; null once it has left.
    position: int | None
    generations: int = 0
    # Its prompts have covered the channel up to here.
    heard_seq: int = big(default=0)
    responses: int = big(default=0)
    status: str = ""


class Host(Table, table=True):
    __tablename__ = "hosts"

    # NAME/ID. The name comes from the token, so a host cannot pose as one of another pool.
    key: str = Field(primary_key=True)
    name: str = Field(index=True)
    host_id: str
    boot_id: str
    connected: bool
    sandbox: Sandboxing = word(default="missing")
    presets: list[str] = json(default=[])
    # The node that has its link, or had when that node vanished; and the link's number. A later one has a higher.
    node: int | None = big(default=None)
    link: int | None = big(default=None)


def host_key(name: str, host_id: str) -> str:
    return f"{name}/{host_id}"


class HomeRemoval(Table, table=True):
    """A deleted agent's home that a host has yet to delete. Until then no agent with that handle starts there."""

    __tablename__ = "home_removals"

    host: str = Field(primary_key=True, foreign_key="hosts.key")
    agent: str = Field(primary_key=True, foreign_key="agents.handle")


class Identity(Table, table=True):
    """Only these two claims are sure to name one person for good. A name or an e-mail address can change hands."""

    __tablename__ = "identities"

    issuer: str = Field(primary_key=True)
    subject: str = Field(primary_key=True)
    human: str = Field(foreign_key="humans.handle", unique=True)
    created_at: datetime


class AppliedSettings(Table, table=True):
    """What a crew file last set in one agent, channel, project or schedule.

    The row outlasts what it describes, which is how `apply` knows that this was deleted elsewhere.
    """

    __tablename__ = "applied_settings"

    kind: Kind = word(primary_key=True)
    # For a schedule, CHANNEL/NAME.
    name: str = Field(primary_key=True)
    # By field, as `core/crew_file_merge.py` records them: the items of lists, and digests of all else.
    base: dict[str, Any] = json()
