"""API models for jobs and monitors."""

from datetime import datetime

from pydantic import Field

from orchestra.core.turns.states import StopReason
from orchestra.core.types import JobKind, JobState
from orchestra.protocol.jobs import Stream
from orchestra.schemas.fields import Id, Keyword
from orchestra.schemas.requests import Query
from orchestra.schemas.views import View


class JobView(View):
    """A background job or monitor. In Secretary mode, its texts are null unless the caller may read backstage."""

    id: int
    kind: JobKind
    agent: str
    turn_id: int = Field(description="The turn that started it")
    dispatch_id: int | None
    state: JobState
    host_online: bool
    description: str | None
    command: str | None
    url: str | None
    until: str | None
    timeout_s: float | None
    exit_code: int | None
    ended_by: str | None = Field(description="The handle of who killed or stopped it")
    end_reason: StopReason | None = Field(description="Why, if it was stopped")
    result: str | None = Field(description="What its agent was told when it ended. It is kept longer than the output")
    created_at: datetime
    ended_at: datetime | None


class WhichOutput(Query):
    stream: Keyword[Stream] = "stdout"
    offset: Id | None = Field(None, description="The byte to start at: the last read's `next`. By default the tail")
