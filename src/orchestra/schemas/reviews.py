"""API models for transcripts, flags and review notes."""

from datetime import date, datetime
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from orchestra.core import limits
from orchestra.core.review import ReviewState
from orchestra.core.turns.states import State
from orchestra.core.types import Role
from orchestra.protocol.turns import Usage
from orchestra.schemas.cron import check_time_zone
from orchestra.schemas.fields import Handle, InputModel, Keyword, Prose, not_blank
from orchestra.schemas.requests import Filters
from orchestra.schemas.views import MessageView, View


def _short_enough(text: str) -> str:
    if len(text) > limits.REVIEW_NOTE_CHARS:
        raise ValueError(f"a note holds at most {limits.REVIEW_NOTE_CHARS:,} characters, not {len(text):,}")
    return text


def _as_shown(outcome: Any) -> Any:
    """Accepts `stopped`, which is what the web pages call the state `aborted`."""
    return "aborted" if outcome == "stopped" else outcome


Day = Annotated[date, Field(ge=date(1970, 1, 2), le=date(9000, 1, 1))]
Outcome = Literal["completed", "passed", "failed", "aborted", "held", "queued", "active", "interrupted"]


class WhichTranscripts(Filters):
    channel: str | None = None
    agent: Handle | None = Field(None, description="Only this agent's turns")
    human: Handle | None = Field(None, description="Only this human's messages, and the turns in their chains")
    outcome: Keyword[Annotated[Outcome, BeforeValidator(_as_shown)]] | None = Field(None, description="A turn's state")
    review: Keyword[Literal["flagged", "reviewed"]] | None = None
    since: Day | None = Field(None, description="The first day")
    until: Day | None = Field(None, description="The last day")
    zone: Annotated[str, AfterValidator(check_time_zone)] = Field("UTC", description="For `since` and `until`")
    order: Keyword[Literal["oldest", "newest"]] = Field("oldest", description="The sort order")
    after: str | None = Field(None, description="The `next` of the previous page")
    limit: int = Field(limits.PAGE_DEFAULT, ge=1, le=limits.PAGE)

    @property
    def selects_turns(self) -> bool:
        return bool(self.agent or self.human or self.outcome or self.review)

    @model_validator(mode="after")
    def _days_in_order(self) -> Self:
        if self.since and self.until and self.since > self.until:
            raise ValueError("the first day (since) is after the last (until)")
        return self


class NewReview(InputModel):
    state: Keyword[ReviewState]


class NewNote(InputModel):
    text: Annotated[Prose, AfterValidator(not_blank), AfterValidator(_short_enough)]


class ReviewNoteView(View):
    id: int
    author: str
    text: str
    created_at: datetime


class ReviewView(View):
    state: ReviewState = "none"
    flagged_by: str | None = None
    flagged_at: datetime | None = None
    reviewed_by: str | None = None
    reviewed_at: datetime | None = None
    notes: list[ReviewNoteView] = Field(description="The caller's own. The channel's owner and admins get everyone's")


class TurnSummary(View):
    """The facts about a turn that every member of its channel may see."""

    id: int
    channel: str
    agent: str
    role: Role
    scripted: bool
    state: State
    chain: int
    attempt: int
    usage: Usage
    review: ReviewView
    created_at: datetime
    started_at: datetime | None
    ended_at: datetime | None


class TranscriptEntry(View):
    """A message, with the turn that posted it; or a turn, with the messages that it posted."""

    at: datetime
    channel: str
    messages: list[MessageView]
    turn: TurnSummary | None


class Transcript(View):
    items: list[TranscriptEntry]
    next: str | None = Field(description="Pass it as `after` for the following page")
