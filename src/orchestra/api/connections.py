"""Subclasses Uvicorn's protocols to limit what one connection can make the server hold.

Stock Uvicorn reads headers of any length, waits for a request for ever, and keeps a closed connection until the client
has read what was sent. No route can prevent that, since none sees the transport. These classes are not a public
interface of Uvicorn, so `pyproject.toml` allows one minor version. ARCHITECTURE.md has the measurement.
"""

import asyncio
from http import HTTPStatus
from typing import Any, ClassVar

from uvicorn.protocols.http.httptools_impl import STATUS_LINE, HttpToolsProtocol
from uvicorn.protocols.websockets.websockets_sansio_impl import WebSocketsSansIOProtocol

from orchestra.api.problems import problem
from orchestra.core import limits
from orchestra.protocol.turns import LINK_PATH

_PIPELINED = 1_000
_UNREAD_PONGS = 100


def protocols(
    timeout_s: float, unread_bytes: int = limits.UNREAD_BYTES
) -> tuple[type[asyncio.Protocol], type[asyncio.Protocol]]:
    """Returns the protocol classes for the `http` and `ws` options of Uvicorn's configuration."""
    shared = _Backlog(unread_bytes)

    class Http(_Http):
        stall_s, backlog = timeout_s, shared

    class Socket(_Socket):
        stall_s, backlog = timeout_s, shared

    return Http, Socket


class _Backlog:
    """Counts the bytes that all clients have left unread. Past the limit, it drops those that have waited longest."""

    def __init__(self, most: int) -> None:
        self._most, self._total = most, 0
        self._waiting: dict[asyncio.Transport, int] = {}

    def note(self, transport: asyncio.Transport, waiting: int) -> None:
        self._total += waiting - self._waiting.pop(transport, 0)
        while self._total > self._most and self._waiting:
            self._total -= self._waiting.pop(slowest := next(iter(self._waiting)))
            slowest.abort()
        if waiting:
            self._waiting[transport] = waiting


class _ReadTimeout(asyncio.Protocol):
    """Drops a client that has read nothing for `stall_s` while data waits for it. A slow reader is kept."""

    stall_s: ClassVar[float]
    backlog: ClassVar[_Backlog]
    transport: asyncio.Transport
    loop: asyncio.AbstractEventLoop
    _unread: asyncio.TimerHandle | None = None

    def pause_writing(self) -> None:
        super().pause_writing()
        self._expect_reading()

    def resume_writing(self) -> None:
        super().resume_writing()
        self._expect_reading()

    def connection_lost(self, exc: Exception | None) -> None:
        super().connection_lost(exc)
        self.backlog.note(self.transport, 0)
        if self._unread:
            self._unread.cancel()

    def _expect_reading(self) -> None:
        if self._unread:
            self._unread.cancel()
        self.backlog.note(self.transport, waiting := self.transport.get_write_buffer_size())
        self._unread = self.loop.call_later(self.stall_s, self._check_reading, waiting) if waiting else None

    def _check_reading(self, waited: int) -> None:
        if self.transport.get_write_buffer_size() < waited:
            self._expect_reading()
        else:
            self.transport.abort()

    def _close(self) -> None:
        self.transport.close()
        self._expect_reading()


class _HeadTooLong(Exception):
    pass


class _Http(_ReadTimeout, HttpToolsProtocol):
    _unsent: asyncio.TimerHandle | None = None
    # The bytes that the parser has consumed since it last produced a request's head or part of its body.
    _held = 0
    _is_upgraded = False

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._expect_sending()

    def connection_lost(self, exc: Exception | None) -> None:
        super().connection_lost(exc)
        self._expect_nothing()

    def data_received(self, data: bytes) -> None:
        self._held += len(data)
        super().data_received(data)
        if self._is_upgraded or self.transport.is_closing():
            return
        if self._held > limits.HEAD_BYTES:
            self._refuse_head()
        elif len(self.pipeline) > _PIPELINED:
            self.transport.abort()
        elif self.cycle is None or self.cycle.response_complete:
            # The timer is not restarted, so it covers a whole head, or the rest of a body that was refused.
            if self._unsent is None:
                self._expect_sending()
        elif self.cycle.more_body:
            self._expect_sending()
        else:
            self._expect_nothing()

    def on_headers_complete(self) -> None:
        self._held = len(self.url) + sum(len(name) + len(value) for name, value in self.headers)
        if self._held > limits.HEAD_BYTES:
            # The parser stops, and Uvicorn calls `send_400_response`.
            raise _HeadTooLong
        self._held = 0
        super().on_headers_complete()

    def on_body(self, body: bytes) -> None:
        self._held = 0
        super().on_body(body)

    def on_response_complete(self) -> None:
        super().on_response_complete()
        self._expect_reading()

    def handle_websocket_upgrade(self) -> None:
        self._is_upgraded = True
        self._expect_nothing()
        super().handle_websocket_upgrade()

    def send_400_response(self, msg: str) -> None:
        if self._held > limits.HEAD_BYTES:
            self._refuse_head()
        else:
            super().send_400_response(msg)

    def _refuse_head(self) -> None:
        detail = f"a request's address and headers hold at most {limits.HEAD_BYTES // 1024} KiB"
        answer = problem(HTTPStatus.REQUEST_HEADER_FIELDS_TOO_LARGE, detail, {"Connection": "close"})
        headers = b"".join(b"%s: %s\r\n" % header for header in answer.raw_headers)
        self.transport.write(STATUS_LINE[answer.status_code] + headers + b"\r\n" + answer.body)
        self._close()

    def _expect_sending(self) -> None:
        self._expect_nothing()
        self._unsent = self.loop.call_later(self.stall_s, self._check_sending)

    def _expect_nothing(self) -> None:
        if self._unsent:
            self._unsent.cancel()
            self._unsent = None

    def _check_sending(self) -> None:
        if self.flow.read_paused:
            # The server has paused reading, so the client is not at fault.
            self._expect_sending()
        else:
            self._close()


class _Socket(_ReadTimeout, WebSocketsSansIOProtocol):
    _unread_pongs = 0

    def data_received(self, data: bytes) -> None:
        # With this limit an oversized frame is refused by its header, before any of it is buffered.
        if not self.handshake_initiated and not data.startswith(f"GET {LINK_PATH}".encode()):
            self.conn.max_message_size = limits.TAB_FRAME_BYTES
        super().data_received(data)

    async def send(self, message: Any) -> None:
        """Ignores an accept or a close on a connection that has ended. Starlette expects an error only for a frame."""
        if message["type"] != "websocket.send" and self.transport.is_closing():
            self.handshake_complete = True
        else:
            await super().send(message)

    def handle_ping(self) -> None:
        self._unread_pongs = 0 if self.writable.is_set() else self._unread_pongs + 1
        if self._unread_pongs > _UNREAD_PONGS:
            self.transport.abort()
        else:
            super().handle_ping()

    def on_task_complete(self, task: asyncio.Task[None]) -> None:
        super().on_task_complete(task)
        if not self.disconnected:
            self._expect_reading()
