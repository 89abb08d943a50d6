"""API models for the boards of threads."""

from datetime import datetime

from pydantic import Field

from orchestra.core import limits
from orchestra.core.threads import Stage
from orchestra.schemas.fields import Id, InputModel, Keyword
from orchestra.schemas.requests import Filters
from orchestra.schemas.views import Page, View

THREADS_PER_STAGE = 20


class BoardQuery(Filters):
    stage: Keyword[Stage] | None = Field(None, description="Return only this stage")
    unread: bool = Field(False, description="Return only followed threads with unread replies")
    after: Id = Field(0, description="The `next` of a stage's previous page")
    limit: int = Field(THREADS_PER_STAGE, ge=1, le=limits.PAGE, description="The most threads for each stage")


class BoardThread(View):
    name: str
    parent: str
    root_message_id: int
    last_message_id: int = Field(description="The id of the newest reply, or else of the root message")
    title: str = Field(description="The start of the root message, as one line of plain text")
    started_by: str
    stage: Stage
    is_resolved: bool
    working: list[str] = Field(description="The agents whose turn is running")
    waits_for: str = Field(description="Words such as `an approval`. Empty if the thread is working or done")
    replies: int
    latest_author: str
    latest_line: str
    active_at: datetime
    pull_requests: list[str]
    is_followed: bool
    unread: int = Field(description="The caller's unread replies, up to 100")
    needs_you: int = Field(description="The thread's items in the caller's inbox")


class BoardView(View):
    stages: dict[Stage, Page[BoardThread]] = Field(description="Each stage's threads, most recently active first")


class ReadThreads(InputModel):
    through: Id | None = Field(
        None, description="The highest `last_message_id` that the caller has seen. By default, all"
    )
