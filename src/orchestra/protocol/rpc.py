"""JSON-RPC 2.0 between two peers, over any transport that carries text frames in order."""

import asyncio
import itertools
import json
import logging
import math
import re
from collections.abc import AsyncIterable, Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from pydantic import BaseModel, ValidationError

from orchestra.core import limits

log = logging.getLogger(__name__)

P = TypeVar("P", bound=BaseModel)
R = TypeVar("R", bound=BaseModel)

PARSE_ERROR = -32700
INVALID_REQUEST = -32600
METHOD_NOT_FOUND = -32601
INVALID_PARAMS = -32602
INTERNAL_ERROR = -32603
REFUSED = -32000

# Limits on the peer's unanswered requests. Each working agent may have a few that wait for hours.
UNANSWERED = 10_000
UNANSWERED_BYTES = 8 * limits.HOST_FRAME_BYTES
_CAUSE_CHARS = 10_000
# Matches JSON escapes. Its group matches the one kind that cannot be stored: half of a surrogate pair.
_ESCAPE = re.compile(r"\\(?:\\|ud[89ab]..\\ud[c-f]..|(ud[89a-f]..))", re.IGNORECASE)


@dataclass(frozen=True)
class RpcRequest(Generic[P, R]):
    name: str
    params: type[P]
    result: type[R]


@dataclass(frozen=True)
class RpcNotification(Generic[P]):
    name: str
    params: type[P]


class RpcError(Exception):
    """A JSON-RPC error response. A handler raises one to send it, and `call` raises one that it receives."""

    def __init__(self, code: int, message: str) -> None:
        super().__init__(message)
        self.code = code


class LinkClosed(Exception):
    """The transport is gone. Whether the peer acted on the last frames is unknown."""


class _NoParams(BaseModel):
    pass


class _Discovery(BaseModel):
    methods: list[dict[str, str]]


DISCOVER = RpcRequest("rpc.discover", _NoParams, _Discovery)


class Peer:
    """One end of a JSON-RPC connection. `send` must raise `LinkClosed` once the transport is gone.

    A call or answer of more than `frame_bytes` fails here, by itself. If it were sent, the other end would close the
    connection, and again each time that it was resent.
    """

    def __init__(self, send: Callable[[str], Awaitable[None]], frame_bytes: int | None = None) -> None:
        self._send, self._frame_bytes = send, frame_bytes
        self._ids = itertools.count(1)
        self._waiting: dict[int, asyncio.Future[dict[str, Any] | None]] = {}
        self._requests: dict[str, tuple[type[BaseModel], Callable[[Any], Awaitable[BaseModel]]]] = {}
        self._notifications: dict[str, tuple[type[BaseModel], Callable[[Any], None]]] = {}
        self._closed = False
        self.answer(DISCOVER, self._discover)

    def answer(self, method: RpcRequest[P, R], handler: Callable[[P], Awaitable[R]]) -> None:
        """Registers the handler of a request. Requests are handled concurrently."""
        self._requests[method.name] = (method.params, handler)

    def observe(self, method: RpcNotification[P], handler: Callable[[P], None]) -> None:
        """Registers the handler of a notification.

        Handlers are synchronous, so that they run in the order of sending.
        """
        self._notifications[method.name] = (method.params, handler)

    async def notify(self, method: RpcNotification[P], params: P) -> None:
        await self._write(method=method.name, params=params.model_dump(mode="json"))

    async def call(self, method: RpcRequest[P, R], params: P) -> R:
        """Sends a request and returns its result. If the call is cancelled, its late answer is dropped."""
        call_id = next(self._ids)
        self._waiting[call_id] = answered = asyncio.get_running_loop().create_future()
        try:
            await self._write(id=call_id, method=method.name, params=params.model_dump(mode="json"))
            frame = await answered
        finally:
            del self._waiting[call_id]
        if frame is None:
            raise LinkClosed
        if isinstance(error := frame.get("error"), dict):
            raise RpcError(error.get("code", INTERNAL_ERROR), str(error.get("message")))
        return method.result.model_validate(frame.get("result"), extra="ignore")

    async def serve(self, frames: AsyncIterable[str | bytes]) -> None:
        """Handles frames until there are no more, then fails the calls that still wait."""
        handlers: dict[asyncio.Task[None], int] = {}
        held = 0

        def forget(task: asyncio.Task[None]) -> None:
            nonlocal held
            held -= handlers.pop(task)

        try:
            async for text in frames:
                if not (request := await self._receive(text)):
                    continue
                if len(handlers) >= UNANSWERED or held >= UNANSWERED_BYTES:
                    # A host retries after this error code. A peer that reads no answers blocks this send, and so is
                    # read no further.
                    await self._refuse(request["id"], INTERNAL_ERROR, "too many requests are unanswered")
                    continue
                handlers[task := asyncio.create_task(self._handle(request))] = len(text)
                held += len(text)
                task.add_done_callback(forget)
        finally:
            self._closed = True
            for answered in self._waiting.values():
                if not answered.done():
                    answered.set_result(None)
            for task in handlers:
                task.cancel()
            await asyncio.gather(*handlers, return_exceptions=True)

    async def _receive(self, text: str | bytes) -> dict[str, Any] | None:
        """Parses a frame and returns it if it is a request. Any other frame is handled here."""
        try:
            frame = _parsed(text)
        except (ValueError, RecursionError):
            await self._refuse(None, PARSE_ERROR, "the frame is not JSON")
            return None
        match frame:
            case {"method": str(), "id": int() | str()}:
                return dict(frame)
            case {"method": str(name)}:
                self._notice(name, frame.get("params", {}))
            case {"id": int(call_id)}:
                if (answered := self._waiting.get(call_id)) and not answered.done():
                    answered.set_result(frame)
            case {"error": error}:
                log.warning("The peer refused a frame: %.200s", error)
            case _:
                await self._refuse(None, INVALID_REQUEST, "the frame is not a JSON-RPC message")
        return None

    def _notice(self, name: str, params: object) -> None:
        if name not in self._notifications:
            return
        model, handler = self._notifications[name]
        try:
            parsed = model.model_validate(params, extra="ignore")
        except ValidationError as error:
            log.warning("Ignored a malformed %s: %s", name, error)
        else:
            handler(parsed)

    async def _handle(self, frame: dict[str, Any]) -> None:
        try:
            result = await self._run(frame["method"], frame.get("params", {}))
            await self._write(id=frame["id"], result=result.model_dump(mode="json"))
        except RpcError as error:
            await self._refuse(frame["id"], error.code, str(error))
        except LinkClosed:
            pass
        except Exception:
            log.exception("%s failed", frame["method"])
            await self._refuse(frame["id"], INTERNAL_ERROR, "internal error")

    async def _run(self, name: str, params: object) -> BaseModel:
        if name not in self._requests:
            raise RpcError(METHOD_NOT_FOUND, f"there is no method {name[:100]!r}")
        model, handler = self._requests[name]
        try:
            parsed = model.model_validate(params, extra="ignore")
        except ValidationError as error:
            raise RpcError(INVALID_PARAMS, str(error)) from None
        return await handler(parsed)

    async def _discover(self, _: _NoParams) -> _Discovery:
        return _Discovery(methods=[{"name": name} for name in sorted([*self._requests, *self._notifications])])

    async def _refuse(self, call_id: int | str | None, code: int, message: str) -> None:
        with suppress(LinkClosed, RpcError):
            await self._write(id=call_id, error={"code": code, "message": message[:_CAUSE_CHARS]})

    async def _write(self, **fields: object) -> None:
        if self._closed:
            raise LinkClosed
        frame = _ENCODER.encode({"jsonrpc": "2.0", **fields})
        if self._frame_bytes and len(frame) > self._frame_bytes:
            raise RpcError(REFUSED, f"a frame holds at most {self._frame_bytes:,} bytes, not {len(frame):,}")
        await self._send(frame)


def _parsed(frame: str | bytes) -> Any:
    """Parses a JSON frame, and replaces lone surrogates and non-finite numbers.

    No database stores those, and a report that fails to commit would be resent for ever.
    """
    text = frame if isinstance(frame, str) else frame.decode()
    return _DECODER.decode(_ESCAPE.sub(lambda escape: "\ufffd" if escape[1] else escape[0], text))


def _finite(number: str) -> float | None:
    return value if math.isfinite(value := float(number)) else None


_ENCODER = json.JSONEncoder(separators=(",", ":"))
_DECODER = json.JSONDecoder(parse_float=_finite, parse_constant=_finite)
