"""API models for redaction and erasure."""

from typing import Annotated, Literal

from pydantic import AfterValidator, Field

from orchestra.schemas.fields import InputModel, Prose, not_blank
from orchestra.schemas.views import View

PlaceKind = Literal[
    "message", "attachment", "approval", "question", "tool call", "turn", "dispatch", "job", "punch list", "memory",
    "review note", "settings", "schedule", "webhook", "grant", "status", "set-up", "workspace", "delivery",
    "history", "summary", "input", "preamble", "earlier version", "event", "proposed skill",
]  # fmt: skip


class Redaction(InputModel):
    erase: list[Prose] = Field([], max_length=50, description="Parts of the text to erase wherever else they occur")


class Erasing(InputModel):
    text: Annotated[Prose, AfterValidator(not_blank)] = Field(description="The exact text to erase. Case matters")
    preview: bool = Field(False, description="Only list the places")


class PlaceView(View):
    kind: PlaceKind
    channel: str
    id: int | None = Field(description="The id of the message, card, call, turn or other row, if it has one")
    author: str | None
    excerpt: str = Field(description="The text with a little of what surrounds it. Empty once it is erased")


class PlacesView(View):
    items: list[PlaceView] = Field(description="The places that hold the text, among those that the caller may read")
    is_cut: bool = Field(description="Whether there are more places than `items` lists")


class RepeatView(View):
    text: str
    places: list[PlaceView]


class RedactionPreview(View):
    text: str = Field(description="The message or the answer")
    credentials: list[str] = Field(description="The parts that look like credentials, which will be erased everywhere")
    cancels: list[str] = Field(description="The agents whose turn will be cancelled, since nothing else woke it")
    repeats: list[RepeatView] = Field(description="Other parts that were repeated. They stay unless named in `erase`")
