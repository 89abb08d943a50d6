"""Routes that edit a message, and list its earlier versions."""

from orchestra.actions.channels import message_edits
from orchestra.api.operations import ApiCall, Operations
from orchestra.queries.channels.message_versions import versions_of
from orchestra.queries.paging import slice_of
from orchestra.schemas.message_edits import MessageEdit, VersionView
from orchestra.schemas.requests import Paging
from orchestra.schemas.views import MessageView, Page

route = Operations()


@route("PATCH", "/channels/{name}/messages/{id}")
async def edit_message(call: ApiCall, name: str, id: int, body: MessageEdit) -> MessageView:
    """Changes the text of the caller's own message. It wakes and notifies nobody, whatever the new text mentions."""
    return await call.do(message_edits.edit_message, name, id, body.text, body.seen.text if body.seen else None)


@route("GET", "/channels/{name}/messages/{id}/versions")
async def list_versions(call: ApiCall, name: str, id: int, query: Paging) -> Page[VersionView]:
    """Lists a message's earlier versions, oldest first. For its author, the channel's owner and admins."""
    return slice_of(await call.read_in(name, versions_of, id), query.after, query.limit)
