"""API models for redaction and erasure."""

from typing import Annotated, Literal

from pydantic import AfterValidator, Field

from orchestra.schemas.fields import InputModel, Prose, not_blank
from orchestra.schemas.views import View

PlaceKind = Literal[
    "message", "attachment", "approval", "question", "tool call", "turn", "dispatch", "job", "punch list", "memory",
    "review note", "settings", "schedule", "grant", "status", "set-up", "workspace", "delivery",
    "history", "summary", "input", "preamble", "event",
]  # fmt: skip


class Redaction(InputModel):
    erase: list[Prose] = Field([], max_length=50, description="Parts of it to erase wherever else they stand")


class Erasing(InputModel):
    text: Annotated[Prose, AfterValidator(not_blank)] = Field(description="Letter case counts")
    preview: bool = Field(False, description="Only list the places")


class PlaceView(View):
    kind: PlaceKind
    channel: str
    id: int | None = Field(description="Of the message, card, call, turn or other thing, if it has one")
    author: str | None
    excerpt: str = Field(description="The text with a little of what surrounds it. Empty once it is erased")


class PlacesView(View):
    items: list[PlaceView] = Field(description="The places that hold the text, among those that the caller may read")
    is_cut: bool = Field(description="There are more")


class RepeatView(View):
    text: str
    places: list[PlaceView]


class RedactionPreview(View):
    text: str = Field(description="The message or the answer")
    credentials: list[str] = Field(description="Its parts that will be erased everywhere, unasked")
    cancels: list[str] = Field(description="The agents whose turn will be cancelled, since nothing else woke it")
    repeats: list[RepeatView] = Field(description="Its other parts that were repeated since. They stay unless named")
