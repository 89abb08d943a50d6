"""The agents' tools: what each is called, what it takes, and who is offered it."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar

from pydantic import BaseModel, ConfigDict, Field, field_validator
from pydantic.json_schema import GenerateJsonSchema

from orchestra.core import limits
from orchestra.core.words import Lane, Role
from orchestra.protocol.messages import ToolOffer
from orchestra.schemas.fields import Id, Keyword, Storable


class Arguments(BaseModel):
    model_config: ClassVar[ConfigDict] = ConfigDict(extra="forbid", frozen=True, coerce_numbers_to_str=True)


class DispatchArguments(Arguments):
    agents: list[Storable] = Field(min_length=1, max_length=limits.DISPATCH_RECIPIENTS, description="Crew handles")
    instruction: Storable = Field(
        max_length=limits.DISPATCH_CHARS, description="The whole task, with all that they need: they see nothing else"
    )
    dispatch_id: Storable = Field(
        "", max_length=limits.DISPATCH_ID_CHARS, description="A name for this work. Repeating it wakes nobody again"
    )

    @field_validator("agents", mode="before")
    @classmethod
    def _one_is_a_list(cls, agents: Any) -> Any:
        return agents.split(",") if isinstance(agents, str) else agents


class TranscriptArguments(Arguments):
    lane: Keyword[Lane] = "front"
    query: Storable = Field("", max_length=200, description="Only messages that hold this text")
    before: Id = Field(0, description="Only messages before this seq, to page back")
    limit: int = Field(20, ge=1, le=100)


class StatusArguments(Arguments):
    status: Storable = Field(max_length=limits.STATUS_CHARS)


class _WithoutTitles(GenerateJsonSchema):
    """Titles repeat the names, and every request would pay for them."""

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False


@dataclass(frozen=True)
class Tool:
    name: str
    description: str
    arguments: type[Arguments]
    roles: tuple[Role, ...] = ("peer", "secretary", "crew")

    @cached_property
    def offer(self) -> ToolOffer:
        parameters = self.arguments.model_json_schema(schema_generator=_WithoutTitles)
        del parameters["title"]
        return ToolOffer(name=self.name, description=self.description, parameters=parameters)


DISPATCH = Tool(
    "dispatch",
    "Give crew agents a task. Returns at once; each one's report wakes you later.",
    DispatchArguments,
    roles=("secretary",),
)
READ_TRANSCRIPT = Tool("read_transcript", "Read or search this channel's messages, newest last.", TranscriptArguments)
SET_STATUS = Tool("set_status", "Show a short line beside your name about what you are doing.", StatusArguments)


def tools_for(role: Role) -> list[Tool]:
    return [tool for tool in (DISPATCH, READ_TRANSCRIPT, SET_STATUS) if role in tool.roles]
