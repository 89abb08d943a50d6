"""The least that a chat server can do: it sends each posted message to every socket, and checks and keeps nothing.

It runs on the Starlette and the Uvicorn that Orchestra does, with the same settings for sockets.
"""

import json
import sys
from contextlib import suppress

import uvicorn
from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route, WebSocketRoute
from starlette.websockets import WebSocket, WebSocketDisconnect

sockets: set[WebSocket] = set()


async def live(socket: WebSocket) -> None:
    await socket.accept()
    sockets.add(socket)
    with suppress(WebSocketDisconnect):
        await socket.send_text("ready")
        while True:
            await socket.receive_text()
    sockets.remove(socket)


async def post(request: Request) -> Response:
    frame = json.dumps(await request.json())
    for socket in list(sockets):
        await socket.send_text(frame)
    return Response(status_code=201)


routes = [Route("/healthz", Response()), Route("/messages", post, methods=["POST"]), WebSocketRoute("/live", live)]

if __name__ == "__main__":
    port = int(sys.argv[1].removeprefix("--port="))
    uvicorn.run(Starlette(routes=routes), port=port, log_level="warning", ws_per_message_deflate=False)
