"""Routes for the caller's inbox and unread counts."""

from orchestra.actions.inbox import dismiss, dismiss_news
from orchestra.api.operations import ApiCall, Operations
from orchestra.queries.inbox.items import items_after, unread_after
from orchestra.schemas.inbox import Clearing, InboxItem, UnreadView
from orchestra.schemas.requests import Paging
from orchestra.schemas.views import Page

route = Operations()


@route("GET", "/unread")
async def list_unread(call: ApiCall, query: Paging) -> Page[UnreadView]:
    """Lists the caller's unread counts for each channel."""
    return await call.read(unread_after, call.caller, query.after, query.limit)


@route("GET", "/inbox")
async def list_inbox(call: ApiCall, query: Paging) -> Page[InboxItem]:
    """Lists the mentions, approvals, questions, held chains, failures and budgets that need the caller's attention."""
    return await call.read(items_after, call.caller, query.after, query.limit)


@route("POST", "/inbox/clear")
async def clear_inbox(call: ApiCall, body: Clearing) -> None:
    """Dismisses the caller's mentions, failures and warnings. Items that an agent is waiting on stay."""
    await call.do(dismiss_news, body.through)


@route("DELETE", "/inbox/{id}")
async def dismiss_item(call: ApiCall, id: int) -> None:
    """Takes an item out of the caller's inbox. A card stays pending in its channel."""
    await call.do(dismiss, id)
