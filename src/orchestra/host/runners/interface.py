"""What the host asks of a runner, and what it offers one."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from typing import Protocol

from orchestra.core.types import CheckoutState
from orchestra.protocol.history import Entry, Response, Summary, ToolCall, ToolResult
from orchestra.protocol.tool_calls import OwnCall, Permission, PlanStep, Question
from orchestra.protocol.turns import Usage

NO_USAGE = Usage()


@dataclass(frozen=True)
class AttemptInput:
    """What an attempt starts from. `history` ends with the prompt, and does not change while the attempt runs."""

    turn: int
    attempt: int
    prompt: str
    history: Sequence[Entry]
    responses: int
    # For a model. None if the server keeps no summaries.
    summary: Summary | None = None


@dataclass(frozen=True)
class RunnerReply:
    response: Response
    usage: Usage = NO_USAGE


class RunnerLost(Exception):
    """Its program is gone or useless, through no fault of the host's. The turn is replayed."""


class TurnFailed(Exception):
    """The turn cannot be finished, for a cause that people will read. The runner lives on."""

    def __init__(self, cause: str, usage: Usage = NO_USAGE) -> None:
        super().__init__(cause)
        self.usage = usage
        # The model had begun on the request, which may be billed although it reported no usage.
        self.was_cut_off = False


@dataclass(frozen=True)
class CardDecision:
    accepted: bool
    # A human's answer to a question, or why it was declined.
    text: str
    has_comment: bool = False


class TurnContext(Protocol):
    """A runner's way to the server. The coroutines wait while the link is down."""

    @property
    def wake(self) -> AttemptInput: ...

    @property
    def waiting(self) -> bool:
        """Whether a call, a question or a report is in flight, whoever made it."""

    def write(self, text: str) -> None:
        """Adds to the text in progress. A step or a retry starts it again."""

    async def step(self, response: Response, usage: Usage) -> None:
        """Reports a response that has tool calls. Each is then made with `call`."""

    async def summarised(self, text: str, usage: Usage, *, first: int, up_to: int, tokens: int) -> Summary:
        """Reports a summarising request, even one that gave no text. Returns the summary to use from now on."""

    async def call(self, call: ToolCall) -> ToolResult:
        """Wherever the tool runs, and however long a human takes over it. Calls may overlap."""

    async def midturn_inputs(self, *, steering: bool) -> str:
        """After a call: what has come for the agent meanwhile. It is given once, so the runner must pass it on."""

    async def steered(self) -> bool:
        """Waits until a human has steered the turn. False if the turn is over instead."""

    async def pass_on_steering(self, give: Callable[[str], Awaitable[bool]]) -> bool:
        """Unless `give` returns True, the text goes back to the server, and becomes the next turn."""

    async def ask(self, call_id: str, request: Permission | Question) -> CardDecision:
        """Returns once the server has committed the decision."""

    async def show(self, *, call: OwnCall | None = None, plan: list[PlanStep] | None = None) -> None:
        """Reports what a coding agent does by itself."""

    async def narrate(self) -> None:
        """Makes the text in progress narration, and starts it again. What is written meanwhile is kept."""

    async def note(self, text: str) -> None:
        """Tells the channel. The text follows the agent's handle."""

    def setup(self, project: str, state: CheckoutState, output: str = "") -> None:
        """Says how far a checkout is."""

    def published(self, project: str, commit: str, pull_request: str | None) -> None:
        """Says that a push has landed. Unlike the others, it still gets through after a stop."""

    async def retry(self, cause: str, delay_s: float, *, was_cut_off: bool = False) -> None:
        """Says that the runner will try again. The waiting is the runner's to do."""


class Runner(Protocol):
    """Making one does no I/O, because its predecessor may still be alive. It is given one turn at a time."""

    @property
    def secrets(self) -> Sequence[str]:
        """What the host must mask in all that this runner says."""

    async def take(self, turn: TurnContext) -> RunnerReply:
        """A stop cancels this. Any exception but `TurnFailed` means that the runner is lost."""

    async def aclose(self) -> None:
        """Returns once nothing of the runner is left running."""
