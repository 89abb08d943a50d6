"""Routes that take text away."""

import asyncio
from contextlib import suppress

from orchestra.actions import removing
from orchestra.api.operations import Call, Operations
from orchestra.feed.erasures import ERASURES
from orchestra.schemas.requests import Done
from orchestra.schemas.views import MessageView
from orchestra.store.erasures import Erasure

route = Operations()

_WAIT_S = 5


@route("POST", "/channels/{name}/messages/{id}/redact")
async def redact_message(call: Call, name: str, id: int) -> MessageView:
    """Erases a message's text and files, and their copies. For its author, the owner and admins."""
    message = await call.do(removing.redact, name, id)
    # A script that reads on at once should not find the copies. In a large channel it may, for a while.
    with call.server.actions.bell.listen(ERASURES) as listener, suppress(TimeoutError):
        async with asyncio.timeout(_WAIT_S):
            while await call.read(lambda db: db.first(Erasure, message_id=id)):
                await listener.wait()
    return message


@route("DELETE", "/channels/{name}")
async def delete_channel(call: Call, name: str) -> Done:
    """Stops its work, erases its text and its workspace, and frees its name. For its owner and admins."""
    await call.do(removing.delete_channel, name)
    return Done()
