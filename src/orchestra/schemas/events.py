"""The public events of a channel: one model for each kind.

Actions emit these models, queries read stored events back into them, and OpenAPI describes them. Stored events must
stay valid, so a new field needs a default or a migration.
"""

from datetime import UTC, datetime
from typing import TYPE_CHECKING, Annotated, Any, Literal, Union

from pydantic import ConfigDict, Field
from pydantic.json_schema import SkipJsonSchema
from typing_extensions import TypeAliasType

from orchestra.core.budgets import Scope, Unit
from orchestra.core.turns.states import State, StopReason
from orchestra.core.types import CardState, CheckoutState, Closure, DispatchState, InputKind, JobState, Unavailability
from orchestra.schemas.views import MessageView, View

# Filled in as the classes below are defined.
BY_KIND: dict[str, type["Event"]] = {}


def _optional() -> Any:
    """Declares a field that the JSON leaves out when it has no value."""
    return Field(None, exclude_if=lambda value: value is None)


def _require_what_is_always_sent(schema: dict[str, Any], model: type["Event"]) -> None:
    schema["required"] = [name for name, field in model.model_fields.items() if not field.exclude_if]
    for field in schema["properties"].values():
        field.pop("default", None)


class Event(View):
    """What every event has. An action leaves out `seq` and `at`, which the channel assigns."""

    model_config = ConfigDict(extra="forbid", json_schema_extra=_require_what_is_always_sent)

    seq: int = 0
    kind: str = ""
    at: datetime = datetime.fromtimestamp(0, UTC)

    @classmethod
    def __pydantic_init_subclass__(cls, **_: Any) -> None:
        if kind := cls.model_fields["kind"].default:
            BY_KIND[kind] = cls


class _Change(Event):
    by: str = Field(description="The handle of who did it, or `system`")


class _OfTurn(Event):
    turn_id: int
    agent: str


class _Stoppable(_OfTurn):
    by: str | None = _optional()
    reason: StopReason | None = _optional()


class _OfToolCall(_OfTurn):
    call: int
    tool: str
    arguments: str = Field(description="Shortened")


class _CardEnded(_OfTurn):
    state: CardState
    by: str | None = Field(description="Null unless a human decided")


class _OfJob(_OfTurn):
    job_id: int
    state: JobState


class _OfTodo(_Change):
    todo_id: int
    text: str
    done: bool


class _OfBudget(Event):
    scope: Scope
    unit: Unit


class _OfAutomation(_Change):
    name: str


class MessagePosted(Event):
    """A message was posted."""

    kind: Literal["message.posted"] = "message.posted"
    message_id: int
    message: MessageView | SkipJsonSchema[None] = None


class MessageEdited(_Change):
    """A message's author changed its text. For a root message, its thread has this event too."""

    kind: Literal["message.edited"] = "message.edited"
    message_id: int


class MessageRedacted(_Change):
    """A message's text was removed."""

    kind: Literal["message.redacted"] = "message.redacted"
    message_id: int
    message_seq: int


class AnswerRedacted(_Change):
    """The answer to a question, or the comment on an approval, was removed."""

    kind: Literal["answer.redacted"] = "answer.redacted"
    card_id: int


class TextErased(_Change):
    """Text was erased from the rows that are listed. With no list, the erasure has finished."""

    kind: Literal["text.erased"] = "text.erased"
    message_ids: list[int] | None = _optional()
    card_ids: list[int] | None = _optional()
    turn_ids: list[int] | None = _optional()
    dispatch_ids: list[int] | None = _optional()


class AgentWoken(_OfTurn):
    """An agent was given an input, in a new turn or in one that had not started."""

    kind: Literal["agent.woken"] = "agent.woken"
    state: State
    chain: int
    message_id: int | None
    cause_turn_id: int | None


class TurnStarted(_OfTurn):
    """An attempt at a turn began."""

    kind: Literal["agent.turn_started"] = "agent.turn_started"
    generation: int
    attempt: int


class TurnInterrupted(_Stoppable):
    """A running turn was told to stop. Its boundary follows."""

    kind: Literal["agent.turn_interrupted"] = "agent.turn_interrupted"


class TurnRequeued(_OfTurn):
    """A turn lost its runner, and will be replayed as this attempt."""

    kind: Literal["agent.turn_requeued"] = "agent.turn_requeued"
    attempt: int


class FellBack(_OfTurn):
    """A turn's runner could not serve, so its next attempt is made by the agent's fallback with this number, from 1."""

    kind: Literal["agent.fell_back"] = "agent.fell_back"
    fallback: int
    reason: Unavailability


class TurnRetried(_OfTurn):
    """A human had a failed turn's inputs taken again, by the turn `retried_as`."""

    kind: Literal["agent.turn_retried"] = "agent.turn_retried"
    retried_as: int
    by: str


class TurnComplete(_Stoppable):
    """A turn's one boundary. It has `by` and `reason` if the turn was stopped while it was not running."""

    kind: Literal["agent.turn_complete"] = "agent.turn_complete"
    outcome: State
    aborted: bool


class ToolStarted(_OfToolCall):
    """A tool call began to run on a host."""

    kind: Literal["agent.tool_started"] = "agent.tool_started"


class ToolCalled(_OfToolCall):
    """A tool call got its result."""

    kind: Literal["agent.tool_called"] = "agent.tool_called"
    is_error: bool


class PlanChanged(_OfTurn):
    """A coding agent showed its plan."""

    kind: Literal["agent.plan"] = "agent.plan"
    plan: list[dict[str, str]]


class StatusChanged(_OfTurn):
    """An agent set its status line."""

    kind: Literal["agent.status"] = "agent.status"
    status: str


class RequestRetrying(_OfTurn):
    """A model request failed, and will be sent again. A crew agent's `cause` is backstage."""

    kind: Literal["agent.retrying"] = "agent.retrying"
    delay_s: float
    cause: str | None = _optional()


class AwaitingHost(_OfTurn):
    """A turn cannot start, because its host is offline."""

    kind: Literal["agent.awaiting_host"] = "agent.awaiting_host"
    host: str


class AwaitingPlace(_OfTurn):
    """A coding agent's turn waits, because its host already runs as many coding agents as it can."""

    kind: Literal["agent.awaiting_place"] = "agent.awaiting_place"


class TurnAdmitted(_OfTurn):
    """A turn that waited for a place on its host has got one."""

    kind: Literal["agent.admitted"] = "agent.admitted"


class InputWaiting(Event):
    """An input arrived while its agent was in the middle of a turn."""

    kind: Literal["agent.input_waiting"] = "agent.input_waiting"
    agent: str
    input: InputKind
    message_id: int | None


class AgentInformed(_OfTurn):
    """A running turn took an input that had arrived in the middle of it."""

    kind: Literal["agent.informed"] = "agent.informed"
    input: InputKind
    message_id: int | None


class ApprovalOpened(_OfTurn):
    """An agent asked for an approval."""

    kind: Literal["approval.opened"] = "approval.opened"
    approval_id: int


class ApprovalEnded(_CardEnded):
    """An approval was decided, expired or was withdrawn."""

    kind: Literal["approval.ended"] = "approval.ended"
    approval_id: int


class QuestionOpened(_OfTurn):
    """An agent asked the humans a question."""

    kind: Literal["question.opened"] = "question.opened"
    question_id: int


class QuestionEnded(_CardEnded):
    """A question was answered, expired or was withdrawn."""

    kind: Literal["question.ended"] = "question.ended"
    question_id: int


class GrantGiven(_Change):
    """An action was allowed for an agent in this channel from now on."""

    kind: Literal["grant.given"] = "grant.given"
    grant_id: int
    agent: str


class GrantRevoked(_Change):
    """A grant was taken back."""

    kind: Literal["grant.revoked"] = "grant.revoked"
    grant_id: int


class TodoAdded(_OfTodo):
    """An item was added to the punch list."""

    kind: Literal["todo.added"] = "todo.added"


class TodoChanged(_OfTodo):
    """An item of the punch list was reworded, ticked or unticked."""

    kind: Literal["todo.changed"] = "todo.changed"


class TodoRemoved(_OfTodo):
    """An item was removed from the punch list."""

    kind: Literal["todo.removed"] = "todo.removed"


class JobStarted(_OfJob):
    """A turn started a job or a monitor."""

    kind: Literal["job.started"] = "job.started"


class JobEnded(_OfJob):
    """A job or a monitor ended."""

    kind: Literal["job.ended"] = "job.ended"


class RunnerStarted(Event):
    """A new generation of an agent's runner was ordered on a host."""

    kind: Literal["runner.started"] = "runner.started"
    agent: str
    generation: int
    host: str


class RunnerRetired(Event):
    """A generation ended. `detail` has the runner's own words, and is backstage."""

    kind: Literal["runner.retired"] = "runner.retired"
    agent: str
    generation: int
    reason: str
    detail: str | None = _optional()


class DispatchOpened(Event):
    """The Secretary gave a crew agent an instruction."""

    kind: Literal["dispatch.opened"] = "dispatch.opened"
    dispatch_id: int
    agent: str
    cause_turn_id: int


class DispatchEnded(_OfTurn):
    """A dispatch was completed, failed or was stopped."""

    kind: Literal["dispatch.ended"] = "dispatch.ended"
    dispatch_id: int
    state: DispatchState


class ChainHeld(_OfTurn):
    """A chain used up its allowance of turns, so this turn waits for a human."""

    kind: Literal["chain.held"] = "chain.held"
    chain: int
    limit: int


class ChainContinued(_Change):
    """A human renewed a chain's allowance, which released these turns."""

    kind: Literal["chain.continued"] = "chain.continued"
    chain: int
    released: list[int]


class UnattendedHeld(_OfTurn):
    """The channel used up `max_unattended_turns`, so this turn waits for a human."""

    kind: Literal["unattended.held"] = "unattended.held"
    chain: int
    limit: int


class UnattendedContinued(_Change):
    """A human renewed the allowance of unattended turns, which released these turns."""

    kind: Literal["unattended.continued"] = "unattended.continued"
    released: list[int]


class BudgetNear(_OfBudget):
    """Spending reached a budget's warning level."""

    kind: Literal["budget.near"] = "budget.near"


class BudgetSpent(_OfBudget):
    """A budget was used up."""

    kind: Literal["budget.spent"] = "budget.spent"


class BudgetHeld(_OfTurn):
    """A spent budget held a turn. `attempt` is the one that this ended, if the turn was running."""

    kind: Literal["budget.held"] = "budget.held"
    chain: int
    scope: Scope
    attempt: int | None = None


class BudgetReleased(Event):
    """A budget was raised or renewed, which released these turns."""

    kind: Literal["budget.released"] = "budget.released"
    released: list[int]


class ProjectSetup(_OfTurn):
    """A project's checkout changed its state."""

    kind: Literal["project.setup"] = "project.setup"
    project: str
    state: CheckoutState


class ProjectPublished(_OfTurn):
    """An agent pushed a commit."""

    kind: Literal["project.published"] = "project.published"
    project: str
    commit: str
    pull_request: str | None


class WorkspacePlaced(Event):
    """The workspace was given a host. It has `by` if a human moved it."""

    kind: Literal["workspace.placed"] = "workspace.placed"
    host: str
    by: str | None = _optional()


class WorkspaceKept(Event):
    """A closed channel's workspace was kept, because it holds unpublished work."""

    kind: Literal["workspace.kept"] = "workspace.kept"


class WorkspaceDiscarding(_Change):
    """A human chose to delete a kept workspace."""

    kind: Literal["workspace.discarding"] = "workspace.discarding"


class WorkspaceFreed(Event):
    """The host deleted the workspace."""

    kind: Literal["workspace.freed"] = "workspace.freed"


class TaskOpened(_OfTurn):
    """An agent opened a task from this channel."""

    kind: Literal["task.opened"] = "task.opened"
    name: str


class ThreadOpened(_Change):
    """A thread was opened on one of this channel's messages. What happens in it is in its own events."""

    kind: Literal["thread.opened"] = "thread.opened"
    name: str
    message_id: int


class ThreadDeleted(_Change):
    """A thread was deleted. Its root message stays, and can get a new one."""

    kind: Literal["thread.deleted"] = "thread.deleted"
    name: str
    message_id: int


class TaskClosed(Event):
    """A task that was opened from this channel was closed."""

    kind: Literal["task.closed"] = "task.closed"
    name: str
    status: Closure


class ChannelCreated(_Change):
    """The channel was created."""

    kind: Literal["channel.created"] = "channel.created"


class ChannelUpdated(_Change):
    """These fields of the channel were changed."""

    kind: Literal["channel.updated"] = "channel.updated"
    changed: list[str]


class ChannelClosed(_Change):
    """The channel was closed."""

    kind: Literal["channel.closed"] = "channel.closed"
    status: Closure


class ChannelReopened(_Change):
    """The channel was opened again."""

    kind: Literal["channel.reopened"] = "channel.reopened"


class ScheduleCreated(_OfAutomation):
    """A schedule was created."""

    kind: Literal["schedule.created"] = "schedule.created"


class ScheduleUpdated(_OfAutomation):
    """A schedule was updated."""

    kind: Literal["schedule.updated"] = "schedule.updated"


class ScheduleRun(_OfAutomation):
    """Someone ran a schedule ahead of its time."""

    kind: Literal["schedule.run"] = "schedule.run"


class ScheduleDeleted(_OfAutomation):
    """A schedule was deleted."""

    kind: Literal["schedule.deleted"] = "schedule.deleted"


class IncomingWebhookCreated(_OfAutomation):
    """An incoming webhook was created."""

    kind: Literal["incoming_webhook.created"] = "incoming_webhook.created"


class IncomingWebhookUpdated(_OfAutomation):
    """An incoming webhook was updated."""

    kind: Literal["incoming_webhook.updated"] = "incoming_webhook.updated"


class IncomingWebhookDeleted(_OfAutomation):
    """An incoming webhook was deleted."""

    kind: Literal["incoming_webhook.deleted"] = "incoming_webhook.deleted"


class OutgoingWebhookCreated(_OfAutomation):
    """An outgoing webhook was created."""

    kind: Literal["outgoing_webhook.created"] = "outgoing_webhook.created"


class OutgoingWebhookUpdated(_OfAutomation):
    """An outgoing webhook was updated."""

    kind: Literal["outgoing_webhook.updated"] = "outgoing_webhook.updated"


class OutgoingWebhookDeleted(_OfAutomation):
    """An outgoing webhook was deleted."""

    kind: Literal["outgoing_webhook.deleted"] = "outgoing_webhook.deleted"


# To the type checker it is `Event`. To pydantic it is the union of all kinds.
if TYPE_CHECKING:
    AnyEvent = Event
else:
    AnyEvent = TypeAliasType("AnyEvent", Annotated[Union[*BY_KIND.values()], Field(discriminator="kind")])
