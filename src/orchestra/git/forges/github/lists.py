"""Reads the several lists that make up one answer. A token may have the permission for only some of them."""

import time
from typing import TypeVar

from pydantic import BaseModel

from orchestra.git.forges.client import ApiClient, ForgeFailed
from orchestra.git.forges.gaps import Gaps

M = TypeVar("M", bound=BaseModel)

PAGE = {"per_page": 100}
REFUSAL_S = 600.0

# For a token, a repository and a kind of list: until when it counts as refused, and why. A refusal has no ETag, so
# asking in every poll would use up the rate limit.
_refusals: dict[tuple[bytes, str, str], tuple[float, str]] = {}


class Lists:
    def __init__(self, api: ApiClient, root: str) -> None:
        self._api, self._root = api, root
        self.gaps = Gaps(api.name)

    async def read(self, what: str, path: str, shape: type[M], under: str = "", **query: str) -> list[M]:
        """Returns a list's items, and records a gap if it has more."""
        until, why = _refusals.get(key := (self._api.key, self._root, what), (0.0, ""))
        if time.monotonic() < until:
            raise ForgeFailed(why, 403)
        try:
            items, is_whole = await self._api.pages(self._root + path, shape, query | PAGE, under=under)
        except ForgeFailed as failure:
            if failure.status == 403:
                _refusals[key] = (time.monotonic() + REFUSAL_S, str(failure))
            raise
        if not is_whole:
            self.gaps.note_more(what)
        return items

    async def part(self, what: str, path: str, shape: type[M], under: str = "") -> list[M]:
        """Reads a list, and records a failure as a gap."""
        try:
            return await self.read(what, path, shape, under)
        except ForgeFailed as failure:
            self.gaps.note_failure(what, failure)
            return []
