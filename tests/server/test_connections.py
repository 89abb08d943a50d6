"""Uvicorn with our protocols, on the test's own event loop. Each client has sent its all before the server accepts it,
so however short the server's timeout is, it runs out only where the test means it to."""

import asyncio
import socket
from contextlib import ExitStack, asynccontextmanager

import pytest
import uvicorn
from starlette.applications import Starlette
from starlette.responses import Response, StreamingResponse
from starlette.routing import Route, WebSocketRoute
from starlette.websockets import WebSocketDisconnect

from orchestra.api.connections import protocols
from support.installation import TIMEOUT_S
from support.raw_client import UPGRADE, frame_header, head, narrow_connection, read_until

pytestmark = pytest.mark.anyio

MEGABYTE = bytes(1_000_000)


async def stream(_):
    return StreamingResponse(iter(lambda: MEGABYTE, None))


async def whole(_):
    return Response(MEGABYTE + b"end")


async def late(_):
    await asyncio.sleep(0.2)
    return Response("end")


async def post(request):
    await request.receive()
    await request.receive()
    return Response()


async def feed(socket):
    await socket.accept()
    await socket.send_bytes(MEGABYTE)
    while (await socket.receive())["type"] != "websocket.disconnect":
        pass


ROUTES = [Route(f"/{each.__name__}", each, methods=["GET", "POST"]) for each in (stream, whole, late, post)]


@asynccontextmanager
async def serving(*bounds, feed=feed):
    """Gives a function that connects and sends, and the connections that the server holds."""
    http, ws = protocols(*bounds)
    app = Starlette(routes=[*ROUTES, WebSocketRoute("/feed", feed)])
    server = uvicorn.Server(uvicorn.Config(app, http=http, ws=ws, log_config=None, lifespan="off"))
    with socket.create_server(("127.0.0.1", 0)) as listening, ExitStack() as clients:
        # Or the kernel may enlarge a connection's buffer, and take in what the test needs to stay unread.
        listening.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 16_384)

        def send(data):
            client = clients.enter_context(narrow_connection(listening.getsockname()[1]))
            client.sendall(data)
            return client

        serve = asyncio.create_task(server.serve([listening]))
        yield send, server.server_state
        clients.close()
        server.should_exit = True
        await serve


async def until(condition):
    async with asyncio.timeout(TIMEOUT_S):
        while not condition():  # noqa: ASYNC110
            await asyncio.sleep(0.01)


async def first_byte(client):
    return await asyncio.to_thread(client.recv, 1)


async def test_clients_that_stop_reading_are_dropped_and_leave_nothing_running():
    async with serving(0.05) as (send, state):
        for client in [send(head("GET /stream")), send(head("GET /whole")), send(head("GET /feed", UPGRADE))]:
            assert await first_byte(client) == b"H"
        await until(lambda: not state.connections and not state.tasks)


async def test_clients_that_stop_sending_are_dropped_but_one_that_waits_for_its_answer_is_not():
    async with serving(0.05) as (send, _):
        waiting = send(head("GET /late"))
        unfinished = head("POST /post", {"Content-Length": 10}) + b"half"
        for client in [send(b""), send(b"GET /whole HTTP/1.1\r\nHo"), send(unfinished)]:
            assert await asyncio.to_thread(read_until, client) == b""
        assert (await asyncio.to_thread(read_until, waiting, b"end")).endswith(b"end")


async def test_when_too_much_is_unread_the_client_that_has_waited_longest_goes_first():
    async with serving(600, 2_500_000) as (send, _):
        clients = []
        for _ in range(3):
            clients.append(send(head("GET /whole")))
            await first_byte(clients[-1])
        whole_answers = [(await asyncio.to_thread(read_until, each, b"end")).endswith(b"end") for each in clients]
        assert whole_answers == [False, True, True]


async def test_a_client_cannot_pile_up_pongs_that_it_never_reads():
    async with serving(600) as (send, state):
        pinging = send(head("GET /feed", UPGRADE))
        await asyncio.to_thread(read_until, pinging, bytes(100))
        pinging.sendall(frame_header(0, opcode=9) * 200)
        await until(lambda: not state.connections)


async def test_a_client_cannot_pile_up_requests_on_one_connection():
    async with serving(600) as (send, _):
        client = send(b"")
        await asyncio.to_thread(client.sendall, b"GET /late HTTP/1.1\r\n\r\n" * 1_500)
        assert (await asyncio.to_thread(read_until, client)).count(b"200 OK") < 500


@pytest.mark.parametrize("is_gone", [False, True])
async def test_a_socket_that_a_shutdown_ends_before_it_is_accepted_is_only_a_disconnection(is_gone):
    ending = asyncio.get_running_loop().create_future()

    async def tardy(socket):
        [connection] = state.connections
        connection.shutdown()
        await until(lambda: not (is_gone and state.connections))
        try:
            await socket.accept()
            await socket.send_text("too late")
        except Exception as error:
            ending.set_result(error)

    async with serving(TIMEOUT_S, feed=tardy) as (send, state):
        send(head("GET /feed", UPGRADE))
        assert isinstance(await asyncio.wait_for(ending, TIMEOUT_S), WebSocketDisconnect)
