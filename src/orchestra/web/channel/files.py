"""A channel's Files tab, and the previews of workspace files and attachments."""

import asyncio
from dataclasses import dataclass
from urllib.parse import urlencode

from markupsafe import Markup
from pydantic import Field

from orchestra.api.operations import ApiCall
from orchestra.api.routes.workspace_files import list_files, read_file_start
from orchestra.core.errors import Invalid
from orchestra.core.files import previews, tables
from orchestra.core.files.paths import names_in, spelled
from orchestra.queries.access import ChannelAccess
from orchestra.queries.channels.attached_files import attached_before
from orchestra.queries.channels.attachments import attachment_in, chunk_of
from orchestra.schemas.fields import Id
from orchestra.schemas.requests import Query
from orchestra.schemas.workspace_files import FilePath, FolderPaging
from orchestra.store.rows import Reader
from orchestra.store.tables import Attachment, Channel
from orchestra.text.markdown import render_code
from orchestra.web.shell import RenderedHtml, Routes
from orchestra.web.site import site_of
from orchestra.web.templating import render

ATTACHED_PER_PAGE = 25

route = Routes()


class AttachedQuery(Query):
    before: Id | None = None


class PreviewQuery(Query):
    source: bool = Field(False, description="Show a table or Markdown as the text that it is written in")


class FilePreviewQuery(FilePath, PreviewQuery):
    pass


@dataclass(frozen=True)
class _File:
    name: str
    size: int
    download: str
    # The address of the image to show, if it is one.
    image: str | None
    # Its start, or None if that is not text.
    text: str | None


@route.private("GET", "/channels/{name}/files")
async def folder(call: ApiCall, name: str, query: FolderPaging) -> RenderedHtml:
    found, channel = await list_files(call, name, query), await call.read_in(name, _channel)
    names = [spelled(each) for each in names_in(query.path)]
    values = {"folder": found, "channel": channel, "names": names, "query": query}
    return RenderedHtml(html=await asyncio.to_thread(render, "channel/files/folder.html", **values))


@route.private("GET", "/channels/{name}/attached")
async def attached(call: ApiCall, name: str, query: AttachedQuery) -> RenderedHtml:
    def draw(db: Reader, access: ChannelAccess) -> str:
        found = attached_before(db, access, query.before, ATTACHED_PER_PAGE)
        return render("channel/files/attached.html", attached=found, channel=access.channel, before=query.before)

    return RenderedHtml(html=await call.read_in(name, draw))


@route.private("GET", "/channels/{name}/files/preview")
async def file_preview(call: ApiCall, name: str, query: FilePreviewQuery) -> RenderedHtml:
    start, channel = await read_file_start(call, name, query.path), await call.read_in(name, _channel)
    url = f"/api/v1/channels/{channel.name}/files/content?{urlencode({'path': query.path})}"
    # The version gives a redrawn chart a new address, or the page would show the image that it already has.
    image = f"{url}&{urlencode({'version': start.version})}" if start.is_image else None
    if (text := start.text) and start.size > previews.PREVIEW_BYTES:
        text = (await call.server.host_registry.masks()).mask_truncated_end(text)
    return await _preview(call, _File(spelled(names_in(query.path)[-1]), start.size, url, image, text), query)


@route.private("GET", "/channels/{name}/attachments/{id}/preview")
async def attachment_preview(call: ApiCall, name: str, id: int, query: PreviewQuery) -> RenderedHtml:
    channel, file, start = await call.read_in(name, _attachment_start, id)
    url = f"/api/v1/channels/{channel.name}/attachments/{id}"
    text = previews.text_of(start, is_whole=file.size <= previews.PREVIEW_BYTES)
    # An image of a type that browsers do not show has a scaled copy that they do.
    image = (url if file.media_type in previews.SHOWN_BY_BROWSERS else f"{url}?preview=1") if file.width else None
    return await _preview(call, _File(file.name, file.size, url, image, text), query)


def _channel(_: Reader, access: ChannelAccess) -> Channel:
    return access.channel


def _attachment_start(db: Reader, access: ChannelAccess, id: int) -> tuple[Channel, Attachment, bytes]:
    file = attachment_in(db, access, id)
    return access.channel, file, chunk_of(db, file.id, 0)[: previews.PREVIEW_BYTES]


async def _preview(call: ApiCall, file: _File, query: PreviewQuery) -> RenderedHtml:
    form = previews.form_of(file.name)
    lines, is_whole = previews.first_lines(file.text or "", is_whole=file.size <= previews.PREVIEW_BYTES)
    body = table = fault = None
    async with call.turn("heavy"):
        if form == "table" and not query.source:
            try:
                table = await asyncio.to_thread(tables.table_of, lines, is_whole=is_whole)
            except Invalid as refusal:
                fault = refusal
        if form == "markdown" and not query.source:
            body = await site_of(call.request).renderer.finished("\n".join(lines), frozenset())
        elif form != "none" and not table:
            body = Markup(await asyncio.to_thread(render_code, "\n".join(lines), previews.language_of(file.name)))
        shown = {"body": body, "table": table, "fault": fault, "lines": len(lines), "is_whole": is_whole}
        html = await asyncio.to_thread(render, "channel/files/preview.html", file=file, form=form, query=query, **shown)
    return RenderedHtml(html=html)
