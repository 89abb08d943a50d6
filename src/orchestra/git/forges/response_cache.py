"""Keeps the last answer to each GET, so that the next can be conditional. GitHub does not count an unchanged one."""

from collections import OrderedDict

import httpx2

MOST_BYTES = 16 * 2**20
# What an entry is charged beside its body.
_OVERHEAD_BYTES = 4096


class ResponseCache:
    """Drops the least recently used. A key has the token's digest, because tokens may see different things."""

    def __init__(self) -> None:
        self._responses: OrderedDict[tuple[bytes, str], httpx2.Response] = OrderedDict()
        self._size = 0

    def get(self, key: tuple[bytes, str]) -> httpx2.Response | None:
        if key in self._responses:
            self._responses.move_to_end(key)
        return self._responses.get(key)

    def put(self, key: tuple[bytes, str], response: httpx2.Response) -> None:
        if old := self._responses.pop(key, None):
            self._size -= _size_of(old)
        if (etag := response.headers.get("etag")) and etag.isascii():
            headers = {name: response.headers[name] for name in ("etag", "link") if name in response.headers}
            self._responses[key] = httpx2.Response(200, headers=headers, content=response.content)
            self._size += _size_of(response)
        while self._size > MOST_BYTES:
            self._size -= _size_of(self._responses.popitem(last=False)[1])


def _size_of(response: httpx2.Response) -> int:
    return len(response.content) + _OVERHEAD_BYTES
