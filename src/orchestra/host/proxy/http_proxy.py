"""Speaks the HTTP proxy protocol to a program: CONNECT for tunnels, and absolute URLs for plain HTTP."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from urllib.parse import urlsplit

import h11

from orchestra.core.network.rules import Destination
from orchestra.host.concurrency import cancel_and_wait, move_on_after
from orchestra.host.proxy.outbound import Route, Unreachable
from orchestra.host.proxy.streams import Stream, relay

HEAD_BYTES = 128 * 1024
DISCARD_S = 10.0
# The headers that concern one connection. `Transfer-Encoding` is kept, because h11 frames a body by it.
_HOP_BY_HOP = {b"connection", b"keep-alive", b"proxy-authorization", b"proxy-connection", b"upgrade"}
_UPGRADE = [(b"Connection", b"Upgrade"), (b"Upgrade", b"websocket")]

Headers = list[tuple[bytes, bytes]]
# Takes a destination and "http" or "https", and raises `Refused` unless the program may connect.
Router = Callable[[Destination, str], Awaitable[Route]]


class Refused(Exception):
    """A program may not connect to a destination. The message names the rule that it met."""


class _BadRequest(Exception):
    pass


async def serve_http(client: Stream, route_to: Router) -> None:
    """Serves a client's requests until it closes. Each request is judged, and gets a connection of its own."""
    http = h11.Connection(h11.SERVER, max_incomplete_event_size=HEAD_BYTES)
    try:
        while isinstance(request := await client.receive(http), h11.Request):
            if request.method == b"CONNECT":
                return await _tunnel(client, http, request, route_to)
            await _forward(client, http, request, route_to)
            if http.states != {h11.CLIENT: h11.DONE, h11.SERVER: h11.DONE}:
                return None
            http.start_next_cycle()
    except Refused as refusal:
        await _answer(client, http, 403, str(refusal))
    except Unreachable as failure:
        await _answer(client, http, 502, f"Orchestra's proxy could not connect: {failure}")
    except (_BadRequest, h11.ProtocolError):
        await _answer(client, http, 400, "Orchestra's proxy takes CONNECT HOST:PORT, or a request for an http:// URL")


async def _tunnel(client: Stream, http: h11.Connection, request: h11.Request, route_to: Router) -> None:
    try:
        destination = Destination.parse(request.target.decode())
    except ValueError:
        raise _BadRequest from None
    if not isinstance(await client.receive(http), h11.EndOfMessage):
        raise _BadRequest
    server = await (await route_to(destination, "https")).open()
    try:
        await client.send(http, h11.Response(status_code=200, reason=b"Connection established", headers=[]))
        client.unread = http.trailing_data[0]
        await relay(client, server)
    finally:
        server.abort()


async def _forward(client: Stream, http: h11.Connection, request: h11.Request, route_to: Router) -> None:
    try:
        url = urlsplit(request.target.decode())
        destination = Destination.parse(url.netloc.rpartition("@")[2], 80)
    except ValueError:
        raise _BadRequest from None
    if url.scheme != "http":
        raise _BadRequest
    route = await route_to(destination, "http")
    # The judged name replaces the client's, so that the next server cannot read the request as being for another host.
    authority = str(destination).removesuffix(":80")
    headers = [(b"Host", authority.encode()), *_passed_on(request, b"host")]
    headers += _UPGRADE if (b"upgrade", b"websocket") in request.headers else [(b"Connection", b"close")]
    target = request.target.decode()[len(f"http://{url.netloc}") :]
    target = target if target.startswith("/") else f"/{target}"
    if route.upstream is not None:
        target, headers = f"http://{authority}{target}", headers + route.upstream.headers
    server, outgoing = await (route.upstream or route).open(), h11.Connection(h11.CLIENT, HEAD_BYTES)
    head = h11.Request(method=request.method, target=target, headers=headers)
    # The response is read meanwhile, because a server may answer before it has the whole body.
    sending = asyncio.create_task(_send_request(client, http, server, outgoing, head))
    try:
        await _send_response(server, outgoing, client, http)
        if http.our_state is h11.SWITCHED_PROTOCOL:
            client.unread, server.unread = http.trailing_data[0], outgoing.trailing_data[0]
            await relay(client, server)
    finally:
        server.abort()
        await cancel_and_wait(sending)


async def _send_request(
    client: Stream, http: h11.Connection, server: Stream, outgoing: h11.Connection, head: h11.Request
) -> None:
    with suppress(OSError):
        await server.send(outgoing, head)
        while outgoing.our_state is h11.SEND_BODY:
            try:
                event = await client.receive(http)
            except (OSError, h11.ProtocolError):
                server.abort()
                return
            await server.send(outgoing, event if isinstance(event, h11.Data) else h11.EndOfMessage())


async def _send_response(server: Stream, outgoing: h11.Connection, client: Stream, http: h11.Connection) -> None:
    while http.our_state in (h11.SEND_RESPONSE, h11.SEND_BODY):
        try:
            event = await server.receive(outgoing)
        except (OSError, h11.ProtocolError):
            raise Unreachable("the server's answer was cut off or not valid HTTP") from None
        if isinstance(event, h11.InformationalResponse | h11.Response):
            headers = _passed_on(event) + (_UPGRADE if event.status_code == 101 else [])
            event = type(event)(status_code=event.status_code, reason=event.reason, headers=headers)
        elif not isinstance(event, h11.Data):
            event = h11.EndOfMessage()
        await client.send(http, event)


def _passed_on(message: h11.Request | h11.Response | h11.InformationalResponse, *dropped: bytes) -> Headers:
    unwanted = _HOP_BY_HOP.union(dropped)
    # With both headers, the next server could take the body's end for the start of another request.
    if any(name == b"transfer-encoding" for name, _ in message.headers):
        unwanted.add(b"content-length")
    return [(name, value) for name, value in message.headers.raw_items() if name.lower() not in unwanted]


async def _answer(client: Stream, http: h11.Connection, status: int, text: str) -> None:
    """Answers with an error, or cuts the connection if a response has begun.

    The text is also the reason phrase, which is all that most clients show of a failed CONNECT.
    """
    if http.our_state not in (h11.IDLE, h11.SEND_RESPONSE):
        client.abort()
        return
    body = f"{text}\n".encode()
    headers = [
        ("Content-Type", "text/plain; charset=utf-8"),
        ("Content-Length", str(len(body))),
        ("Connection", "close"),
    ]
    reason = " ".join(text.split())[:500].encode("ascii", "replace")
    await client.write((http.send(h11.Response(status_code=status, reason=reason, headers=headers)) or b"") + body)
    client.writer.write_eof()
    # A client that is still sending its body would get a reset in place of the answer.
    async with move_on_after(DISCARD_S):
        while await client.read():
            pass
