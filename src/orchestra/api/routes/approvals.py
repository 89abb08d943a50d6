"""Routes for approvals, questions and grants."""

from orchestra.actions.approvals import approval_decisions
from orchestra.api.operations import ApiCall, Operations
from orchestra.queries import approvals
from orchestra.queries.paging import slice_of
from orchestra.schemas.approvals import Answer, ApprovalView, Decision, GrantView, QuestionView
from orchestra.schemas.requests import Paging
from orchestra.schemas.views import Page

route = Operations()


@route("GET", "/channels/{name}/approvals")
async def list_approvals(call: ApiCall, name: str, query: Paging) -> Page[ApprovalView]:
    """Lists the channel's approvals that the caller may read, including those that a rule decided."""
    return await call.read_in(name, approvals.approvals_after, query.after, query.limit)


@route("POST", "/approvals/{id}")
async def decide(call: ApiCall, id: int, body: Decision) -> ApprovalView:
    """Accepts or declines an approval that is pending."""
    accept = body.decision == "accept"
    return await call.do(approval_decisions.decide, id, accept=accept, remember=body.remember, comment=body.comment)


@route("GET", "/channels/{name}/questions")
async def list_questions(call: ApiCall, name: str, query: Paging) -> Page[QuestionView]:
    """Lists the questions that the channel's agents have asked."""
    return await call.read_in(name, approvals.questions_after, query.after, query.limit)


@route("POST", "/questions/{id}")
async def answer(call: ApiCall, id: int, body: Answer) -> QuestionView:
    """Answers a question that is pending."""
    return await call.do(approval_decisions.answer, id, body.answer)


@route("GET", "/channels/{name}/grants")
async def list_grants(call: ApiCall, name: str, query: Paging) -> Page[GrantView]:
    """Lists the channel's grants, which are the standing approvals made with "Allow in this channel"."""
    return slice_of(await call.read_in(name, approvals.grants), query.after, query.limit)


@route("DELETE", "/channels/{name}/grants/{id}")
async def revoke_grant(call: ApiCall, name: str, id: int) -> None:
    """Revokes a grant, so that the agent must ask for approval again."""
    await call.do(approval_decisions.revoke_grant, name, id)
