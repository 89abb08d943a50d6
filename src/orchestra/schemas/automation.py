"""Schedules and webhooks, as the API and crew files describe them."""

import re
from datetime import datetime
from typing import Annotated, Literal, Self, get_args

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from orchestra.core import limits
from orchestra.core.automation import DeliveryState, Topic, WebhookFormat
from orchestra.core.errors import FieldError
from orchestra.core.names import check_channel_name
from orchestra.core.turns.states import State
from orchestra.core.webhooks.conditions import Conditions, tidy_conditions
from orchestra.schemas.cron import check_cron, check_time_zone
from orchestra.schemas.fields import Handle, InputModel, Keyword, Line, Prose, Storable
from orchestra.schemas.requests import Changes
from orchestra.schemas.views import View

WebhookName = Annotated[str, AfterValidator(lambda name: check_channel_name(name, of="webhook"))]


class ScheduleSpec(InputModel):
    name: Annotated[str, AfterValidator(lambda name: check_channel_name(name, of="schedule"))]
    cron: Annotated[Line, AfterValidator(check_cron)] | None = Field(
        None, description="A cron expression of five fields, or a shortcut such as @daily"
    )
    time_zone: Annotated[Line, AfterValidator(check_time_zone)] = "UTC"
    quiet_minutes: int | None = Field(
        None, ge=1, le=limits.QUIET_MINUTES, description="In place of `cron`: run once the channel is silent this long"
    )
    agent: Handle | None = Field(None, description="The agent to wake. By default the Secretary, else the lead")
    prompt: Prose = Field("", description=f"At most {limits.SCHEDULE_PROMPT_CHARS:,} characters. A check-in needs none")
    thread: bool = Field(False, description="Whether each run opens a thread, as it does anyway if `threads` is `auto`")
    paused: bool = False

    @model_validator(mode="after")
    def _one_trigger(self) -> Self:
        if (self.cron is None) == (self.quiet_minutes is None):
            message = "give either cron, for a schedule, or quiet_minutes, for a check-in"
            raise FieldError(message, "", "it must be either a schedule, with set times, or a check-in")
        if self.cron and not self.prompt:
            raise FieldError("a schedule needs a prompt: say what the agent is to do", "prompt", "cannot be empty")
        if self.thread and not self.cron:
            cause = "a check-in posts no message that a thread could hang from"
            raise FieldError(f"thread is only for a schedule with cron: {cause}", "thread", cause)
        if len(self.prompt) > limits.SCHEDULE_PROMPT_CHARS:
            cause = f"holds at most {limits.SCHEDULE_PROMPT_CHARS:,} characters"
            raise FieldError(f"a schedule's prompt {cause}", "prompt", cause)
        return self


def _short_enough(prompt: str) -> str:
    if len(prompt) > limits.WEBHOOK_PROMPT_CHARS:
        raise ValueError(f"holds at most {limits.WEBHOOK_PROMPT_CHARS:,} characters")
    return prompt


def _address_secret(secret: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9_-]{32,200}", secret.strip()):
        raise ValueError("must be 32 to 200 letters, digits, - and _. Make one with `openssl rand -hex 32`")
    return secret.strip()


def _signing_key(secret: str) -> str:
    if not re.fullmatch(r"whsec_([A-Za-z0-9+/]{4}){8,21}([A-Za-z0-9+/]{2}==|[A-Za-z0-9+/]{3}=)?", secret.strip()):
        raise ValueError("must be whsec_ and then 24 to 64 bytes in Base64. Make those with `openssl rand -base64 32`")
    return secret.strip()


class IncomingSpec(InputModel):
    name: WebhookName
    wakes: Handle | None = Field(None, description="The agent that each post wakes; by default nobody")
    thread: bool = Field(
        False, description="Whether each post that wakes an agent opens a thread, as with `threads` `auto`"
    )
    when: Annotated[Conditions, BeforeValidator(tidy_conditions)] = Field(
        {},
        description="Dotted paths in the body, each with a value or a list of them. Other posts reach no agent. "
        "By default, a forge's ping and CI that has not failed wake nobody",
    )
    prompt: Annotated[Prose, AfterValidator(_short_enough)] = Field(
        "", description="The owner's instruction, which the agent gets with each post that wakes it"
    )
    signing_secret: Annotated[Storable, Field(max_length=1000), AfterValidator(str.strip)] | None = Field(
        None, repr=False, description="If set, a forge must sign each post with it. Never returned. Empty for none"
    )
    paused: bool = False


class IncomingTable(IncomingSpec):
    """An incoming webhook in a crew file, which may also choose the secret in its address."""

    secret: Annotated[str, AfterValidator(_address_secret)] | None = Field(None, repr=False)


class OutgoingSpec(InputModel):
    name: WebhookName
    url: Annotated[Storable, Field(max_length=2000, repr=False), AfterValidator(str.strip)] = Field(
        description="Stored encrypted, and never returned"
    )
    events: Annotated[list[Keyword[Topic]], AfterValidator(lambda topics: sorted(set(topics)))] = Field(
        sorted(get_args(Topic)), min_length=1
    )
    format: Keyword[WebhookFormat] = "json"
    paused: bool = False


class OutgoingTable(OutgoingSpec):
    """An outgoing webhook in a crew file, which may also choose the secret that signs its deliveries."""

    secret: Annotated[str, AfterValidator(_signing_key)] | None = Field(None, repr=False)


class AutomationView(View):
    name: str
    paused: bool
    set_by: str = Field(description="Who last changed it; `system` for a crew file")
    has_lapsed: bool = Field(description="Whether `set_by` no longer manages the channel. Whoever edits it takes over")
    obstacle: str | None = Field(description="Why it cannot do its work at present")
    from_file: bool


class RunView(View):
    at: datetime
    skipped: str | None = Field(description="Why it woke nobody")
    turn_id: int | None
    turn_state: State | None
    thread: str | None = Field(description="The name of the thread that it opened, which the turn is in")


class ScheduleView(AutomationView):
    cron: str | None
    time_zone: str
    quiet_minutes: int | None
    agent: str | None
    thread: bool
    prompt: str | None = Field(description="The prompt. Only backstage readers see that of a Secretary's check-in")
    when: str = Field(description="The schedule, described in words")
    next_runs: list[datetime] = Field(description="Up to three coming runs. For a check-in, the earliest possible one")
    last_run: RunView | None
    paused_by_failures: bool = Field(description="Whether it paused itself, because it kept failing")


class IncomingView(AutomationView):
    wakes: str | None
    thread: bool
    when: Conditions
    prompt: str
    has_signing_secret: bool
    last_post_at: datetime | None


class NewIncomingView(IncomingView):
    secret: str = Field(description="The secret, which is shown only this once")
    url: str = Field(description="Where to post. It holds the secret")


class DeliveryView(View):
    id: int
    webhook_id: str = Field(description="The header `webhook-id`, the same in every attempt")
    event: Topic | Literal["test"]
    state: DeliveryState
    attempts: int
    status: int | None = Field(description="The HTTP status of the last attempt")
    result: str
    created_at: datetime
    next_attempt_at: datetime | None


class OutgoingView(AutomationView):
    host: str = Field(description="The host name of its URL. The path is not shown, since it may be a secret")
    events: list[Topic]
    format: WebhookFormat
    last_deliveries: list[DeliveryView] = Field(description="Up to five deliveries, newest first")


class NewOutgoingView(OutgoingView):
    secret: str = Field(description="Signs each delivery. Not shown again")


class Received(View):
    # Programs that were written for Slack look for this.
    ok: Literal[True] = True
    id: int
    seq: int
    woke: list[str]
    matched: bool = Field(description="Whether the post passed the webhook's `when`, or its default")
    repeated: bool
    thread: str | None = Field(description="The name of the thread that hangs from the post")


class ScheduleChanges(Changes):
    """The fields of a schedule to change. A null resets a field to its default."""

    spec = ScheduleSpec
    view = ScheduleView


class IncomingChanges(Changes):
    """The fields of an incoming webhook to change. A null keeps `signing_secret`, and resets any other field."""

    spec = IncomingSpec
    view = IncomingView


class OutgoingChanges(Changes):
    """The fields of an outgoing webhook to change. A null keeps `url`, and resets any other field to its default."""

    spec = OutgoingSpec
    view = OutgoingView
