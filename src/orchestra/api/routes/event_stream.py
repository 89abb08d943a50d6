"""Streams a channel's events as server-sent events."""

from collections.abc import AsyncIterator
from contextlib import suppress
from functools import partial

from starlette.responses import StreamingResponse

from orchestra.api.authentication import request_token_digest
from orchestra.api.operations import ApiCall
from orchestra.core import limits
from orchestra.core.errors import Refusal
from orchestra.queries.access import channel_access
from orchestra.queries.channels.messages import events_after
from orchestra.queries.streams.audience import ReaderGroup
from orchestra.queries.streams.broadcast import Broadcast, Subscriber
from orchestra.queries.streams.feeds import ShuttingDown
from orchestra.queries.streams.send_buffer import SendBuffer
from orchestra.schemas.requests import Paging
from orchestra.schemas.validation_errors import validated
from orchestra.store.rows import Reader

_KEEP_ALIVE_S = 15


class EventFeed(Broadcast[Subscriber]):
    async def update(self, subscribers: list[Subscriber]) -> None:
        pages = await self.read(subscribers, _pages)
        changed = await self.check_tokens()
        for group, text, cursor in pages:
            for subscriber in group.readers:
                if subscriber not in changed:
                    subscriber.cursor = cursor
                    if text:
                        subscriber.buffer.put(text)
            if cursor < group.access.channel.seq:
                self.request_another_round(group.readers)


def _pages(db: Reader, groups: list[ReaderGroup[Subscriber]]) -> list[tuple[ReaderGroup[Subscriber], str, int]]:
    """Returns each group of readers with the text of its next events and the cursor after them."""
    pages = []
    for group in groups:
        page = events_after(db, group.access, group.cursor, limits.PAGE)
        text = "".join(f"id: {event.seq}\ndata: {event.model_dump_json()}\n\n" for event in page.items)
        # Move the cursor past trailing events that the group may not read, so that all who keep up share one cursor.
        pages.append((group, text, page.items[-1].seq if page.next else max(group.cursor, group.access.channel.seq)))
    return pages


async def event_stream(call: ApiCall, name: str, after: int) -> StreamingResponse:
    if resumed := call.request.headers.get("Last-Event-ID"):
        after = validated(Paging, {"after": resumed}, "Last-Event-ID").after
    channel = (await call.read(channel_access, call.caller, name)).channel
    headers = {"Cache-Control": "no-store", "X-Accel-Buffering": "no"}
    return StreamingResponse(_frames(call, channel.id, after), headers=headers, media_type="text/event-stream")


async def _frames(call: ApiCall, channel_id: int, after: int) -> AsyncIterator[str]:
    """Yields the stream's frames, and ends as soon as the caller may no longer read the channel."""
    actions, buffer = call.server.actions, SendBuffer(request_token_digest(call.request))
    make, subscriber = partial(EventFeed, actions, channel_id), Subscriber(buffer, call.caller, after)
    with buffer.send_heartbeats(": still here\n\n", _KEEP_ALIVE_S, actions.clock), suppress(Refusal, ShuttingDown):
        async with call.server.feeds.following((EventFeed, channel_id), make, subscriber):
            while True:
                yield await buffer.take()
