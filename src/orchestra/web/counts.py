"""Follows the list of channels, and its counts, for one tab."""

import asyncio
from collections.abc import AsyncGenerator

from starlette.requests import HTTPConnection

from orchestra.api.server import server_of
from orchestra.feed.bell import DIRECTORY, MESSAGES, Ring, events_of
from orchestra.feed.listing import Listed, attention_of, channel_list
from orchestra.web.sessions import viewer_of

# However busy the channels are, a tab counts no more often than this.
_REST_S = 0.3


async def channel_lists(connection: HTTPConnection) -> AsyncGenerator[list[Listed]]:
    """The list as it is, and again whenever it has changed."""
    actions, caller = server_of(connection).actions, await viewer_of(connection)
    bell, shown = actions.bell, None
    watched: set[str] = set()
    while not bell.closed:
        with bell.listen(DIRECTORY, MESSAGES, attention_of(caller.handle), *watched) as listener:
            caller = await viewer_of(connection)
            channels = await actions.database.read(channel_list, caller)
            if channels != shown:
                yield (shown := channels)
            # Any event in its channel may settle an item: a decision, a stop, a redaction.
            had, watched = watched, {events_of(each.id) for each in channels if each.needs_you}
            if watched <= had:
                mine = {Ring(MESSAGES, each.id) for each in channels if each.joined}
                await asyncio.sleep(_REST_S)
                while not any(ring.topic != MESSAGES or ring in mine for ring in await listener.wait()):
                    pass
