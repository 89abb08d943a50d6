"""The interface between the host and a runner: what each offers the other."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from typing import Protocol

from orchestra.core import limits
from orchestra.core.types import CheckoutState, Unavailability
from orchestra.protocol.history import Entry, Response, Summary, ToolCall, ToolResult
from orchestra.protocol.tool_calls import OwnCall, Permission, PlanStep, Question
from orchestra.protocol.turns import Usage
from orchestra.protocol.web_search import FoundPage

NO_USAGE = Usage()


@dataclass(frozen=True)
class AttemptInput:
    """The input of one attempt at a turn. `history` ends with the prompt, and does not change during the attempt."""

    turn: int
    attempt: int
    prompt: str
    history: Sequence[Entry]
    responses: int
    # The summary of a model's older turns. Without one, the runner asks for no new summary.
    summary: Summary | None = None
    # How long to retry a provider that keeps failing, before raising `RunnerUnavailable`.
    outage_s: float = limits.RETRY_S


@dataclass(frozen=True)
class RunnerReply:
    response: Response
    usage: Usage = NO_USAGE
    # The narration that only bookkeeping calls have followed, which may be the real answer.
    earlier: Sequence[str] = ()


class RunnerLost(Exception):
    """The runner's program has died or become unusable, through no fault of the host. The turn is replayed."""


class TurnFailed(Exception):
    """The turn cannot be finished. People will read the cause, and the runner stays usable."""

    def __init__(self, cause: str, usage: Usage = NO_USAGE) -> None:
        super().__init__(cause)
        self.usage = usage
        # True if the provider had begun the request, which may be billed although it reported no usage.
        self.was_cut_off = False


class RunnerUnavailable(TurnFailed):
    """The runner cannot serve for now, through no fault of the request. The turn goes on with a fallback, if any."""

    def __init__(self, cause: str, reason: Unavailability, usage: Usage = NO_USAGE) -> None:
        super().__init__(cause, usage)
        self.reason = reason


@dataclass(frozen=True)
class CardDecision:
    accepted: bool
    # A human's answer to a question, or why it was declined.
    text: str
    has_comment: bool = False


class TurnContext(Protocol):
    """What a runner uses to report to the server during a turn. The coroutines wait while the link is down."""

    @property
    def wake(self) -> AttemptInput: ...

    @property
    def waiting(self) -> bool:
        """Whether a call, a question or a report is in flight, whoever made it."""

    def write(self, text: str) -> None:
        """Appends to the reply in progress. A step or a retry clears that text."""

    def clear_text(self) -> None:
        """Clears the reply in progress, so that a turn which fails does not keep it."""

    async def correct(self, cause: str, text: str = "", *, rejected: RunnerReply | None = None) -> None:
        """Reports that the model is asked again, and what it is told first. A `rejected` response is charged."""

    async def told(self, text: str) -> None:
        """Reports what the host tells a model after the turn's prompt, so that its history has that too."""

    async def step(self, response: Response, usage: Usage) -> None:
        """Reports a response that has tool calls. The runner then makes each one with `call`."""

    async def summarised(self, text: str, usage: Usage, *, first: int, up_to: int, tokens: int) -> Summary:
        """Reports a summarising request, even one that gave no text. Returns the summary to use from now on."""

    async def call(self, call: ToolCall) -> ToolResult:
        """Makes a tool call and returns its result, wherever it runs and however long approval takes.

        Calls may overlap.
        """

    async def midturn_inputs(self, *, steering: bool) -> str:
        """Takes the inputs that arrived for the agent during a call.

        They are given once, so the runner must deliver them.
        """

    async def steered(self) -> bool:
        """Waits until a human steers the turn. Returns False if the turn ends first."""

    async def pass_on_steering(self, give: Callable[[str], Awaitable[bool]]) -> bool:
        """Takes the steering text and passes it to `give`. Unless that returns True, the server requeues the text."""

    async def ask(self, call_id: str, request: Permission | Question) -> CardDecision:
        """Asks for a permission or an answer, and returns the decision once the server has committed it."""

    async def show(self, *, call: OwnCall | None = None, plan: list[PlanStep] | None = None) -> None:
        """Reports a coding agent's own tool call or plan."""

    async def narrate(self) -> None:
        """Reports the text in progress as narration, and clears it. Text that is written meanwhile is kept."""

    async def note(self, text: str) -> None:
        """Posts a note to the channel. The text is shown after the agent's handle."""

    async def report_place(self, *, waits: bool) -> None:
        """Reports that the turn waits for a place, or has got one. The wait is not timed or charged."""

    async def report_window(self, tokens: int) -> None:
        """Reports the size of the model's context window, by which the server sizes later prompts."""

    def setup(self, project: str, state: CheckoutState, output: str = "") -> None:
        """Reports the progress of a project's clone and setup."""

    def published(self, project: str, commit: str, pull_request: str | None) -> None:
        """Reports that a push has landed. Unlike most reports, it is still delivered after a stop."""

    def searched(self, usages: Sequence[Usage], sources: Sequence[FoundPage], *, was_cut_off: bool) -> None:
        """Reports a search's requests and sources, and frees its place at the provider, even after a stop."""

    async def await_provider(self, provider: str, *, is_limited: bool) -> float:
        """Waits until a provider has a place for a request, and returns for how many seconds it is still paused.

        The turn keeps the place until it reports a step, a summary, a search or a retry.
        """

    async def retry(
        self, cause: str, delay_s: float, *, was_cut_off: bool = False, paused_provider: str | None = None
    ) -> None:
        """Reports that the runner will try again after `delay_s`. The runner does the waiting itself.

        All other requests to `paused_provider` wait as long.
        """


class Runner(Protocol):
    """Takes an agent's turns, one at a time. Creating one must do no I/O: its predecessor may still be running."""

    @property
    def secrets(self) -> Sequence[str]:
        """The secrets that the host must mask in all of this runner's output."""

    async def take(self, turn: TurnContext) -> RunnerReply:
        """Takes one turn and returns the reply.

        A stop cancels it, and any exception but `TurnFailed` loses the runner.
        """

    async def aclose(self) -> None:
        """Stops the runner, and returns once nothing of it is left running."""
