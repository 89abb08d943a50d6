"""Routes for search and export."""

from orchestra.api.operations import Call, Operations
from orchestra.feed.search import search
from orchestra.schemas.search import Search
from orchestra.schemas.views import MessageView, Page

route = Operations()


@route("GET", "/search")
async def search_messages(call: Call, query: Search) -> Page[MessageView]:
    """The messages that hold every word, in their text or in an attachment's name, and that the caller may read."""
    return await call.read(search, call.caller, query)
