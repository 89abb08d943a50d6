"""The link's methods for work that happens on the host: its tools, cards, and what coding agents do by themselves."""

from typing import Annotated, Literal

from pydantic import Field

from orchestra.core.projects.checks import headline, verdict
from orchestra.core.types import Lane
from orchestra.protocol.checks import CheckResult
from orchestra.protocol.history import Text, ToolResult, Wire
from orchestra.protocol.rpc import RpcRequest
from orchestra.protocol.skills import CheckoutSkillRead
from orchestra.protocol.turns import Ack, Attempt, CallAnswer, Empty, Id, Report

CallId = Annotated[Text, Field(min_length=1, max_length=300)]


class ResultReport(Report):
    """Of a call that the server told the host to run. The answer has the result that the agent is to get."""

    result: ToolResult
    skill: CheckoutSkillRead | None = None


class Publication(Wire):
    """The parts of a request to publish, which its card lays out. The agent wrote `title`, `body` and `reason`."""

    project: Text = ""
    destination: Text
    commits_heading: Text
    commits: list[Text]
    files_heading: Text
    files: list[Text]
    warnings: list[Text]
    title: Text
    body: Text
    checks: list[CheckResult] = Field([])
    reason: Text = Field("", description="Why the agent asks although a check failed")
    test_changes: list[Text] = Field([], description="The tests and CI settings that the commits touch")

    @property
    def has_failed(self) -> bool:
        return not all(each.passed for each in self.checks)

    @property
    def checks_heading(self) -> str:
        return headline(self.checks, self.checks[0].commit[:8]) if self.checks else ""

    @property
    def verdicts(self) -> list[str]:
        return [verdict(each) for each in self.checks]

    @property
    def summary(self) -> str:
        """All but the checks' output. The agent's words come last, where they cannot pass for the host's."""
        lists = [
            [self.commits_heading, *self.commits],
            [self.files_heading, *self.files],
            ["The commits touch tests or CI settings:", *self.test_changes] if self.test_changes else [],
            [f"{self.checks_heading}:", *(f"{it.name} {verdict(it)}" for it in self.checks)] if self.checks else [],
        ]
        words = [self.reason and f"Reason to publish anyway: {self.reason}", f"Title: {self.title}", self.body]
        parts = [self.destination, *("\n  ".join(lines) for lines in lists), "\n".join(self.warnings), *words]
        return "\n\n".join(filter(None, parts))

    @property
    def text(self) -> str:
        """The whole request as text. The checks' output follows the summary, since the agent's code wrote it."""
        outputs = (f"Output of {each.name}:\n{each.output}" for each in self.checks if each.output)
        return "\n\n".join([self.summary, *outputs])


class Permission(Wire):
    """A coding agent asks before it uses a tool of its own; a host, before it publishes or connects."""

    kind: Literal["permission"] = "permission"
    effect: Literal["execute", "read", "edit", "publish", "comment", "network", "other"]
    tool: Text = Field(description="What it is, in a line. For `other`, 'Allow in this channel' covers equal ones")
    action: Text = Field(description="Exactly what will happen: the shell command, the diff, or the arguments")
    hints: list[Text] = Field([], max_length=10, description="What it may run, if it names no command. For `deny`")
    in_workspace: bool = Field(False, description="It names at least one path, and every one lies in the workspace")
    publication: Publication | None = Field(None, description="For `publish`: what `action` is the text of")


class Question(Wire):
    """One field of an elicitation."""

    kind: Literal["question"] = "question"
    question: Text
    options: list[Text] = Field([])


class AskReport(Report):
    """Asking again under the same id gets the same card."""

    call_id: CallId
    request: Annotated[Permission | Question, Field(discriminator="kind")]


class AskAnswer(Ack):
    card: Id | None = Field(None, description="Set while it is pending: `card.wait`, then report again")
    accepted: bool = False
    text: str = Field("", description="A human's answer to a question; or why it was declined, for the agent")
    has_comment: bool = Field(False, description="The text holds words of the human who declined")


class OwnCall(Wire):
    """A coding agent's use of a tool of its own. It is reported when it starts and when it ends, under one id."""

    id: CallId
    name: Text
    arguments: Text = ""
    result: Text | None = Field(None, description="Null while it runs")
    is_error: bool = False
    reads_the_web: bool = Field(False, description="It fetches or searches web pages")


class PlanStep(Wire):
    text: Text
    state: Literal["pending", "in_progress", "completed"]


class ActivityReport(Report):
    """Unlike a step it counts as no model request. With `narration`, the text in progress starts again."""

    narration: Text = ""
    call: OwnCall | None = None
    plan: list[PlanStep] | None = Field(None, description="Replaces the turn's plan")


class NoteReport(Report):
    """Posted in the agent's lane, after its handle: 'has lost its session, and …'."""

    text: Text


class ToldReport(Report):
    """What a host has added to a model's prompt. It is stored, so that later requests have the same prefix."""

    text: Text


class PlaceReport(Report):
    """A turn waits for a place, or has got one: on its host for a coding agent, and at its provider for a model."""

    waits: bool


class TakeInputs(Report):
    """Takes what has come for the agent during its turn. What is not taken becomes its next turn."""

    steering: bool = Field(description="Humans' messages too, since they can be given to it as a human's")


class TakenInputs(Ack):
    text: str = Field("", description="Framed already. For a model it is now a prompt in its history")


class ReturnInputs(Report):
    """A coding agent could not be given it after all."""

    taken: Id = Field(description="The number of the `turn.take_inputs`")


class AwaitedCard(Wire):
    generation: Id
    card: Id


class TranscriptQuery(Wire):
    generation: Id
    lane: Lane
    after: Id = Field(description="A seq")
    edited_seq: Id = Field(0, description="The `edited_seq` of the previous page")
    wait: bool = Field(False, description="Answer only once there is a message, or a minute has passed")


class TranscriptLine(Wire):
    seq: Id
    at: str
    author: str
    author_kind: str
    text: str


class TranscriptPage(Wire):
    lines: list[TranscriptLine] = Field(description="Oldest first. Ask again until there are none")
    edited_seq: Id = Field(0, description="The newest edit's seq. After an edit, `lines` begin again at its message")


# All from host to server. The first seven are numbered reports.
RESULT = RpcRequest("turn.result", ResultReport, CallAnswer)
ASK = RpcRequest("turn.ask", AskReport, AskAnswer)
ACTIVITY = RpcRequest("turn.activity", ActivityReport, Ack)
TOLD = RpcRequest("turn.told", ToldReport, Ack)
NOTE = RpcRequest("turn.note", NoteReport, Ack)
PLACE = RpcRequest("turn.place", PlaceReport, Ack)
TAKE_INPUTS = RpcRequest("turn.take_inputs", TakeInputs, TakenInputs)
RETURN_INPUTS = RpcRequest("turn.return_inputs", ReturnInputs, Ack)
# These three wait, so they stay out of the line of reports. The first is answered once the card is not pending.
AWAIT_CARD = RpcRequest("card.wait", AwaitedCard, Empty)
# Answered once a human has steered the attempt, or it is over.
AWAIT_STEERING = RpcRequest("steering.wait", Attempt, Ack)
# Refused for a retired generation, and for a lane that its agent may not read.
READ_TRANSCRIPT = RpcRequest("transcript.read", TranscriptQuery, TranscriptPage)
