"""API models for inspecting a turn or a chain. What the caller may not read is null or left out."""

from datetime import datetime
from typing import Annotated, Literal

from pydantic import Field

from orchestra.core.review import Arrival
from orchestra.core.turns.states import StopReason
from orchestra.core.types import InputKind
from orchestra.protocol.tool_calls import PlanStep
from orchestra.protocol.turns import Usage
from orchestra.schemas.approvals import ApprovalView, QuestionView
from orchestra.schemas.jobs import JobView
from orchestra.schemas.reviews import TurnSummary
from orchestra.schemas.skills import SkillUse
from orchestra.schemas.views import MessageView, View


class Cause(View):
    """One input of a turn, without its text."""

    kind: InputKind
    sender: str
    arrival: Arrival = Field(description="It `woke` the agent, was `carried` from before, or came `midturn`")
    turn_id: int | None = Field(description="The turn that produced this input")
    channel: str | None = Field(description="The channel of that turn")
    at: datetime


class InputView(Cause):
    stopped: bool = Field(description="Whether the request was stopped, and the agent told not to act on it")
    message: MessageView | None
    about: str | None
    text: str | None = Field(description="The text of an input that is not a message")


class GenerationView(View):
    number: int
    host: str
    model: str | None = Field(description="The model or coding agent. Null if it was not recorded")
    started_at: datetime
    retired_at: datetime | None
    reason: str | None = Field(description="Why it was retired")


class PreambleView(GenerationView):
    preamble: str = Field(description="The preamble as the server sent it to the host")
    additions: list[str] = Field(description="What else the agent was given, which is not stored")
    previous: GenerationView | None
    changes: str | None = Field(description="Changes since the previous generation's preamble, as unified diff hunks")


class PromptStep(View):
    """A prompt, exactly as it is in the agent's history."""

    kind: Literal["prompt"] = "prompt"
    at: datetime
    text: str
    files: list[str] = Field(description="The names of the attachments that went with it")
    midturn: bool


class Summarised(View):
    """The summary that a model was sent in place of the turns that no longer fit its context window."""

    kind: Literal["summary"] = "summary"
    at: datetime
    text: str = Field(description="The summary. Empty if a redaction has erased it")
    is_new: bool = Field(description="Whether this attempt wrote the summary")


class Narrated(View):
    kind: Literal["narration"] = "narration"
    at: datetime
    text: str


class CalledTool(View):
    """A tool call, in brief. The turn's `calls` route has its full arguments and result."""

    kind: Literal["call"] = "call"
    at: datetime
    id: int
    name: str
    arguments: str = Field(description="The beginning of the call's arguments")
    outcome: Literal["done", "error", "waiting", "running", "unknown", "never_ran"]
    ended_at: datetime | None


class AskedApproval(View):
    kind: Literal["approval"] = "approval"
    at: datetime
    approval: ApprovalView


class AskedQuestion(View):
    kind: Literal["question"] = "question"
    at: datetime
    question: QuestionView


class Retried(View):
    kind: Literal["retry"] = "retry"
    at: datetime
    delay_s: float
    cause: str | None


Step = Annotated[
    PromptStep | Summarised | Narrated | CalledTool | AskedApproval | AskedQuestion | Retried,
    Field(discriminator="kind"),
]


class AttemptView(View):
    number: int
    generation: GenerationView | None
    started_at: datetime | None
    replayed_because: str | None = Field(description="Why the attempt was cut short and replayed, if it was")
    steps: list[Step]


class Hold(View):
    at: datetime
    what: Literal["held", "released"]
    cause: Literal["allowance", "unattended", "budget"]
    by: str | None


class Stop(View):
    at: datetime
    by: str | None = Field(description="A handle, or `system` for a crew file. Null if it is not known")
    reason: StopReason | None


class Boundary(View):
    seq: int
    at: datetime
    outcome: str
    aborted: bool


class HostVisitView(View):
    at: datetime
    host: str
    port: int
    refusal: str | None = Field(description="The rule that refused the connection. Null if it was let through")
    is_background: bool = Field(description="Whether a coding agent's program made it by itself, as for telemetry")


class Inspection(TurnSummary):
    opener: str = Field(description="The human who opened the turn's chain")
    return_path: list[str] = Field(description="Who waits for the answer: the humans, then each agent that asked")
    inputs: list[InputView]
    holds: list[Hold]
    erased: bool = Field(description="Whether retention has erased its texts, prompts and tool calls")
    over_budget: bool
    awaits_host: bool
    awaited_provider: str | None = Field(description="The provider at which it waits for a place, if it does")
    attempts: list[AttemptView]
    calls_left_out: int = Field(description="How many tool calls `attempts` leaves out")
    narration: list[str] = Field(description="What the agent said while it worked, if no step shows it")
    plan: list[PlanStep] | None
    jobs: list[JobView] = Field(description="The jobs and monitors that it started")
    hosts: list[HostVisitView] = Field(description="Where its programs and jobs connected, or tried to")
    skills: list[SkillUse] = Field(description="The skills that it read, and then the other stored ones that it had")
    requests: int = Field(description="Requests to its model. A coding agent reports a whole turn as one")
    messages: list[MessageView] = Field(description="Its instructions, its reply, and notes about it")
    partial_text: str | None
    error: str | None
    stop: Stop | None
    boundary: Boundary | None
    woke: list[TurnSummary] = Field(description="The turns that this turn woke")
    retry_of: int | None
    retried_as: int | None


class Totals(View):
    turns: int
    working_s: float = Field(description="The sum of the turns' durations, in seconds")
    usage: Usage = Field(description="Sums of what was reported. Null where nothing was")
    uncounted: int = Field(description="Turns that ran and reported no tokens")
    unpriced: int = Field(description="Turns that ran and reported no cost")


class ChainRow(Totals):
    channel: str
    agent: str


class ChainTurn(TurnSummary):
    causes: list[Cause] = Field(description="The inputs that woke it")
    retry_of: int | None
    reply: str | None = Field(description="The beginning of the last message that it posted")


class ChainView(View):
    id: int
    opener: str
    channel: str | None = Field(description="The channel where the chain began. Null if the caller may not read it")
    opening: InputView | None = Field(description="What opened it")
    started_at: datetime | None
    ended_at: datetime | None = Field(description="Null while any of its turns is unfinished")
    totals: Totals
    rows: list[ChainRow] = Field(description="The totals of each agent, in each channel")
    hidden_turns: int = Field(description="Turns in channels that the caller is not in. No other figure counts them")
    items: list[ChainTurn]
    next: int | None = Field(description="Pass it as `after` for the following turns")
