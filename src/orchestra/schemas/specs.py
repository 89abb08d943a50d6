"""Agents and channels, as the API and crew files describe them."""

from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, Field, field_validator, model_validator

from orchestra.core import limits
from orchestra.core.errors import FieldError
from orchestra.core.network.rules import PUBLIC
from orchestra.core.types import BackstageReaders, Checkouts, Mode, Permission, Threading
from orchestra.protocol.programs import McpServer, ServerName
from orchestra.protocol.resource_limits import ResourceLimits
from orchestra.protocol.runners import Runner
from orchestra.schemas.fields import (
    ChannelNames,
    Dollars,
    Handle,
    Handles,
    InputModel,
    Keyword,
    Line,
    NetworkList,
    NewChannelName,
    NewHandle,
    ProjectNames,
    Prose,
    SkillNames,
    Storable,
    Tokens,
    not_blank,
)

Patterns = Annotated[
    list[Annotated[Storable, Field(max_length=1000), AfterValidator(not_blank)]], Field(max_length=500)
]


class AgentSpec(InputModel):
    handle: NewHandle
    runner: Runner
    fallbacks: list[Runner] = Field(
        [], max_length=limits.FALLBACKS, description="Runners to try in order, when the one before cannot serve"
    )
    label: Line = ""
    description: Line = Field("", description="What it is good at. The other agents read this in their roster")
    persona: Prose = ""
    kickoff: Prose = Field("", description="A first prompt, taken on joining a channel")
    host: Handle = "local"
    users: Handles | None = Field(None, description="The humans who may add or wake it; by default all")
    permissions: list[Keyword[Permission]] = Field([])
    approvals: Keyword[Literal["ask", "auto"]] = "ask"
    allow: Patterns = Field([], description="Shell-style patterns for commands that need no approval")
    deny: Patterns = Field([], description="Patterns for commands that nothing can approve")
    approvers: Handles | None = Field(None, description="By default, whoever may read the request")
    mcp_servers: dict[ServerName, McpServer] = Field({}, max_length=20)
    network: NetworkList = Field(
        [PUBLIC], description="What its programs may reach: public, a host, *.host, host:port or an address range"
    )
    limits: ResourceLimits = ResourceLimits()
    skills: SkillNames = Field([], description="The skills that it has in every channel")

    @field_validator("runner", "fallbacks", mode="before")
    @classmethod
    def _kind_as_typed(cls, runner: Any) -> Any:
        if isinstance(runner, list):
            return [cls._kind_as_typed(each) if isinstance(each, dict) else each for each in runner]
        if isinstance(runner, dict) and isinstance(kind := runner.get("kind"), str):
            return runner | {"kind": kind.strip().lower()}
        return runner


def _one_label(label: str) -> str:
    if "," in label:
        raise ValueError("must be one label, with no comma")
    return label


IssueLabel = Annotated[Line, AfterValidator(_one_label)]


class ChannelSpec(InputModel):
    name: NewChannelName
    agents: Handles = Field(description=f"The roster: at most {limits.ROSTER}")
    mode: Keyword[Mode] = "open"
    secretary: Handle | None = None
    members: Handles = Field([], description="The humans in the channel. The owner is always a member")
    owner: Handle | None = Field(None, description="By default its creator; for a crew file, the first admin")
    goal: Prose = ""
    context: Prose = ""
    lead: Handle | None = Field(None, description="Woken by a first message with no mention. By default the first")
    mention_only: bool = False
    max_chain_turns: int = Field(limits.CHAIN_TURNS_DEFAULT, ge=1, le=limits.CHAIN_TURNS)
    max_unattended_turns: int = Field(
        limits.UNATTENDED_TURNS_DEFAULT,
        ge=1,
        le=limits.UNATTENDED_TURNS,
        description="Turns in any 24 hours, with its tasks and threads, in chains of webhooks, schedules and forges",
    )
    backstage: Keyword[BackstageReaders] = Field("owner", description="Who reads backstage, besides admins")
    projects: ProjectNames = Field([], max_length=20)
    checkouts: Keyword[Checkouts] = "shared"
    skills: SkillNames = Field([], description="The skills that all its agents have here, besides their own")
    threads: Keyword[Threading] = Field("manual", description="With `auto`, each message that wakes an agent opens one")
    reads: ChannelNames = Field([], max_length=100, description="Other channels whose front lanes its agents may read")
    issue_label: IssueLabel | None = Field(None, description="An issue of its projects with this label opens a thread")
    budget_tokens: Tokens | None = Field(
        None, description="A limit on input plus output tokens, with its tasks and threads"
    )
    budget_usd: Dollars | None = None

    @field_validator("issue_label", mode="before")
    @classmethod
    def _blank_is_unset(cls, label: Any) -> Any:
        return (label.strip() or None) if isinstance(label, str) else label

    @field_validator("agents", mode="before")
    @classmethod
    def _roster_size(cls, agents: Any) -> Any:
        if isinstance(agents, list) and len(agents) > limits.ROSTER:
            raise ValueError(f"a roster holds at most {limits.ROSTER} agents, not {len(agents)}")
        return agents

    @model_validator(mode="after")
    def _roles_are_on_the_roster(self) -> Self:
        if self.mode == "secretary" and self.secretary is None:
            raise FieldError(
                "Secretary mode needs a secretary: name one of the agents",
                "secretary",
                "Secretary mode needs a secretary, so tick at least one agent",
            )
        for role, handle in (("secretary", self.secretary), ("lead", self.lead)):
            if handle is not None and handle not in self.agents:
                cause = f"@{handle} is not one of the channel's agents"
                raise FieldError(f"the {role} {cause}", role, cause)
        return self


class HumanSpec(InputModel):
    handle: NewHandle
    name: Line = ""
    admin: bool = False
