"""Mends two habits of local servers' event streams before the SDK, which hides both, reads them."""

import re
from collections.abc import AsyncIterator

import httpx2

_EMPTY = re.compile(rb"data:\s*")
_DONE = re.compile(rb"data: ?\[DONE\]\s*")
_FINISHED = re.compile(rb'"finish_reason"\s*:\s*"[^"]')
_STOP = b'data: {"choices": [{"index": 0, "delta": {}, "finish_reason": "stop"}]}\n\n'


async def mend_events(response: httpx2.Response) -> None:
    """A response hook."""
    if isinstance(response.stream, httpx2.AsyncByteStream) and "Content-Encoding" not in response.headers:
        response.stream = _Mended(response.stream)


class _Mended(httpx2.AsyncByteStream):
    """Drops empty keep-alive events. Takes `[DONE]` for a finish reason, unlike a stream that merely ends."""

    def __init__(self, stream: httpx2.AsyncByteStream) -> None:
        self._stream = stream

    async def __aiter__(self) -> AsyncIterator[bytes]:
        rest, has_finished = b"", False
        async for chunk in self._stream:
            *lines, rest = (rest + chunk).split(b"\n")
            for line in lines:
                has_finished = has_finished or bool(_FINISHED.search(line))
                if _DONE.fullmatch(line) and not has_finished:
                    yield _STOP
                if not _EMPTY.fullmatch(line):
                    yield line + b"\n"
        yield rest

    async def aclose(self) -> None:
        await self._stream.aclose()
