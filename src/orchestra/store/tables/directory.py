"""Tables of the installation and what it holds: people, tokens, agents, channels and hosts."""

from datetime import datetime
from typing import Any, Literal

from sqlalchemy import Index
from sqlmodel import Field

from orchestra.core.threads import Unanswered
from orchestra.core.types import BackstageReaders, ChannelStatus, Checkouts, Mode, Sandboxing, Threading
from orchestra.schemas.views import RunnerSettings
from orchestra.store.tables.columns import Inheritance, Table, big, json, partial_index, word

TokenKind = Literal["api", "host", "local-host", "session", "link", "setup"]

Kind = Literal["agent", "channel", "project", "provider", "schedule", "incoming_webhook", "outgoing_webhook", "skill"]

SHARED_WITH_THREADS = (
    "owner",
    "mode",
    "secretary",
    "lead",
    "mention_only",
    "max_chain_turns",
    "max_unattended_turns",
    "backstage",
    "goal",
    "context",
    "projects",
    "checkouts",
    "skills",
    "threads",
    "reads",
    "issue_label",
)


class Installation(Table, table=True):
    """The single row of installation-wide state. Locking it serialises changes to people, agents and other settings."""

    __tablename__ = "installation"

    id: int = Field(primary_key=True)
    # A counter that commands increment when they write to the database directly. A running server watches it.
    outside_writes: int = big(default=0)
    # The URL at which a server last listened, for the links that commands print.
    url: str | None = None
    # The erasures whose terms are still in the file of SQLite's search index.
    compactions_due: int = big(default=0)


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
    # A disabled person has no token, is no admin and owns no channel. Their memberships are kept but have no effect.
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
    # In `runner` and `mcp_servers`, the values of `env` and `headers` are encrypted.
    runner: RunnerSettings = json()
    mcp_servers: dict[str, Any] = json()
    # The runners to try after `runner`, in order. Their `env` values and their `api_key` are encrypted.
    fallbacks: list[RunnerSettings] = json(default=[])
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
    network: list[str] = json()
    # The fields of a `ResourceLimits` that are set.
    limits: dict[str, int] = json()
    skills: list[str] = json(default=[])
    # The fields that a crew file last set. `AppliedSettings` has what it set them to.
    applied: list[str] = json(default=[])
    created_at: datetime
    # A deleted agent's row is kept, because its past work refers to it. Its `handle` becomes HANDLE~NUMBER.
    deleted_at: datetime | None = None


class Channel(Table, table=True):
    """A conversation between people and agents. Locking its row serialises everything that happens in it.

    A task and a thread are channels with a parent. A thread's settings are stored as nulls, and a row that is read has
    its parent's in their place. Its budgets stay null, since those of every ancestor apply anyway.
    """

    __tablename__ = "channels"
    __table_args__ = (
        Index(None, "root_message_id", "parent_id"),
        partial_index("threads_by_activity", "parent_id", "last_message_id", where="last_message_id IS NOT NULL"),
        partial_index("unanswered_threads", "parent_id", "last_message_id", where="unanswered IS NOT NULL"),
        partial_index("channels_with_a_label", "id", where="issue_label IS NOT NULL"),
        partial_index(
            "one_direct_conversation", "direct_human", "direct_agent", where="direct_agent IS NOT NULL", unique=True
        ),
    )
    __inheritance__ = Inheritance(when="root_message_id", parent="parent_id", columns=SHARED_WITH_THREADS)

    id: int = big(primary_key=True)
    name: str = Field(unique=True)
    status: ChannelStatus = word(default="open")
    owner: str = Field(foreign_key="humans.handle", nullable=True)
    mode: Mode = word(nullable=True)
    secretary: str | None
    lead: str | None
    mention_only: bool = Field(nullable=True)
    max_chain_turns: int = Field(nullable=True)
    max_unattended_turns: int = Field(nullable=True)
    backstage: BackstageReaders = word(nullable=True)
    goal: str = Field(nullable=True)
    context: str = Field(nullable=True)
    projects: list[str] = json(default=[], nullable=True)
    checkouts: Checkouts = word(default="shared", nullable=True)
    skills: list[str] = json(default=[], nullable=True)
    threads: Threading = word(default="manual", nullable=True)
    reads: list[str] = json(default=[], nullable=True)
    issue_label: str | None = None
    # The channel from which a task was opened, or in which a thread hangs.
    parent_id: int | None = big(default=None, foreign_key="channels.id", index=True)
    # For a thread: the message of its parent that it hangs from. No foreign key, since messages refer to channels too.
    root_message_id: int | None = big(default=None)
    # For a thread: the id of its newest reply or else its root message, and what its agents have left for a human.
    # `actions/threads/board_columns.py` derives both from its messages.
    last_message_id: int | None = big(default=None)
    unanswered: Unanswered | None = word(default=None)
    # For a task: the agent that opened it.
    opened_by: str | None = None
    applied: list[str] = json(default=[])
    # The seq of the channel's newest event, and that of the newest message in its front lane.
    seq: int = big(default=0)
    front_seq: int = big(default=0)
    created_at: datetime
    budget_tokens: int | None = big(default=None)
    budget_usd: float | None = None
    # A deleted channel is a closed one with no members and no text, named NAME~ID, which no route can ask for.
    deleted_at: datetime | None = None
    # Retention has erased the channel's text up to this time.
    erased_until: datetime | None = None
    # The seq of the newest `message.edited` event.
    edited_seq: int = big(default=0)
    # For a direct conversation: its only member and its only agent. Both are cleared once that is no longer so.
    direct_human: str | None = None
    direct_agent: str | None = None


class Membership(Table, table=True):
    """A human's place in a channel. In a thread it gives no access, and says that a member of the parent follows it."""

    __tablename__ = "memberships"
    __table_args__ = (
        partial_index("joined_channels", "human", where="parent_id IS NULL"),
        partial_index("followed_by_activity", "human", "last_message_id", where="last_message_id IS NOT NULL"),
        partial_index("unread_threads", "human", "parent_id", "last_message_id", where="read_seq < reply_seq"),
        partial_index("unread_mentions", "human", "parent_id", where="read_seq < mentioned_seq"),
    )

    channel_id: int = big(primary_key=True, foreign_key="channels.id")
    human: str = Field(primary_key=True, foreign_key="humans.handle", index=True)
    # The agent that last answered or mentioned this human.
    last_agent: str | None = None
    read_seq: int = big(default=0)
    mentioned_seq: int = big(default=0)
    # In a thread: copies of its `parent_id` and `last_message_id`, and the seq of the newest reply that came while the
    # human followed it. With these an index finds the few unread or recent threads among all that they follow.
    parent_id: int | None = big(default=None)
    last_message_id: int | None = big(default=None)
    reply_seq: int | None = big(default=None)


class RosterEntry(Table, table=True):
    """An agent's place in a channel. The row is kept when the agent leaves, so that it can resume if it returns.

    A thread has its parent's roster. It gets a row, with no position, for each agent that is woken in it.
    """

    __tablename__ = "seats"

    channel_id: int = big(primary_key=True, foreign_key="channels.id")
    agent: str = Field(primary_key=True, foreign_key="agents.handle", index=True)
    # The agent's position on the roster, or null once it has left.
    position: int | None
    generations: int = 0
    # The seq up to which the agent's prompts have included the channel's messages.
    heard_seq: int = big(default=0)
    # The `edited_seq` of the channel, and of a thread's parent, up to which the agent has been told of edits.
    edited_seq: int = big(default=0)
    parent_edited_seq: int = big(default=0)
    responses: int = big(default=0)
    status: str = ""
    # The answers that it owes to humans, as `core/messages/debts.py` records them.
    debts: list[list[Any]] | None = json(default=None)


class Host(Table, table=True):
    __tablename__ = "hosts"

    # The key is NAME/ID. The name comes from the token, so a host cannot pose as a member of another pool.
    key: str = Field(primary_key=True)
    name: str = Field(index=True)
    host_id: str
    boot_id: str
    connected: bool
    sandbox: Sandboxing = word(default="missing")
    presets: list[str] = json(default=[])
    # The node that holds the host's connection (or held it when the node vanished), and that connection's number. A
    # later connection has a higher number.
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
    """Connects a person to their account at an OpenID Connect provider.

    Only the issuer and subject claims identify a person for good. A name or an e-mail address can change hands.
    """

    __tablename__ = "identities"

    issuer: str = Field(primary_key=True)
    subject: str = Field(primary_key=True)
    human: str = Field(foreign_key="humans.handle", unique=True)
    created_at: datetime


class AppliedSettings(Table, table=True):
    """The values that a crew file last set in one agent, channel, project, provider, schedule or webhook.

    The row outlasts the thing that it describes, which is how `apply` knows that the thing was deleted elsewhere.
    """

    __tablename__ = "applied_settings"

    kind: Kind = word(primary_key=True)
    # The handle or name. For a schedule or webhook it is CHANNEL/NAME.
    name: str = Field(primary_key=True)
    # Each field's applied value, as `core/crew_file_merge.py` records it: the items of a list, or else a digest.
    base: dict[str, Any] = json()
