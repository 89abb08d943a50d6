"""API models for common request bodies, query parameters and small responses."""

from typing import Any, ClassVar, Self

from pydantic import BaseModel, ConfigDict, Field, RootModel, field_validator, model_validator

from orchestra.core import limits
from orchestra.core.edit_merge import Edit
from orchestra.core.errors import FieldError
from orchestra.core.types import Closure, Lane
from orchestra.schemas.fields import Handle, Id, InputModel, Keyword, Prose, Storable
from orchestra.schemas.specs import AgentSpec, ChannelSpec
from orchestra.schemas.views import HumanView, SavedAgentView, SavedChannelView, View


class Confirmable(InputModel):
    confirmed: list[str] | None = Field(
        None, description="If given, a change with `consequences` whose keys are not listed here is 409"
    )


class Conditions(Confirmable):
    """The preconditions that a `PATCH` body may hold besides the fields that it changes."""

    seen: dict[str, Any] = Field(
        {}, description="Fields as the caller read them. What others changed since is kept, and a clash is 409"
    )

    @property
    def edit(self) -> Edit:
        changes = self.model_dump(exclude=set(Conditions.model_fields), exclude_none=True)
        return Edit(changes, self.seen, self.confirmed)


class Changes(RootModel[dict[str, Any]]):
    """A `PATCH` body, which holds some of the fields of `spec` and any `Conditions`.

    The fields are validated only after they have been merged with the stored ones.
    """

    spec: ClassVar[type[BaseModel]]
    view: ClassVar[type[BaseModel]]

    @field_validator("root")
    @classmethod
    def _what_was_read_can_be_sent_back(cls, changes: dict[str, Any]) -> dict[str, Any]:
        read_only = cls.view.model_fields.keys() - cls.spec.model_fields.keys()
        # Read-only fields are ignored, but ignoring any other status would let someone believe that they had closed the
        # channel.
        if changes.get("status", "open") != "open":
            raise ValueError("status: use the routes close and reopen")
        _conditions_in(changes)
        return {name: value for name, value in changes.items() if name not in read_only}

    @property
    def edit(self) -> Edit:
        conditions = _conditions_in(self.root)
        changes = {name: value for name, value in self.root.items() if name not in Conditions.model_fields}
        return Edit(changes, conditions.seen, conditions.confirmed)


def _conditions_in(body: dict[str, Any]) -> Conditions:
    return Conditions.model_validate({name: body.get(name) for name in Conditions.model_fields})


class AgentChanges(Changes):
    """The fields of an agent to change. A null resets a field to its default."""

    spec = AgentSpec
    view = SavedAgentView


class ChannelChanges(Changes):
    """The fields of a channel to change. A null resets a field to its default."""

    spec = ChannelSpec
    view = SavedChannelView


class Draft(InputModel):
    text: Storable = Field("", description=f"Markdown, at most {limits.MESSAGE_CHARS:,} characters")


class NewMessage(Draft):
    attachments: list[Id] = Field([], description="Ids of the sender's uploads. With any, the text may be empty")
    reply_to: Id | None = Field(None, description="The id of a front-lane message to quote. It changes no routing")
    client_id: Storable | None = Field(
        None, min_length=1, max_length=256, description="Sending the same one again posts nothing"
    )
    steer: bool = Field(
        False,
        description="A working agent gets it at its next tool result. "
        "If its turn ends first, or the message brings files, it gets it as its next turn",
    )
    answers: Id | None = Field(
        None,
        description="A question's id. If that has ended, or the text mentions only others, it is an ordinary message",
    )


class StopTarget(InputModel):
    """What to stop: one agent, one turn or, if neither is given, all work in the channel."""

    agent: Handle | None = None
    turn_id: Id | None = None

    @model_validator(mode="after")
    def _one_target(self) -> Self:
        if self.agent is not None and self.turn_id is not None:
            raise ValueError("give agent or turn_id, not both")
        return self


class NewThread(NewMessage):
    """Either a new root message's fields, or `message_id`."""

    message_id: Id | None = Field(None, description="An earlier front-lane message to hang it from. It wakes nobody")

    @model_validator(mode="after")
    def _has_one_root(self) -> Self:
        if self.message_id is not None and (self.text or self.attachments or self.reply_to is not None):
            raise FieldError("message_id: give it or a new message, not both", "message_id", "give it or a new message")
        return self


class Closing(Confirmable):
    status: Keyword[Closure]
    reason: Prose = Field("", description="Posted as the caller's message")


class ReadMark(InputModel):
    seq: Id


class Query(BaseModel):
    model_config = ConfigDict(frozen=True, defer_build=True)


class Filters(Query):
    @model_validator(mode="before")
    @classmethod
    def _blank_is_no_filter(cls, given: dict[str, Any]) -> dict[str, Any]:
        """Drops blank values, because an HTML form sends every field."""
        tidy = {name: value.strip() if isinstance(value, str) else value for name, value in given.items()}
        return {name: value for name, value in tidy.items() if value != ""}


class Paging(Query):
    after: Id = Field(0, description="The `next` of the previous page")
    limit: int = Field(limits.PAGE_DEFAULT, ge=1, le=limits.PAGE)


class LanePaging(Paging):
    lane: Keyword[Lane] = "front"


class WhichGeneration(Query):
    generation: int | None = Field(None, ge=1, lt=2**31, description="By default, what its next turn would start with")


class Done(View):
    pass


class OpenQuestion(View):
    id: int
    agent: str


class SendPreview(View):
    woke: list[str] = Field(description="The agents that it would wake")
    notified: list[str]
    unknown_mentions: list[str]
    not_allowed: list[str]
    working: list[str] = Field(description="The agents in `woke` that are taking a turn, and so could be steered")
    could_answer: OpenQuestion | None = Field(description="A question that it would answer, if named in `answers`")


class Stopped(View):
    stopped: list[int]


class Released(View):
    released: list[int]


class Preamble(View):
    text: str


class Invitation(HumanView):
    link: str = Field(description="Signs them in once, to choose a password")
