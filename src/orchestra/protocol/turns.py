"""The link's methods for connecting, and for generations and turns."""

from typing import Annotated, Literal

from pydantic import Field, JsonValue, field_validator

from orchestra.core import limits
from orchestra.core.types import Checkouts, Lane, Sandboxing, Unavailability
from orchestra.protocol.history import Attached, Entry, Response, Summary, Text, ToolCall, ToolResult, Wire
from orchestra.protocol.programs import McpServer
from orchestra.protocol.providers import PROVIDER_NAME
from orchestra.protocol.remotes import ProjectOrder
from orchestra.protocol.resource_limits import ResourceLimits
from orchestra.protocol.rpc import RpcNotification, RpcRequest
from orchestra.protocol.runners import ModelOrder, RunnerOrder
from orchestra.protocol.skills import SkillOrder

# Raise this with every change to the link after a release. A server and its hosts must speak the same version.
VERSION = "3"
LINK_PATH = "/api/v1/host"

Id = Annotated[int, Field(ge=0, lt=2**63)]
ChannelName = Annotated[str, Field(pattern=r"^[a-z0-9][a-z0-9_-]*(\.[0-9]+)?$")]
ProviderName = Annotated[str, Field(pattern=f"^{PROVIDER_NAME.pattern}$")]
MOST_TOKENS = 2**40 - 1
Tokens = Annotated[int, Field(ge=0, le=MOST_TOKENS)]

SUMMARY_TOKENS = 3_000


class Empty(Wire):
    pass


class Hello(Wire):
    protocol: str = Field(description="The server refuses any version but its own")
    host_id: str = Field(pattern=r"^[\w-]{1,64}$", description="The host's persistent id, kept in its data folder")
    boot_id: str = Field(pattern=r"^[\w-]{1,64}$", description="New for each run of the host program")
    generations: list[Id] = Field(max_length=limits.HOST_GENERATIONS, description="The generations that the host holds")
    sandbox: Sandboxing = "missing"
    presets: list[Annotated[str, Field(pattern=r"^[\w-]{1,32}$")]] = Field(
        [], max_length=50, description="The coding agents whose programs it found when it connected"
    )


class Welcome(Wire):
    protocol: str
    name: str
    heartbeat_s: float


class ToolOffer(Wire):
    name: str
    description: str
    parameters: dict[str, JsonValue] = Field(description="A JSON Schema")


class StartGeneration(Wire):
    generation: Id = Field(description="Unique in the installation; every other message names the generation by it")
    channel: ChannelName
    agent: str = Field(pattern=r"^[a-z][a-z0-9_-]*$")
    number: int = Field(description="Counts this agent's generations in this channel")
    runner: RunnerOrder
    fallback: int = Field(0, ge=0, description="Which of the agent's runners this is: 0 for its own")
    preamble: str
    tools: list[ToolOffer]
    mcp_servers: dict[str, McpServer] = Field({}, description="The host offers their tools too, as SERVER__TOOL")
    network: list[str] = Field(["public"], description="What the agent's programs may reach")
    limits: ResourceLimits = ResourceLimits()
    lanes: list[Lane] = Field(["front"], description="The lanes that the agent may read")
    projects: list[ProjectOrder] = Field([], description="The projects to check out before the first turn")
    checkouts: Checkouts = "shared"
    skills: list[SkillOrder] = Field([], description="The agent's stored skills, as the generation began with them")
    skill_tool: ToolOffer | None = Field(None, description="A tool to offer too, while a checkout holds a skill")
    session_key: str = Field(
        "", description="Lets a coding agent keep its session when only the channel's members change"
    )


class RetireGeneration(Wire):
    generation: Id


class Attempt(Wire):
    """Identifies one attempt at a turn."""

    generation: Id
    turn: Id
    attempt: Id


class StartTurn(Attempt):
    """Orders a host to run an attempt. If it has that attempt, it only updates its history and resends its text."""

    prompt: str = Field(description="What wakes the agent. For a model it is also the newest prompt in `history`")
    history_after: Id = Field(description="The host keeps its cached entries up to this id; 0 keeps none")
    history: list[Entry] = Field(description="The entries after `history_after`, oldest first. Empty for a script")
    responses: int = Field(description="How many responses the agent has given here: a script's place in its rotation")
    summary: Summary | None = Field(None, description="A model's summary. If set, the host may report `turn.summary`")
    outage_s: float = Field(limits.RETRY_S, description="How long the runner retries a provider that keeps failing")


class Delta(Attempt):
    """Replaces the reply in progress from `offset`, in code points. Offset 0 replaces all of it."""

    offset: Id
    text: Text


class Usage(Wire):
    """The tokens and cost of one model request. A count that the provider did not report is null, never zero."""

    input_tokens: Tokens | None = None
    output_tokens: Tokens | None = None
    cached_tokens: Tokens | None = None
    reasoning_tokens: Tokens | None = None
    cost_usd: float | None = Field(None, ge=0, allow_inf_nan=False)

    @field_validator("cost_usd")
    @classmethod
    def _absurd_is_unknown(cls, cost: float | None) -> float | None:
        """Treats an absurd cost as unknown. A provider states it, and a few huge ones would overflow every sum."""
        return cost if cost is None or cost <= 10**9 else None


class Report(Attempt):
    """The base of a host's reports on an attempt. `number` counts a generation's reports, so a repeat is recognised."""

    number: Id


class StepReport(Report):
    """Reports a response with tool calls, whose text is narration. A `turn.call` follows for each call."""

    response: Response
    usage: Usage = Usage()


class McpTool(Wire):
    """What an outside MCP server has said about one of its tools. The host fills it in, never the agent."""

    name: Text = Field(description="The server's own name for the tool")
    is_read_only: bool = False
    is_open_world: bool = Field(False, description="Its server says that it deals with the outside, as a fetch does")


class CallReport(Report):
    """Reports a tool call. One that no step announced, such as a coding agent's, needs an id new to its attempt."""

    call: ToolCall
    mcp_tool: McpTool | None = Field(None, description="The outside tool that the call names, if the host offers it")


class Correction(Wire):
    """Why a model is asked again although its provider answered. The server adds both parts to the history."""

    rejected: Response | None = Field(None, description="A response that was of no use. It counts as a request")
    usage: Usage = Usage()
    text: Text = Field("", description="What the model is told")


class RetryReport(Report):
    correction: Correction | None = None
    cause: Text
    delay_s: float = Field(ge=0, allow_inf_nan=False)
    was_cut_off: bool = Field(False, description="The provider had begun the request, so its cost is unknown")
    paused_provider: ProviderName | None = Field(None, description="It has limited the rate, so others must wait too")


class FoundLink(Wire):
    """A link in a reply that leads to something in the workspace."""

    target: Text
    attachment: Id | None = Field(None, description="The file that the host sent for it, if any")


class EndReport(Report):
    """Reports the end of an attempt. `done` carries the last response, and `failed` and `stopped` the text so far."""

    outcome: Literal["done", "failed", "stopped"]
    response: Response = Response()
    earlier: list[Text] = Field([], description="With `done`: the narration that only bookkeeping calls have followed")
    links: list[FoundLink] = Field([], max_length=limits.FILE_LINKS, description="With `done`")
    usage: Usage = Usage()
    cause: Text = ""
    was_cut_off: bool = Field(False, description="The provider had begun the request that failed")
    unavailable: Unavailability | None = Field(None, description="Why it failed, if another runner might not")


class LostReport(Wire):
    """Reports that a runner has died. The server retires the generation."""

    generation: Id
    cause: Text


class Ack(Wire):
    go_on: bool = Field(description="False when the turn was stopped or has ended, or the generation is retired")


class CallAnswer(Ack):
    """The server's answer to a tool call.

    If it has no result and nothing to wait for, the call is allowed: the host runs it, and reports `turn.result`.
    """

    result: ToolResult | None = None
    card: Id | None = Field(None, description="The card to wait for with `card.wait`, before reporting the call again")
    job: Id | None = Field(None, description="The job to wait for with `job.wait`, before reporting the call again")
    wait_s: float = Field(0, description="With `job`: report again after this long in any case")
    job_key: str | None = Field(None, description="For an allowed call of the `job` tool: the journal to read")
    attachment: Attached | None = Field(None, description="For an allowed call of `read_attachment`: the file")
    has_inputs: bool = Field(False, description="With a result: `turn.take_inputs` has something for the agent")


class Probe(Wire):
    runner: ModelOrder
    tools: list[ToolOffer] = Field([], description="The tools to offer, as a turn would. Without any, one is made up")


class ProbeAnswer(Wire):
    ok: bool
    text: Text = Field(description="The model's reply, or the provider's own error")


# From host to server.
HELLO = RpcRequest("hello", Hello, Welcome)

HEARTBEAT = RpcNotification("heartbeat", Empty)

DELTA = RpcNotification("turn.delta", Delta)

STEP = RpcRequest("turn.step", StepReport, Ack)

CALL = RpcRequest("turn.call", CallReport, CallAnswer)

RETRY = RpcRequest("turn.retry", RetryReport, Ack)

END = RpcRequest("turn.end", EndReport, Ack)

LOST = RpcRequest("generation.lost", LostReport, Ack)

# A host that is shutting down sends this, and its turns are replayed without counting as losses.
GOODBYE = RpcRequest("goodbye", Empty, Empty)


# From server to host.
START_GENERATION = RpcNotification("generation.start", StartGeneration)

RETIRE_GENERATION = RpcNotification("generation.retire", RetireGeneration)

START_TURN = RpcNotification("turn.start", StartTurn)

# The host answers with a `turn.end`, even if it never had the attempt, unless it has already sent one.
STOP_TURN = RpcNotification("turn.stop", Attempt)

PROBE = RpcRequest("model.probe", Probe, ProbeAnswer)


# From host to server, before `goodbye`. The host gets no new turns, and is answered once it has none worth waiting for.
LEAVING = RpcRequest("leaving", Empty, Empty)


class SummaryReport(Report):
    """Reports one summary request. The new summary replaces the one that the attempt had."""

    first: Id = Field(description="The id of the oldest entry that the model was shown")
    up_to: Id = Field(description="The id of the last entry that is no longer sent. It is of an earlier turn")
    text: Text = Field(description="The summary. Empty if the request gave none, and only its usage is reported")
    tokens: int = Field(ge=0, le=SUMMARY_TOKENS, description="The server shortens the text to this, after masking it")
    usage: Usage = Usage()


class SummaryAnswer(Ack):
    summary: Summary = Field(Summary(), description="The summary to use from now on")


# From host to server, numbered, and only in an attempt whose `turn.start` had a `summary`.
SUMMARY = RpcRequest("turn.summary", SummaryReport, SummaryAnswer)
