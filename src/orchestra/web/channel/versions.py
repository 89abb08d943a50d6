"""Renders the earlier versions of a message, which its page loads on demand."""

from orchestra.api.operations import ApiCall
from orchestra.queries.channels.message_versions import versions_of
from orchestra.web.shell import RenderedHtml, Routes
from orchestra.web.templating import render

route = Routes()


@route.private("GET", "/channels/{name}/messages/{id}/versions")
async def versions(call: ApiCall, name: str, id: int) -> RenderedHtml:
    return RenderedHtml(html=render("channel/versions.html", versions=await call.read_in(name, versions_of, id)))
