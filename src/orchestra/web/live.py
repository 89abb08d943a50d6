"""The one socket of a tab. It only carries updates to the page; commands are POSTs.

A frame is a JSON object with any of `channels`, `entries`, `scene` (HTML), `drafts` (HTML by element id) and `cursor`.
An empty one says that the connection is alive.
"""

import asyncio
import logging
import time
from contextlib import aclosing, suppress

from starlette.routing import WebSocketRoute
from starlette.websockets import WebSocket, WebSocketDisconnect

from orchestra.api.server import server_of
from orchestra.core.errors import Refusal
from orchestra.feed.access import visit
from orchestra.feed.bell import DIRECTORY, Ring, drafts_of, events_of
from orchestra.schemas.faults import validated
from orchestra.schemas.fields import Id
from orchestra.schemas.requests import Query
from orchestra.web import assets
from orchestra.web.counts import channel_lists
from orchestra.web.follower import Follower, OutOfDate
from orchestra.web.sessions import is_own_origin, viewer_of
from orchestra.web.site import PRIVATE, site_of
from orchestra.web.templating import render

log = logging.getLogger(__name__)

# Close codes. After the first the page connects again; after the others it must be loaded again.
RESTARTING = 1012
REFUSED = 4403
OUT_OF_DATE = 4409

_HEARTBEAT_S = 20
# Between frames, so that tokens and bursts of events travel in batches.
_REST_S = 0.04


class Following(Query):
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
            await _send_updates(socket, validated(Following, dict(socket.query_params)))
        except* WebSocketDisconnect:
            pass
        except* (Refusal, OutOfDate) as ending:
            await socket.close(REFUSED if ending.subgroup(Refusal) else OUT_OF_DATE)
        else:
            await socket.close(RESTARTING)


async def _send_updates(socket: WebSocket, page: Following) -> None:
    actions, caller = server_of(socket).actions, await viewer_of(socket)
    if page.assets != assets.PREFIX:
        raise OutOfDate
    follower, events, topics = None, "", [DIRECTORY]
    if page.channel:
        channel = (await actions.database.read(visit, caller, page.channel)).channel
        follower = Follower(actions, site_of(socket).renderer, channel.name, page.cursor, page.layout)
        topics += [events := events_of(channel.id), drafts_of(channel.id)]
    rings: set[Ring] = set()
    heartbeat_at, listing = 0.0, None
    async with asyncio.TaskGroup() as tasks:
        with actions.bell.listen(*topics) as listener:
            while not actions.bell.closed:
                # A session that expires rings no bell.
                if checks_all := (Ring(DIRECTORY) in rings or time.monotonic() >= heartbeat_at):
                    caller, heartbeat_at = await viewer_of(socket), time.monotonic() + _HEARTBEAT_S
                frame = await follower.news(caller, has_events=checks_all or Ring(events) in rings) if follower else {}
                if frame or checks_all:
                    await socket.send_json(frame)
                # Only now: a page takes its first frame to mean that it is not out of date.
                listing = listing or tasks.create_task(_send_lists(socket, page.path))
                await asyncio.sleep(_REST_S)
                rings = await listener.wait(0 if follower and follower.is_behind else heartbeat_at - time.monotonic())


async def _send_lists(socket: WebSocket, path: str) -> None:
    async with aclosing(channel_lists(socket)) as lists:
        async for channels in lists:
            await socket.send_json({"channels": render("fragments/channel-list.html", channels=channels, path=path)})


ROUTES = [WebSocketRoute(f"{PRIVATE}/live", live)]
