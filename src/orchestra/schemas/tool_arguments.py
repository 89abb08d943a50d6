"""The arguments of the tools that the server runs."""

import re
from datetime import UTC, datetime
from typing import Annotated, Any, Self

from pydantic import AfterValidator, BeforeValidator, Field, field_validator, model_validator

from orchestra.core import limits
from orchestra.core.skills.limits import BODY_CHARS, REASON_CHARS
from orchestra.core.types import Closure, Lane
from orchestra.protocol.host_tools import Arguments, AttachmentId, Number
from orchestra.schemas.fields import Keyword, Prose, Storable, not_blank
from orchestra.schemas.notes import MemoryText, TodoText


def _one_is_a_list(agents: Any) -> Any:
    """Converts a string of handles to a list, because models also write `a, b` or a JSON list inside a string."""
    return [each.strip(" []\"'") for each in agents.split(",")] if isinstance(agents, str) else agents


Agents = Annotated[list[Storable], BeforeValidator(_one_is_a_list)]
Ids = Annotated[
    list[AttachmentId], BeforeValidator(lambda ids: [ids] if isinstance(ids, int) else _one_is_a_list(ids or []))
]


class NoArguments(Arguments):
    pass


class IdArguments(Arguments):
    id: Number


class DispatchArguments(Arguments):
    agents: Agents = Field(min_length=1, max_length=limits.DISPATCH_RECIPIENTS, description="Crew handles")
    instruction: Storable = Field(
        max_length=limits.DISPATCH_CHARS, description="The whole task, with all that they need: they see nothing else"
    )
    dispatch_id: Storable = Field(
        "", max_length=limits.DISPATCH_ID_CHARS, description="A name for this work. Repeating it wakes nobody again"
    )
    attachments: Ids = Field([], max_length=limits.ATTACHMENTS, description="Ids of files that they need")


class StopDispatchArguments(Arguments):
    agent: Storable
    number: Number = Field(0, description="From people_list, if the agent has several")


class TranscriptArguments(Arguments):
    lane: Keyword[Lane] = "front"
    query: Storable = Field("", max_length=200, description="Only messages that hold this text")
    before: Number = Field(0, description="Only messages before this seq, to page back")
    limit: int = Field(20, ge=1, le=100)
    channel: Storable = Field("", description="A thread's or its channel's name, to read only that")


class OtherChannelsArguments(Arguments):
    channel: Storable = Field("", description="One channel's name. By default all of them")
    since: datetime | None = Field(None, description="Only messages from this time on. It is UTC if it has no offset")
    query: Storable = Field("", max_length=200, description="Only messages that hold this text")
    before: Number = Field(0, description="To page back, as the last result says")

    @field_validator("since", mode="before")
    @classmethod
    def _as_prompts_show_it(cls, since: object) -> object:
        """Also takes a time such as `Tue 2030-01-01 09:00 UTC`."""
        return re.sub(r"^[A-Za-z]{3} | UTC$", "", since.strip()) or None if isinstance(since, str) else since

    @field_validator("since")
    @classmethod
    def _in_utc(cls, since: datetime | None) -> datetime | None:
        if since and not 1970 <= since.year < 9999:
            raise ValueError("must be between the years 1970 and 9998")
        return since and (since.astimezone(UTC) if since.tzinfo else since.replace(tzinfo=UTC))


class ProposeSkillArguments(Arguments):
    name: Storable = Field(max_length=64, description="Such as release-notes")
    reason: Storable = Field(max_length=REASON_CHARS, description="Why, for the admin")
    description: Storable = Field("", max_length=4000, description="What it is for and when to use it. For a new one")
    text: Storable | None = Field(None, max_length=BODY_CHARS, description="Its whole instructions, in Markdown")
    path: Storable = Field("", max_length=4000, description="Makes text this file of the skill instead")


class StatusArguments(Arguments):
    status: Storable = Field(max_length=limits.STATUS_CHARS)


class QuestionArguments(Arguments):
    question: Annotated[Storable, AfterValidator(not_blank)] = Field(max_length=limits.QUESTION_CHARS)
    options: list[Annotated[Storable, Field(max_length=limits.OPTION_CHARS), AfterValidator(not_blank)]] = Field(
        [], max_length=limits.OPTIONS, description="Answers to choose from"
    )


class TodoAddArguments(Arguments):
    text: TodoText


class TodoUpdateArguments(IdArguments):
    done: bool | None = None
    text: TodoText | None = None


class MemorySaveArguments(Arguments):
    text: MemoryText


class MemorySearchArguments(Arguments):
    query: Storable = Field("", max_length=200, description="Words to look for; without any, the newest notes")


class TaskCreateArguments(Arguments):
    name: Storable = Field(max_length=64, description="Of the new channel: a-z, 0-9 and -")
    prompt: Annotated[Prose, AfterValidator(not_blank)] = Field(
        description="The whole task: its agents see nothing else"
    )
    agents: Agents = Field([], max_length=limits.ROSTER, description="The first starts. By default, this channel's")


class TaskCloseArguments(Arguments):
    status: Keyword[Closure]
    reason: Prose = Field("", description="The final report, which is posted")


class WaitArguments(IdArguments):
    timeout_s: float = Field(limits.JOB_WAIT_S, gt=0, le=limits.JOB_WAIT_S)


class MonitorArguments(Arguments):
    description: Annotated[Storable, Field(max_length=200), AfterValidator(not_blank)]
    command: Annotated[Storable, Field(min_length=1, max_length=limits.COMMAND_CHARS)] | None = None
    url: Annotated[str, Field(pattern=r"^wss?://[!-~]+$", max_length=2000)] | None = Field(
        None, description="A WebSocket, in place of a command"
    )
    until: Annotated[Storable, Field(min_length=1, max_length=500)] | None = Field(
        None, description="A regular expression. With it you hear only of the first line that matches"
    )
    timeout_s: float = Field(limits.MONITOR_DEFAULT_S, gt=0, le=limits.MONITOR_S)

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        if (self.command is None) == (self.url is None):
            raise ValueError("give a command or a url, and not both")
        return self
