"""API models for approvals, questions and grants."""

from datetime import datetime
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from orchestra.core.approvals.policy import Basis, Effect
from orchestra.core.types import CardState, Lane
from orchestra.protocol.checks import CheckResult
from orchestra.protocol.tool_calls import Publication
from orchestra.schemas.fields import InputModel, Keyword, Prose, not_blank
from orchestra.schemas.views import View


class Decision(InputModel):
    decision: Keyword[Literal["accept", "decline"]]
    remember: bool = Field(False, description="Also allow `would_remember` in this channel from now on, without asking")
    comment: Prose = Field("", description="With a decline, it tells the agent why, or what to do instead")

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.remember and self.decision == "decline":
            raise ValueError("remember goes with accept")
        if self.comment and self.decision == "accept":
            raise ValueError("a comment goes with decline")
        return self


class Answer(InputModel):
    answer: Annotated[Prose, AfterValidator(not_blank)] = Field(description="One of the options, or any text")


class _CardView(View):
    id: int
    seq: int
    agent: str
    turn_id: int
    is_for_you: bool = Field(description="Whether the card is pending and the caller may decide or answer it")
    decided_by: str | None
    redacted_by: str | None = Field(description="Who redacted the answer or the comment")
    created_at: datetime
    expires_at: datetime
    ended_at: datetime | None


class ApprovalView(_CardView):
    lane: Lane
    effect: Effect
    tool: str
    action: str = Field(description="The exact command, diff or arguments")
    publication: Publication | None = Field(description="For a request to publish, the parts of `action`")
    checks: list[CheckResult] = Field(description="For a request to publish, the results of the project's checks")
    state: CardState
    basis: Basis | None = Field(description="What decided it. `nobody` means that no approver was in the channel")
    comment: str = Field(description="The human's comment, or the `deny` pattern that matched")
    approvers: list[str] | None
    would_remember: list[str] = Field(description="While it is pending, what `remember` would allow")


class QuestionView(_CardView):
    question: str
    options: list[str]
    state: Literal["pending", "answered", "declined", "expired", "withdrawn"]
    answer: str | None


class GrantView(View):
    id: int
    agent: str
    action: str
    granted_by: str
    created_at: datetime
