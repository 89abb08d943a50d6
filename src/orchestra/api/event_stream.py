"""A channel's events as server-sent events."""

from collections.abc import AsyncIterator
from contextlib import suppress

from starlette.responses import StreamingResponse

from orchestra.api.credentials import authenticate
from orchestra.api.operations import Call
from orchestra.core import limits
from orchestra.core.errors import Refusal
from orchestra.feed.access import visit
from orchestra.feed.bell import DIRECTORY, events_of
from orchestra.feed.messages import events_after
from orchestra.schemas.faults import validated
from orchestra.schemas.requests import Paging

_KEEP_ALIVE_S = 15


async def event_stream(call: Call, name: str, after: int) -> StreamingResponse:
    if resumed := call.request.headers.get("Last-Event-ID"):
        after = validated(Paging, {"after": resumed}, "Last-Event-ID").after
    channel = (await call.read(visit, call.caller, name)).channel
    headers = {"Cache-Control": "no-store", "X-Accel-Buffering": "no"}
    return StreamingResponse(_frames(call, name, channel.id, after), headers=headers, media_type="text/event-stream")


async def _frames(call: Call, name: str, channel_id: int, after: int) -> AsyncIterator[str]:
    """Ends as soon as the caller may no longer read the channel."""
    bell = call.server.actions.bell
    with bell.listen(events_of(channel_id), DIRECTORY) as listener, suppress(Refusal):
        while not bell.closed:
            page = await call.read_in(name, events_after, after, limits.PAGE)
            if page.items:
                after = page.items[-1].seq
                yield "".join(f"id: {event.seq}\ndata: {event.model_dump_json()}\n\n" for event in page.items)
            rings = await listener.wait(_KEEP_ALIVE_S if page.next is None else 0)
            if not rings and page.next is None:
                yield ": still here\n\n"
            if not rings or any(ring.topic == DIRECTORY for ring in rings):
                call.caller = await authenticate(call.request)
