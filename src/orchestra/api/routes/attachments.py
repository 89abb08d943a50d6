"""Routes for attachments. Uploads and downloads hold only one chunk of a file in memory at a time."""

import asyncio
import math
import re
from collections.abc import AsyncIterator
from tempfile import SpooledTemporaryFile
from typing import IO
from urllib.parse import quote

from pydantic import Field
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response

from orchestra.actions.channels import attachments
from orchestra.api.operations import BYTES, ApiCall, Download, Operations
from orchestra.core.errors import Invalid, NotFound
from orchestra.core.images import IMAGE_TYPES, image_type
from orchestra.core.messages.attachments import require_size, shown_name
from orchestra.orchestrator.file_types import examine
from orchestra.queries.channels.attachments import attachment_in, attachment_view, chunk_for, require_upload_allowed
from orchestra.schemas.requests import Query
from orchestra.schemas.views import AttachmentView
from orchestra.store.tables import Attachment
from orchestra.store.tables.attachments import CHUNK_BYTES, SCALED_IMAGE_CHUNK

route = Operations()

_INERT = {
    "Content-Security-Policy": "default-src 'none'; sandbox",
    "X-Content-Type-Options": "nosniff",
    "Cross-Origin-Resource-Policy": "same-origin",
    # A browser may keep it, but must ask each time whether it may still be shown.
    "Cache-Control": "private, no-cache",
}


class Upload(Query):
    name: str = Field(description="The file's name")


class WhichCopy(Query):
    preview: bool = Field(False, description="Return an image's scaled copy, which is what models get")


@route("POST", "/channels/{name}/attachments", 201, takes=BYTES)
async def upload_attachment(call: ApiCall, name: str, query: Upload) -> AttachmentView:
    """Stores the body, of at most 25 MiB, as a file. Send its `id` in a message's `attachments` within 24 hours."""
    await call.read_in(name, require_upload_allowed)
    shown = shown_name(query.name)
    with SpooledTemporaryFile(CHUNK_BYTES, dir=str(call.server.settings.data)) as spool:
        size = await _receive(call.request, spool)
        async with call.turn("heavy"):
            media_type, picture = await examine(spool, shown)
        shape = picture.shape if picture else None
        file = await call.do(attachments.begin_upload, name, shown, media_type, size, shape)
        spool.seek(0)
        for number in range(_chunks_in(file)):
            chunk = await asyncio.to_thread(spool.read, CHUNK_BYTES)
            await call.do_without_caller(attachments.add_chunk, file, number, chunk)
    if picture:
        await call.do_without_caller(attachments.add_chunk, file, SCALED_IMAGE_CHUNK, picture.data)
    await call.do_without_caller(attachments.finish_upload, file)
    return attachment_view(file)


@route("GET", "/channels/{name}/attachments/{id}", gives=[BYTES, *sorted(IMAGE_TYPES)])
async def download_attachment(call: ApiCall, name: str, id: int, query: WhichCopy) -> Response:
    """Downloads an attachment.

    A valid image is served with its own media type. Any other file, including HTML and SVG, is served as bytes to save.
    """
    file = await call.read_in(name, attachment_in, id)
    if query.preview and not file.width:
        raise NotFound(f"attachment {id} is not an image, so it has no preview")
    headers = _INERT | {"ETag": f'"{file.created_at.timestamp()}"'}
    if call.request.headers.get("If-None-Match") == headers["ETag"]:
        return Response(status_code=304, headers=headers)
    if query.preview:
        data = await call.read_in(name, chunk_for, id, SCALED_IMAGE_CHUNK)
        return Response(data, headers=headers, media_type=image_type(data))
    headers |= {"Content-Length": str(file.size), "Content-Disposition": _disposition(file)}

    async def chunks() -> AsyncIterator[bytes]:
        for number in range(0 if call.request.method == "HEAD" else _chunks_in(file)):
            yield await call.read_in(name, chunk_for, id, number)

    return Download(chunks(), headers=headers, media_type=file.media_type if file.width else BYTES)


@route("DELETE", "/channels/{name}/attachments/{id}")
async def withdraw_attachment(call: ApiCall, name: str, id: int) -> None:
    """Removes an upload of the caller's that has not been sent."""
    await call.do(attachments.discard_upload, name, id)


async def _receive(request: Request, spool: IO[bytes]) -> int:
    """Writes the request's body to a temporary file, and returns its size.

    Nothing reaches the database until the whole body has arrived, so an interrupted upload leaves nothing behind.
    """
    require_size(int(request.headers.get("Content-Length", 0)))
    if request.headers.get("Content-Type", "").lower().startswith("multipart/form-data"):
        raise Invalid("send the file itself as the body, not a form; with curl, use --data-binary @FILE")
    try:
        async for piece in request.stream():
            require_size(spool.tell() + len(piece))
            await asyncio.to_thread(spool.write, piece)
    except ClientDisconnect:
        raise Invalid("the body was cut short") from None
    return spool.tell()


def _chunks_in(file: Attachment) -> int:
    return math.ceil(file.size / CHUNK_BYTES)


def _disposition(file: Attachment) -> str:
    plain = re.sub(r"[^\w. -]", "_", file.name, flags=re.ASCII)
    how = "inline" if file.width else "attachment"
    return f"{how}; filename=\"{plain}\"; filename*=UTF-8''{quote(file.name, safe='')}"
