"""Routes that open and list threads. Every route of a channel also takes a thread's name."""

from orchestra.actions.channels import messages
from orchestra.actions.threads.opening import open_thread_on
from orchestra.api.operations import ApiCall, Operations
from orchestra.core.names import thread_name
from orchestra.queries import directory
from orchestra.queries.threads.listing import threads_after
from orchestra.schemas.requests import NewMessage, NewThread, Paging
from orchestra.schemas.views import ChannelView, Page, PostedView

route = Operations()


@route("POST", "/channels/{name}/threads", 201, 200)
async def open_thread(call: ApiCall, name: str, body: NewThread) -> ChannelView:
    """Opens a thread on a new message or an earlier one. If that message already has one, it answers 200 with it."""
    if body.message_id is not None:
        thread, is_new = await call.do(open_thread_on, name, body.message_id)
    else:
        root, is_new = await post_root(call, name, body)
        thread = thread_name(root.channel, root.id)
    call.status = 201 if is_new else 200
    return await call.read_in(thread, directory.channel_view)


@route("GET", "/channels/{name}/threads")
async def list_threads(call: ApiCall, name: str, query: Paging) -> Page[ChannelView]:
    """Lists the channel's threads, oldest first."""
    return await call.read_in(name, threads_after, query.after, query.limit)


async def post_root(call: ApiCall, name: str, body: NewMessage) -> tuple[PostedView, bool]:
    """Posts a message in a new thread, and returns it and whether it is new."""
    return await call.do(
        messages.post_message,
        name,
        body.text,
        body.client_id,
        attachments=body.attachments,
        reply_to=body.reply_to,
        in_new_thread=True,
    )
