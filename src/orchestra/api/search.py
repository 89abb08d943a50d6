"""Routes for search and export."""

from starlette.responses import Response

from orchestra.api.exports import download
from orchestra.api.operations import Call, Operations
from orchestra.feed.search import search
from orchestra.schemas.search import Export, Search
from orchestra.schemas.views import MessageView, Page
from orchestra.text.exports import LAYOUTS

route = Operations()


@route("GET", "/search")
async def search_messages(call: Call, query: Search) -> Page[MessageView]:
    """The messages, questions, answers, approvals and decisions that hold every word and that the caller may read."""
    return await call.read(search, call.caller, query)


@route("GET", "/channels/{name}/export", gives=[layout.media_type for layout in LAYOUTS.values()])
async def export_channel(call: Call, name: str, query: Export) -> Response:
    """The transcript that the caller may read, as a file. It is recorded in the audit log."""
    return await download(call, name, query.format)
