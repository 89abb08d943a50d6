"""Routes that search messages and export transcripts."""

import asyncio
from collections.abc import AsyncIterator, Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from starlette.responses import Response

from orchestra.actions.audit import begin_export
from orchestra.api.authentication import authenticate
from orchestra.api.operations import ApiCall, Download, Operations
from orchestra.core.errors import Unavailable
from orchestra.queries.access import ChannelAccess, channel_access
from orchestra.queries.channels.exports import ExportCursor, lanes_of, plan_export_batch, read_export_piece
from orchestra.queries.search import search
from orchestra.queries.threads.coverage import thread_titles
from orchestra.schemas.search import Export, Format, Search
from orchestra.schemas.views import MessageView, Page
from orchestra.store.rows import Reader
from orchestra.text.exports import LAYOUTS, Heading, Layout

R = TypeVar("R")

# All exports share this thread, a piece at a time. None holds a reader thread, or a snapshot while its client reads.
_WORKER = ThreadPoolExecutor(1, "exports")
_HEADERS = {
    "Cache-Control": "no-store",
    "Content-Security-Policy": "default-src 'none'; sandbox",
    "X-Accel-Buffering": "no",
    "X-Content-Type-Options": "nosniff",
}

route = Operations()


async def download(call: ApiCall, name: str, format: Format) -> Response:
    layout, now, is_head = LAYOUTS[format], call.now(), call.request.method == "HEAD"
    at = await (call.read(channel_access, call.caller, name) if is_head else call.do(begin_export, name, format))
    # A channel's name has no character that needs escaping in a header or a file name.
    headers = _HEADERS | {"Content-Disposition": f'attachment; filename="{at.channel.name}-{now:%Y-%m-%d}.{format}"'}
    heading = Heading(at.channel.name, lanes_of(at), call.caller.handle, now)
    return Download(() if is_head else _chunks(call, heading, at.channel.seq, layout), 200, headers, layout.media_type)


async def _chunks(call: ApiCall, heading: Heading, until: int, layout: Layout) -> AsyncIterator[bytes]:
    """Yields the export of the messages up to the seq `until`. Each read checks the caller's access again."""

    async def work(job: Callable[[], R]) -> R:
        async with call.turn("heavy"):
            return await asyncio.wrap_future(_WORKER.submit(job))

    async def read(query: Callable[[Reader, ChannelAccess], R]) -> R:
        if call.server.actions.notifier.closed:
            raise Unavailable("the server is stopping")
        caller, database = await authenticate(call.request), call.server.actions.database
        return await work(lambda: database.read_now(lambda db: query(db, channel_access(db, caller, heading.channel))))

    # The channel and the threads that need no heading, or have had theirs.
    begun = {heading.channel}

    def read_piece(db: Reader, at: ChannelAccess, ids: list[int]) -> tuple[list[MessageView], dict[str, str]]:
        messages = read_export_piece(db, at, ids)
        return messages, thread_titles(db, {message.channel for message in messages} - begun)

    async def chunk(ids: list[int]) -> bytes:
        messages, titles = await read(lambda db, at: read_piece(db, at, ids))
        begun.update(titles)
        return await work(lambda: "".join(layout.entries(messages, titles)).encode())

    yield layout.opening(heading).encode()
    after: ExportCursor | None = None
    while ahead := await read(lambda db, at: plan_export_batch(db, at, heading.lanes, after, until)):  # noqa: B023
        for ids in ahead.pieces:
            yield await chunk(ids)
        after = ahead.cursor
    yield layout.closing.encode()


@route("GET", "/search")
async def search_messages(call: ApiCall, query: Search) -> Page[MessageView]:
    """Searches the messages, questions, answers, approvals and decisions that the caller may read.

    A result must contain every word of the query.
    """
    return await call.read(search, call.caller, query)


@route("GET", "/channels/{name}/export", gives=[layout.media_type for layout in LAYOUTS.values()])
async def export_channel(call: ApiCall, name: str, query: Export) -> Response:
    """Downloads as a file the part of the channel's transcript that the caller may read, with its threads.

    The export is recorded in the audit log.
    """
    return await download(call, name, query.format)
