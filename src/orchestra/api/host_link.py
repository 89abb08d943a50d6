"""Serves the WebSocket that hosts connect to."""

import logging
from collections.abc import AsyncIterator
from contextlib import suppress
from functools import partial

from starlette.responses import Response
from starlette.websockets import WebSocket, WebSocketDisconnect, WebSocketState

from orchestra.actions.context import Actions
from orchestra.api.authentication import bearer_token
from orchestra.api.server import server_of
from orchestra.core.errors import Unavailable
from orchestra.live.notifier import DIRECTORY
from orchestra.protocol.rpc import LinkClosed
from orchestra.queries.access import valid_token
from orchestra.store.outages import OUTAGE_ERRORS, outage_of
from orchestra.store.tables import Token

log = logging.getLogger(__name__)


async def host_link(socket: WebSocket) -> None:
    try:
        await _serve(socket)
    except OUTAGE_ERRORS as error:
        if (cause := outage_of(error)) is None:
            raise
        log.warning("Hung up on a host, which will dial again: %s", cause)
        if socket.application_state is WebSocketState.CONNECTING:
            await socket.send_denial_response(Response(status_code=503))
    with suppress(WebSocketDisconnect, RuntimeError):
        await socket.close()


async def _serve(socket: WebSocket) -> None:
    server = server_of(socket)
    actions, secret = server.actions, bearer_token(socket) or ""
    if (token := await _token(actions, secret)) is None:
        return
    try:
        link_number = await server.host_registry.node.next_link_number()
    except Unavailable:
        await socket.send_denial_response(Response(status_code=503))
        return
    await socket.accept()

    async def send(frame: str) -> None:
        try:
            await socket.send_text(frame)
        except (WebSocketDisconnect, RuntimeError):
            raise LinkClosed from None

    async def frames() -> AsyncIterator[str | bytes]:
        while (message := await socket.receive())["type"] == "websocket.receive":
            yield message.get("text") or message.get("bytes") or ""

    until_revoked = partial(_until_revoked, actions, secret)
    await server.host_registry.serve(token.subject, send, frames(), until_revoked, link_number)


async def _token(actions: Actions, secret: str) -> Token | None:
    return await actions.database.read(valid_token, secret, ("host", "local-host"), actions.clock())


async def _until_revoked(actions: Actions, secret: str) -> None:
    with actions.notifier.listen(DIRECTORY) as listener:
        while await _token(actions, secret):
            await listener.wait()
