"""Serves each tab's WebSocket, which only carries updates to the page. Commands are sent as POSTs.

A frame is a JSON object with any of `channels`, `entries`, `state` (HTML), `drafts` (changed blocks by element id),
`cursor` and `erased`. `channels` has the parts of the sidebar that changed, and comes with `order` if rows came, went
or moved. A channel's frame may have `threads` (the ids of those that changed, or "all") and `read` (its reader's read
marks moved), and a thread's `root` (HTML) and `follows`. An empty one is a heartbeat.
"""

import asyncio
import logging
from contextlib import AbstractAsyncContextManager, AsyncExitStack, suppress
from functools import partial

from starlette.websockets import WebSocket, WebSocketDisconnect

from orchestra.api.authentication import SESSION_COOKIE
from orchestra.api.server import server_of
from orchestra.core.errors import Refusal, Throttled, Unavailable
from orchestra.core.people.permissions import Caller
from orchestra.queries.access import channel_access, digest
from orchestra.queries.channels.ancestors import home_id, is_thread
from orchestra.queries.streams.feeds import ShuttingDown
from orchestra.queries.streams.send_buffer import SendBuffer
from orchestra.schemas.fields import Id
from orchestra.schemas.requests import Query
from orchestra.schemas.validation_errors import validated
from orchestra.store.outages import OUTAGE_ERRORS, outage_of
from orchestra.store.tables import Channel
from orchestra.web import assets
from orchestra.web.auth.browser import is_own_origin, viewer_of
from orchestra.web.channel.page_updates import ChannelFeed, OutOfDate, Tab
from orchestra.web.channel.thread_updates import ChannelTab, ThreadChangesFeed, ThreadTab, ThreadTopFeed
from orchestra.web.channel.unread_counts import SidebarTab, UnreadCountsFeed
from orchestra.web.site import site_of

log = logging.getLogger(__name__)

# Close codes. After the first two the page connects again; after the others it must be loaded again.
RESTARTING = 1012
TRY_LATER = 1013
REFUSED = 4403
OUT_OF_DATE = 4409

_HEARTBEAT = "{}"
_HEARTBEAT_S = 20


class FollowRequest(Query):
    assets: str
    path: str = ""
    channel: str = ""
    cursor: Id = 0
    layout: str = ""


async def live(socket: WebSocket) -> None:
    # A browser sends its cookies with a socket that any site opens.
    if not is_own_origin(socket):
        origin = socket.headers.get("Origin", "")[:200]
        log.warning("Refused a socket from %r. If that is this server, set ORCHESTRA_PUBLIC_URL to it", origin)
        await socket.close()
        return
    await socket.accept()
    async with asyncio.TaskGroup() as tasks:
        sending = tasks.create_task(_send_until_over(socket))
        while (await socket.receive())["type"] != "websocket.disconnect":
            pass
        sending.cancel()


async def _send_until_over(socket: WebSocket) -> None:
    with suppress(WebSocketDisconnect):
        try:
            await _send_updates(socket, validated(FollowRequest, dict(socket.query_params)))
        except ShuttingDown:
            await socket.close(RESTARTING)
        except (Throttled, Unavailable):
            await socket.close(TRY_LATER)
        except Refusal:
            await socket.close(REFUSED)
        except OutOfDate:
            await socket.close(OUT_OF_DATE)
        except OUTAGE_ERRORS as error:
            if not outage_of(error):
                raise
            await socket.close(TRY_LATER)


async def _send_updates(socket: WebSocket, page: FollowRequest) -> None:
    server, caller = server_of(socket), await viewer_of(socket)
    server.concurrency_limits.hold(caller.handle, "live feeds open", server.settings.feeds_per_person)
    if page.assets != assets.PREFIX:
        raise OutOfDate
    actions, buffer = server.actions, SendBuffer(digest(socket.cookies[SESSION_COOKIE]))
    async with AsyncExitStack() as stack:
        stack.enter_context(buffer.send_heartbeats(_HEARTBEAT, _HEARTBEAT_S, actions.clock))
        channel = (await actions.database.read(channel_access, caller, page.channel)).channel if page.channel else None
        if channel:
            make = partial(ChannelFeed, actions, channel.id, site_of(socket).renderer)
            tab = Tab(buffer, caller, page.cursor, layout=page.layout)
            await stack.enter_async_context(server.feeds.following((ChannelFeed, channel.id), make, tab))
        else:
            buffer.put(_HEARTBEAT)
        await socket.send_text(await buffer.take())
        # Follow the rest only after the first frame, which a page takes to mean that it is not out of date.
        if channel:
            await stack.enter_async_context(_following_threads(socket, channel, buffer, caller))
        sidebar = SidebarTab(buffer, caller, page.path)
        async with server.feeds.following(UnreadCountsFeed, partial(UnreadCountsFeed, actions), sidebar):
            while True:
                await socket.send_text(await buffer.take())


def _following_threads(
    socket: WebSocket, channel: Channel, buffer: SendBuffer, caller: Caller
) -> AbstractAsyncContextManager[None]:
    """Follows a channel's threads or, in a thread, its root message."""
    server = server_of(socket)
    if is_thread(channel):
        top = partial(ThreadTopFeed, server.actions, channel.id, home_id(channel), site_of(socket).renderer)
        return server.feeds.following((ThreadTopFeed, channel.id), top, ThreadTab(buffer, caller, 0))
    changes = partial(ThreadChangesFeed, server.actions, channel.id, channel.name)
    return server.feeds.following((ThreadChangesFeed, channel.id), changes, ChannelTab(buffer, caller, 0))
