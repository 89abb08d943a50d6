"""Inboxes and unread counts, in and out of the API."""

from datetime import datetime

from pydantic import Field

from orchestra.core.words import AlertKind
from orchestra.schemas.cards import ApprovalView, QuestionView
from orchestra.schemas.fields import Id, Input
from orchestra.schemas.views import View

EXCERPT_CHARS = 500


class InboxItem(View):
    id: int
    kind: AlertKind
    channel: str
    seq: int = Field(description="Of the message or card")
    link: str = Field(description="The path of the page that shows it")
    author: str = Field(description="Who wrote the message; otherwise the agent that it is about, or `system`")
    text: str = Field(description=f"The message, action or question, on one line of at most {EXCERPT_CHARS} characters")
    turn_id: int | None
    chain: int | None = Field(description="Of that turn. A `held` item stands for all the held turns of its chain")
    approval: ApprovalView | None
    question: QuestionView | None
    created_at: datetime


class Clearing(Input):
    through: Id | None = Field(None, description="The newest item that the caller has seen. By default, all")


class UnreadView(View):
    """Each count stops at 100."""

    channel: str
    unread: int = Field(description="Messages in the front lane after the caller's read mark")
    mentions: int = Field(description="Those of them that mention the caller, and were not dismissed")
    needs_you: int = Field(description="Its items in the caller's inbox, mentions included")
