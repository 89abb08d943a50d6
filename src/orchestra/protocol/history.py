"""An agent's memory of a channel, in a form that belongs to no provider.

The server stores these entries, so the format is part of what later releases must open.
"""

from typing import Annotated, Literal

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, JsonValue

# PostgreSQL cannot store NUL, and a model's output must never be the reason that a commit fails.
Text = Annotated[str, AfterValidator(lambda text: text.replace("\0", "\ufffd"))]


class Wire(BaseModel):
    model_config = ConfigDict(frozen=True, hide_input_in_errors=True, defer_build=True)


class ToolCall(Wire):
    id: Text = Field(description="Unique within the turn; the host replaces a missing or repeated one")
    name: Text
    arguments: Text = Field(description="As the model wrote them: JSON text, unless the model erred")


class Attached(Wire):
    """A file that a message has. Its bytes come from `attachment.read`."""

    id: int
    name: str
    media_type: str
    size: int
    image_tokens: int = Field(0, description="About what it costs a model to see it; 0 if there is no picture to show")


class Prompt(Wire):
    """What the server told the agent at the start of an attempt."""

    kind: Literal["prompt"] = "prompt"
    text: str
    attachments: list[Attached] = []
    resumes: bool = Field(False, description="It follows a hold. Its text is what came meanwhile, and may be empty")


class Response(Wire):
    """One whole answer from the model."""

    kind: Literal["response"] = "response"
    text: Text = ""
    calls: list[ToolCall] = []
    native: JsonValue = Field(
        None, description="What the provider wants back, such as signatures. Opaque to the server"
    )


class ToolResult(Wire):
    kind: Literal["tool_result"] = "tool_result"
    call_id: Text
    name: str
    text: str
    is_error: bool = False


Content = Annotated[Prompt | Response | ToolResult, Field(discriminator="kind")]


class Entry(Wire):
    id: int
    turn: int
    content: Content


class Summary(Wire):
    """Stands for the entries that have left a model's window. It is stored beside them, not among them."""

    up_to: int = Field(0, description="The id of the last entry that it stands for; 0 while there is none")
    text: str = Field("", description="Framed already")
    written_at: int = Field(0, description="The id of the prompt of the attempt that wrote it")


# How many context windows of history a model's host is sent and keeps. More than one, so that only the model's
# window decides where a request starts, and what leaves that can still be summarised.
WINDOWS_AT_HAND = 2


def weight(tokens: int, window: int) -> int:
    """What an entry counts toward those. One that is larger is shortened before it is sent."""
    return min(tokens, window // 4)
