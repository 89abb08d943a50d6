"""Turns a typed function into a route. The same types check its input and describe it in OpenAPI."""

from collections.abc import Awaitable, Callable, Sequence
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass, field
from datetime import datetime
from types import NoneType
from typing import Any, Concatenate, ParamSpec, TypeVar, get_args, get_type_hints

from pydantic import BaseModel
from pydantic_core import from_json
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response, StreamingResponse
from starlette.types import Send

from orchestra.actions.context import ActionContext
from orchestra.api.authentication import authenticate
from orchestra.api.concurrency_limits import Work
from orchestra.api.server import Server, server_of
from orchestra.core import limits
from orchestra.core.errors import Invalid, Refusal, TooLarge
from orchestra.core.people.permissions import Caller
from orchestra.queries.access import ChannelAccess, channel_access
from orchestra.schemas.fields import Id
from orchestra.schemas.requests import Done
from orchestra.schemas.validation_errors import validated
from orchestra.store.outages import outage_of
from orchestra.store.rows import Reader

P = ParamSpec("P")
R = TypeVar("R")
H = TypeVar("H", bound=Callable[..., Awaitable[Any]])

BYTES = "application/octet-stream"
# A request with a longer body counts as heavy work. Parsing the Markdown of a long message can hold a transaction a
# hundred times as long as a short one does.
_LONG_BODY_BYTES = 4 * 1024
_BODY_LIMIT = f"a request's body holds at most 1 MiB ({limits.BODY_BYTES:,} bytes)"


class _Numbered(BaseModel):
    id: Id


@dataclass
class ApiCall:
    """An authenticated request, with methods that read and write within the caller's concurrency limits."""

    request: Request
    server: Server
    caller: Caller
    status: int
    is_a_stop: bool = False
    has_a_long_body: bool = False

    def now(self) -> datetime:
        return self.server.actions.clock()

    def admit(self, *, as_feed: bool = False) -> None:
        """Counts this request against the caller's limits until it has been answered. A stop is never refused."""
        concurrency_limits, settings = self.server.concurrency_limits, self.server.settings
        if as_feed:
            concurrency_limits.hold(self.caller.handle, "live feeds open", settings.feeds_per_person)
        elif not self.is_a_stop:
            concurrency_limits.hold(self.caller.handle, "requests in progress", settings.requests_per_person)

    def turn(self, work: Work) -> AbstractAsyncContextManager[None]:
        """Returns a context manager that holds one of the caller's slots. Use it around any work on a shared thread.

        A stop has slots of its own, so it does not wait behind its caller's other work.
        """
        work = "stopping" if self.is_a_stop else "heavy" if self.has_a_long_body else work
        return self.server.concurrency_limits.turn(self.caller.handle, work)

    async def read(self, query: Callable[Concatenate[Reader, P], R], *args: P.args, **kwargs: P.kwargs) -> R:
        async with self.turn("reading"):
            return await self.server.actions.database.read(query, *args, **kwargs)

    async def read_in(
        self, channel: str, query: Callable[Concatenate[Reader, ChannelAccess, P], R], *args: P.args, **kwargs: P.kwargs
    ) -> R:
        """Runs a query on a channel, after checking in the same snapshot that the caller may see the channel."""
        return await self.read(lambda db: query(db, channel_access(db, self.caller, channel), *args, **kwargs))

    async def do(
        self, action: Callable[Concatenate[ActionContext, Caller, P], R], *args: P.args, **kwargs: P.kwargs
    ) -> R:
        return await self.do_without_caller(action, self.caller, *args, **kwargs)

    async def do_without_caller(
        self, action: Callable[Concatenate[ActionContext, P], R], *args: P.args, **kwargs: P.kwargs
    ) -> R:
        """Runs an action that takes no caller argument."""
        async with self.turn("writing"):
            return await self.server.actions.do(action, *args, **kwargs)


@dataclass(frozen=True)
class Operation:
    """One API route, with the types that validate and describe it.

    Its handler takes an `ApiCall`, the path's parameters, and `body` and `query` if it has them. One that returns
    None is answered with `Done`.
    """

    method: str
    path: str
    # The success statuses. The first is used unless the handler sets another on its `ApiCall`.
    statuses: tuple[int, ...]
    handler: Callable[..., Awaitable[Any]]
    body: type[BaseModel] | None
    query: type[BaseModel] | None
    # The response model. None if the handler builds its own `Response`, of one of the media types in `gives`.
    answer: type[BaseModel] | None
    can_stream: bool
    gives: Sequence[str] = ()
    # The media type of a body that the handler reads itself.
    takes: str | None = None
    stops: bool = False

    async def respond(self, request: Request) -> Response:
        call = ApiCall(request, server_of(request), await authenticate(request), self.statuses[0], self.stops)
        call.admit(as_feed=self.can_stream and wants_a_stream(request))
        arguments: dict[str, object] = dict(request.path_params)
        try:
            if (typed := request.path_params.get("id")) is not None:
                arguments["id"] = validated(_Numbered, {"id": typed}).id
            if self.query:
                arguments["query"] = validated(self.query, dict(request.query_params))
            if self.body:
                call.has_a_long_body = len(body := await read_body(request)) > _LONG_BODY_BYTES
                arguments["body"] = validated(self.body, _json(body))
        except Invalid:
            # Someone who may not see the channel gets 404, however invalid their input.
            if channel := request.path_params.get("name"):
                await call.read(channel_access, call.caller, channel)
            raise
        answer = await self.handler(call, **arguments) or Done()
        if isinstance(answer, Response):
            return answer
        return Response(answer.model_dump_json(), call.status, {"Cache-Control": "no-store"}, "application/json")


@dataclass(frozen=True)
class Operations:
    all: list[Operation] = field(default_factory=list)

    def __call__(
        self,
        method: str,
        path: str,
        *statuses: int,
        gives: Sequence[str] = (),
        takes: str | None = None,
        stops: bool = False,
    ) -> Callable[[H], H]:
        def add(handler: H) -> H:
            hints = get_type_hints(handler)
            answer, *stream = get_args(hints["return"]) or [hints["return"]]
            model = None if gives else Done if answer is NoneType else answer
            body, query, success = hints.get("body"), hints.get("query"), statuses or (200,)
            operation = Operation(method, path, success, handler, body, query, model, bool(stream), gives, takes, stops)
            self.all.append(operation)
            return handler

        return add


def wants_a_stream(request: Request) -> bool:
    return "text/event-stream" in request.headers.get("Accept", "").lower()


async def read_body(request: Request, most: int = limits.BODY_BYTES, refusal: str = _BODY_LIMIT) -> bytes:
    """Reads a request's body, and raises `TooLarge` past `most` bytes.

    Starlette's own limit would answer in plain text, without naming the limit.
    """
    too_large = TooLarge(refusal)
    if int(request.headers.get("Content-Length", 0)) > most:
        raise too_large
    body = bytearray()
    try:
        async for chunk in request.stream():
            body += chunk
            if len(body) > most:
                raise too_large
    except ClientDisconnect:
        raise Invalid("the body was cut short") from None
    return bytes(body)


def _json(body: bytes) -> object:
    try:
        return from_json(body.decode("utf-8-sig").strip() or "{}", allow_inf_nan=False)
    except ValueError as error:
        raise Invalid(f"the body is not valid JSON: {error}") from None


class Download(StreamingResponse):
    async def stream_response(self, send: Send) -> None:
        """Streams the body, and leaves it unfinished after a refusal or an outage.

        That way no client mistakes part of the file for all of it.
        """
        try:
            await super().stream_response(send)
        except Exception as error:
            if not isinstance(error, Refusal) and not outage_of(error):
                raise
