"""Calls a forge's API. The token goes only to the API's own origin, even on a redirect."""

import asyncio
import hashlib
import math
from collections.abc import Callable, Mapping
from contextlib import aclosing
from typing import Any, TypeVar

import httpx2
from pydantic import BaseModel, JsonValue, ValidationError

from orchestra.core.projects.forges import FORGE_NAMES
from orchestra.core.text.sizes import one_line
from orchestra.git.credentials import without_credential
from orchestra.git.forges.rate_limit import RateLimit
from orchestra.git.forges.response_cache import ResponseCache
from orchestra.protocol.remotes import Remote

M = TypeVar("M", bound=BaseModel)

REQUEST_S = 20.0
LONGEST_WAIT_S = 5.0
DOWNLOAD_S = 60.0
TAIL_BYTES = 256 * 1024
TRIES = 4
PAGES = 10
_REFUSALS = {
    401: "{} does not accept the token",
    403: "{} does not let the token do this",
    404: "the token cannot see it on {}",
}

_cache = ResponseCache()


class ForgeFailed(Exception):
    def __init__(self, message: str, status: int | None = None) -> None:
        super().__init__(message)
        self.status = status

    @property
    def is_refusal(self) -> bool:
        return self.status in _REFUSALS


class _ErrorDetail(BaseModel):
    message: str = ""
    field: str = ""
    code: str = ""


class _ErrorResponse(BaseModel):
    message: str
    errors: list[_ErrorDetail | str] | None = None

    def __str__(self) -> str:
        details = (it if isinstance(it, str) else it.message or f"{it.field} {it.code}" for it in self.errors or ())
        return ": ".join([self.message, *details])


class ApiClient:
    """Paths are relative to the API's address. Each GET is conditional if its last answer had an ETag."""

    def __init__(self, http: httpx2.AsyncClient, remote: Remote) -> None:
        self.name = FORGE_NAMES[remote.forge]
        self._http, self._remote = http, remote
        self._root = (remote.forge_api or "").rstrip("/")
        self._key = hashlib.sha256(f"{self._root} {remote.credential}".encode()).digest()
        self._limit = RateLimit(self._key)

    @property
    def key(self) -> bytes:
        """Identifies the API and the token, without revealing the token."""
        return self._key

    async def call(self, method: str, path: str, shape: type[M], body: Mapping[str, JsonValue] | None = None) -> M:
        response = await self._send(method, httpx2.URL(self._root + path), body)
        try:
            return shape.model_validate_json(response.content)
        except ValidationError:
            raise self._unreadable() from None

    async def pages(
        self,
        path: str,
        shape: type[M],
        query: Mapping[str, str | int],
        *,
        until: Callable[[list[M]], bool] | None = None,
        under: str = "",
    ) -> tuple[list[M], bool]:
        """Fetches a list's pages, or only `until` the items are enough. Returns them, and whether they are all."""
        items: list[M] = []
        url = httpx2.URL(self._root + path, params=query)
        for number in range(1, PAGES + 1):
            response = await self._send("GET", url, None)
            try:
                page: Any = response.json()
                items += map(shape.model_validate, (page[under] if under else page) or ())
                is_whole = len(items) >= (page.get("total_count", 0) if under else 0)
            except (ValueError, KeyError, TypeError):
                raise self._unreadable() from None
            if following := response.links.get("next"):
                link = url.join(following["url"])
                # A forge writes its public address into links, and may be reached here by another.
                url = link if self._is_ours(link) else url.copy_with(query=link.query)
            elif not under and page and len(page) == query.get("per_page"):
                # A full page keeps its ETag when a page is added after it, so its cached links may be out of date.
                url = url.copy_set_param("page", number + 1)
            else:
                return items, is_whole
            if until and until(items):
                break
        return items, False

    async def page(
        self, path: str, shape: type[M], query: Mapping[str, str | int], under: str = ""
    ) -> tuple[list[M], int | None]:
        """Fetches one page of a list, which may be bare or `under` a key. Returns it, and its `X-Total-Count`."""
        response = await self._send("GET", httpx2.URL(self._root + path, params=query), None)
        total = response.headers.get("x-total-count", "")
        try:
            page: Any = response.json()
            items = (page[under] if isinstance(page, dict) else page) or ()
            return [shape.model_validate(item) for item in items if item], int(total) if total else None
        except (ValueError, KeyError, TypeError):
            raise self._unreadable() from None

    @property
    def remote(self) -> Remote:
        return self._remote

    async def tail(self, path: str) -> str:
        """Returns the end of a text file of any size. A redirect to another site is followed without the token."""
        try:
            async with asyncio.timeout(DOWNLOAD_S):
                return await self._download_end(httpx2.URL(self._root + path))
        except TimeoutError:
            raise ForgeFailed(f"the download took more than {DOWNLOAD_S:g} seconds") from None
        except (httpx2.HTTPError, httpx2.InvalidURL) as error:
            # The error's text may quote the address, whose signature gives access to the file.
            raise ForgeFailed(f"the download failed ({type(error).__name__})") from None

    async def _download_end(self, url: httpx2.URL) -> str:
        has_token = True
        for _ in range(TRIES):
            request = self._http.build_request("GET", url)
            if has_token := has_token and self._is_ours(url):
                await self._wait_for_limit()
            else:
                request = httpx2.Request("GET", url, headers={"User-Agent": request.headers["user-agent"]})
            async with aclosing(await self._http.send(request, stream=True)) as response:
                if response.is_success:
                    return await _last_lines(response)
                if response.has_redirect_location:
                    url = url.join(response.headers["location"])
                    continue
                if not has_token:
                    raise ForgeFailed(f"{url.host}, which stores it, answered with HTTP {response.status_code}")
                await response.aread()
                if not self._limit.was_hit(response):
                    raise self._failure(response)
        raise ForgeFailed(f"{self.name} keeps redirecting or rate-limiting the download. Try again later")

    async def _wait_for_limit(self) -> None:
        if (wait_s := self._limit.wait_s) > LONGEST_WAIT_S:
            raise ForgeFailed(f"{self.name}'s rate limit is reached. Try again in {math.ceil(wait_s / 60)} min")
        await asyncio.sleep(wait_s)

    async def _send(self, method: str, url: httpx2.URL, body: Mapping[str, JsonValue] | None) -> httpx2.Response:
        for _ in range(TRIES):
            await self._wait_for_limit()
            known = _cache.get(key := (self._key, str(url))) if method == "GET" else None
            headers = {"If-None-Match": known.headers["etag"]} if known else {}
            async with asyncio.timeout(REQUEST_S):
                response = await self._http.request(method, url, json=body, headers=headers)
            if self._limit.was_hit(response):
                continue
            if known and response.status_code == 304:
                # A full page is unchanged when the list grows, but it has gained a next page.
                if "link" in response.headers:
                    known.headers["link"] = response.headers["link"]
                return known
            if response.is_success:
                if method == "GET":
                    _cache.put(key, response)
                return response
            if not response.has_redirect_location:
                raise self._failure(response)
            if not self._is_ours(url := url.join(response.headers["location"])):
                raise ForgeFailed("the API redirects to another site, which is not given the token")
        raise ForgeFailed(f"{self.name} keeps redirecting or rate-limiting the call. Try again later")

    def _is_ours(self, url: httpx2.URL) -> bool:
        api = httpx2.URL(self._root)
        return (url.scheme, url.host, url.port) == (api.scheme, api.host, api.port)

    def _unreadable(self) -> ForgeFailed:
        return ForgeFailed(f"the answer is not one of {self.name}'s API")

    def _failure(self, response: httpx2.Response) -> ForgeFailed:
        try:
            said = str(_ErrorResponse.model_validate_json(response.content))
        except ValidationError:
            said = response.text if "json" in response.headers.get("content-type", "") else response.reason_phrase
        status, said = response.status_code, one_line(without_credential(said, self._remote), 400)
        cause = _REFUSALS.get(status, "{} answered with an error").format(self.name)
        return ForgeFailed(f"{cause} (HTTP {status}: {said})", status)


async def _last_lines(response: httpx2.Response) -> str:
    """Drops a line that the cut has split, because half a secret can no longer be masked."""
    end = b""
    async for chunk in response.aiter_bytes():
        end = (end + chunk)[-TAIL_BYTES - 1 :]
    if len(end) > TAIL_BYTES:
        end = b"".join(end.splitlines(keepends=True)[1:])
    return end.decode("utf-8-sig", "replace")
