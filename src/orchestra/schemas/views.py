"""API models for common responses. Backstage text is null or absent for a caller who may not read it."""

from datetime import datetime
from typing import Generic, Literal, Required, TypeVar

from pydantic import BaseModel, ConfigDict, Field, JsonValue, computed_field, field_serializer
from typing_extensions import TypedDict

from orchestra.core.approvals.policy import Basis
from orchestra.core.names import former_handle
from orchestra.core.turns.states import State
from orchestra.core.types import (
    AuthorKind,
    BackstageReaders,
    ChannelStatus,
    Checkouts,
    DispatchState,
    ItemKind,
    Lane,
    Mode,
    Role,
    RunnerKind,
    Sandboxing,
    Threading,
    Unavailability,
)
from orchestra.protocol.runners import Effort, Preset
from orchestra.protocol.tool_calls import PlanStep
from orchestra.protocol.turns import Usage

T = TypeVar("T")


class View(BaseModel):
    model_config = ConfigDict(frozen=True, defer_build=True)


class Page(View, Generic[T]):
    items: list[T]
    next: int | None = Field(description="Pass it as `after` for the following page")


class HumanView(View):
    handle: str
    name: str
    admin: bool
    has_password: bool


class RunnerSettings(TypedDict, total=False):
    """An agent's runner as it is stored and shown: the fields of its kind that differ from their defaults."""

    kind: Required[RunnerKind]
    model: str
    base_url: str
    api_key_env: str
    context_tokens: int
    effort: Effort
    temperature: float
    max_output_tokens: int
    extra_body: dict[str, JsonValue]
    preset: Preset
    command: list[str]
    # Its values are encrypted in the database, and null in the API.
    env: dict[str, str | None]
    pass_env: list[str]
    silence_s: float
    replies: list[JsonValue]


class AgentView(View):
    handle: str
    runner: RunnerSettings = Field(description="Without secrets. Only admins see more than the kind, model and preset")
    fallbacks: list[RunnerSettings] = Field(description="As `runner`")
    mcp_servers: dict[str, JsonValue] = Field(description="Secrets are left out. Only admins see more than the names")
    has_api_key: bool
    fallback_has_api_key: list[bool] = Field(description="For each fallback, whether it holds a key of its own")
    label: str
    description: str
    persona: str
    kickoff: str
    host: str
    users: list[str] | None
    permissions: list[str]
    approvals: str
    allow: list[str]
    deny: list[str]
    approvers: list[str] | None
    network: list[str]
    skills: list[str]
    limits: dict[str, int] = Field(description="Only those that are set. The host chooses the others")


class ChannelView(View):
    name: str
    status: ChannelStatus
    agents: list[str]
    mode: Mode
    secretary: str | None
    members: list[str]
    owner: str
    goal: str
    context: str
    lead: str | None
    mention_only: bool
    max_chain_turns: int
    max_unattended_turns: int
    backstage: BackstageReaders
    projects: list[str]
    checkouts: Checkouts
    skills: list[str]
    threads: Threading
    reads: list[str]
    issue_label: str | None
    budget_tokens: int | None
    budget_usd: float | None
    opened_by: str | None = Field(description="The agent that opened it as a task")
    parent: str | None = Field(description="For a thread, its channel, whose settings these are")
    root_message_id: int | None = Field(description="For a thread, the message of `parent` that it hangs from")
    direct_agent: str | None = Field(description="For a direct conversation, the agent that its owner talks to")
    seq: int = Field(description="The `seq` of its newest event")
    unread: bool = Field(description="Whether someone else has posted in the front lane since the caller read it")
    mentioned: bool = Field(description="Whether one of those messages mentions the caller")


class Saved(View):
    warnings: list[str] = Field(
        [],
        exclude_if=lambda warnings: not warnings,
        description="One for each budget in dollars that cannot see an agent's cost. Left out if there are none",
    )


class SavedAgentView(AgentView, Saved):
    """An agent that was just added or changed."""


class SavedChannelView(ChannelView, Saved):
    """A channel that was just opened or changed."""


class AttachmentView(View):
    id: int
    name: str
    media_type: str
    size: int = Field(description="In bytes")


class CardSummary(View):
    id: int = Field(description="The id of the question or the approval")
    seq: int = Field(description="The card's position among the channel's events")
    state: Literal["pending", "answered", "accepted", "declined", "expired", "withdrawn"]
    basis: Basis | None = Field(description="What decided it")
    tool: str = Field(description="For an approval, the tool that asks")
    options: list[str] = Field(description="For a question, the answers to choose from")


class WebSourceView(View):
    url: str = Field(description="An http or https address")
    title: str = Field(description="As the page or the provider gave it. It may be empty")


class MessageView(View):
    id: int = Field(description="Negative for every kind but `message`")
    seq: int
    channel: str
    lane: Lane
    author: str
    author_kind: AuthorKind
    text: str
    created_at: datetime
    client_id: str | None
    turn_id: int | None = Field(description="The turn that wrote it, or that a note is about")
    notified: list[str] = Field(description="The humans that it mentions")
    recipients: list[str] = Field(description="For a dispatch's instruction, the crew that it went to")
    reply_to: int | None = Field(description="The id of the message that it quotes")
    attachments: list[AttachmentView]
    sources: list[WebSourceView] = Field([], description="For a reply, the pages that its turn's web searches cited")
    source: str | None = Field(description="For automated text, the webhook or schedule that it came from")
    is_unmatched: bool = Field(False, description="Whether it is a post that failed its webhook's `when`")
    redacted_by: str | None = Field(description="Who redacted its text")
    thread: str | None = Field(None, description="The name of the thread that hangs from it")
    edited_at: datetime | None = Field(None, description="When its author last edited it")
    kind: ItemKind = Field("message", description="Only search, exports and transcripts have the other kinds")
    card: CardSummary | None = Field(None, description="For the other kinds, the question or the approval")

    @field_serializer("author")
    def _as_it_was_written(self, author: str) -> str:
        """Shows a deleted agent's messages under the handle with which they were posted."""
        return former_handle(author)

    @computed_field(description="Its author is an agent that was deleted, not whoever has that handle now")  # type: ignore[prop-decorator]
    @property
    def author_deleted(self) -> bool:
        return self.author != former_handle(self.author)


class PostedView(MessageView):
    woke: list[str]
    steered: list[str] = Field(description="The agents in `woke` that get it during their current turn")
    answered: list[str] = Field(description="The agent whose question it answered, if any")
    unknown_mentions: list[str]
    not_allowed: list[str] = Field(description="Agents that it did not wake, because the sender may not use them")
    chain: int | None = Field(description="The chain that it opened, if it woke anyone. It runs in `thread`, if any")


class TurnView(View):
    id: int
    agent: str
    role: Role
    state: State
    attempt: int
    generation: int | None
    chain: int
    dispatch_id: int | None
    awaits_host: bool = Field(description="Whether its host is offline or, for an active turn, it waits for a place")
    over_budget: bool = Field(description="Whether a budget holds it, so that Continue does not release it")
    unattended: bool = Field(description="Whether it counts toward `max_unattended_turns`, since no human asked for it")
    fallback: int = Field(description="The runner that has the turn: 0 for the agent's own, N for its Nth fallback")
    unavailable: Unavailability | None = Field(description="Set if it failed because no runner could serve")
    retried_as: int | None
    partial_text: str | None
    narration: list[str] | None = Field(description="What it said before each tool call")
    plan: list[PlanStep] | None = Field(description="The plan that a coding agent reported")
    error: str | None
    usage: Usage
    created_at: datetime
    started_at: datetime | None
    ended_at: datetime | None


class RetriedView(View):
    turn_id: int


class RetriedTogetherView(View):
    turn_ids: list[int] = Field(description="The new turns")


class CallView(View):
    id: int
    attempt: int
    name: str
    arguments: str
    result: str | None = Field(description="Null while it runs or waits, and if it never ran or was cut short")
    is_error: bool
    created_at: datetime
    started_at: datetime | None = Field(description="When it started, for a call that ran on a host")
    ended_at: datetime | None


class DispatchView(View):
    id: int
    agent: str
    state: DispatchState
    dispatch_id: str | None = Field(description="The name that the Secretary gave this work")
    instruction: str | None
    created_at: datetime
    ended_at: datetime | None


class RosterEntryView(View):
    """An agent in a channel."""

    agent: str
    label: str
    role: Role
    scripted: bool
    state: Literal["idle", "held", "queued", "active", "interrupted"]
    waits_for: Literal["approval", "answer"] | None = Field(description="What its pending card waits for, if any")
    status: str | None


class RunningView(View):
    channel: str
    agent: str
    is_working: bool


class HostView(View):
    name: str
    id: str
    online: bool
    sandbox: Sandboxing = Field(description="`off` runs programs without one; `missing` runs none")
    presets: list[str] = Field(description="The coding agents that it found when it connected")
    running: list[RunningView] = Field(description="Its live generations")
    workspaces: list[str] = Field(description="The channels whose files it has")
