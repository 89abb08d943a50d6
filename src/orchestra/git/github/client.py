"""Calls GitHub's API for one repository. The token goes only to the API's own origin, even on a redirect."""

import asyncio
import hashlib
import math
import time
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import asynccontextmanager
from typing import Any, TypeVar
from urllib.parse import quote

import httpx2
from pydantic import BaseModel, ValidationError

from orchestra.core.text.sizes import one_line
from orchestra.git.credentials import login_of, without_credential
from orchestra.git.github.addresses import repository_of
from orchestra.git.github.models import ErrorResponse, Repository
from orchestra.protocol.remotes import Remote

UNSTATED_S = 60.0
LONGEST_S = 3600.0

# When each rate-limited token may call again. GitHub bans tokens that keep calling while they are limited, and every
# channel of a project uses the same token.
_quiet_until: dict[bytes, float] = {}
# Each token's last wait where GitHub stated none. GitHub asks for a longer one each time, until a call succeeds.
_guessed_s: dict[bytes, float] = {}

M = TypeVar("M", bound=BaseModel)

REQUEST_S = 20.0
LONGEST_WAIT_S = 5.0
TRIES = 4
PAGE_SIZE = 100
PAGES = 10
_HEADERS = {"Accept": "application/vnd.github+json", "X-GitHub-Api-Version": "2022-11-28", "User-Agent": "orchestra"}
_REFUSALS = {
    401: "GitHub does not accept the token",
    403: "GitHub does not let the token do this",
    404: "the token cannot see it on GitHub",
}
_NOT_GITHUB = "the answer is not one of GitHub's API"


class RateLimit:
    def __init__(self, api: str, token: str) -> None:
        self._key = hashlib.sha256(f"{api} {token}".encode()).digest()

    @property
    def wait_s(self) -> float:
        return max(0.0, _quiet_until.get(self._key, 0.0) - time.monotonic())

    def was_hit(self, response: httpx2.Response) -> bool:
        """Returns whether a response is a rate limit, and if so records how long to wait.

        The primary and secondary limits both answer 403 or 429. So does a missing permission.
        """
        if response.status_code not in (403, 429):
            _guessed_s.pop(self._key, None)
            return False
        after, reset = (response.headers.get(name, "") for name in ("retry-after", "x-ratelimit-reset"))
        if after.isdecimal():
            wait_s = float(after)
        elif response.headers.get("x-ratelimit-remaining") == "0" and reset.isdecimal():
            wait_s = max(1.0, float(reset) - time.time())
        elif response.status_code == 429 or "rate limit" in response.text.lower():
            wait_s = _guessed_s[self._key] = min(2 * _guessed_s.get(self._key, 0.0) or UNSTATED_S, LONGEST_S)
        else:
            return False
        _quiet_until[self._key] = time.monotonic() + min(wait_s, LONGEST_S)
        return True


class GitHubFailed(Exception):
    def __init__(self, message: str, *, is_refusal: bool = False) -> None:
        super().__init__(message)
        self.is_refusal = is_refusal


class GitHub:
    def __init__(self, http: httpx2.AsyncClient, remote: Remote, token: str) -> None:
        self.owner = ""
        self._http = http
        self._remote = remote
        self._api = (remote.github_api or "").rstrip("/")
        self._root = f"{self._api}/repos/{repository_of(remote)}"
        self._limit = RateLimit(self._api, token)

    async def find_repository(self) -> None:
        """Looks up the repository's current owner and name. It may have moved, and pull requests are found by owner."""
        repository = await self.call("GET", "", Repository)
        self.owner = repository.owner.login
        self._root = f"{self._api}/repos/{quote(self.owner, safe='')}/{quote(repository.name, safe='')}"

    async def call(self, method: str, path: str, shape: type[M], body: Mapping[str, str] | None = None) -> M:
        response = await self._send(method, httpx2.URL(self._root + path), body)
        try:
            return shape.model_validate_json(response.content)
        except ValidationError:
            raise GitHubFailed(_NOT_GITHUB) from None

    async def etag(self, path: str, known: str, **query: str) -> str:
        """Returns a resource's ETag, by a conditional request. A digest stands in for one that a proxy has removed."""
        headers = {"If-None-Match": known} if known.endswith('"') and known.isascii() else {}
        response = await self._send("GET", httpx2.URL(self._root + path, params=query), None, headers)
        if response.status_code == 304:
            return known
        return response.headers.get("etag") or hashlib.sha256(response.content).hexdigest()

    async def pages(
        self,
        path: str,
        shape: type[M],
        until: Callable[[list[M]], bool] | None = None,
        /,
        *,
        under: str = "",
        **query: str,
    ) -> tuple[list[M], bool]:
        """Fetches a list's pages, or only `until` the items are enough. Returns them, and whether they are all."""
        items: list[M] = []
        url = httpx2.URL(self._root + path, params={**query, "per_page": PAGE_SIZE})
        for _ in range(PAGES):
            response = await self._send("GET", url, None)
            try:
                page: Any = response.json()
                items += map(shape.model_validate, page[under] if under else page)
                total = page.get("total_count", 0) if under else 0
                is_whole = len(items) >= total
            except (ValueError, KeyError, TypeError):
                raise GitHubFailed(_NOT_GITHUB) from None
            if (following := response.links.get("next")) is None:
                return items, is_whole
            if not self._is_ours(url := url.join(following["url"])) or (until and until(items)):
                break
        return items, False

    async def _send(
        self, method: str, url: httpx2.URL, body: Mapping[str, str] | None, headers: Mapping[str, str] | None = None
    ) -> httpx2.Response:
        for _ in range(TRIES):
            if (wait_s := self._limit.wait_s) > LONGEST_WAIT_S:
                raise GitHubFailed(f"GitHub's rate limit is reached. Try again in {math.ceil(wait_s / 60)} min")
            await asyncio.sleep(wait_s)
            async with asyncio.timeout(REQUEST_S):
                response = await self._http.request(method, url, json=body, headers=headers)
            if self._limit.was_hit(response):
                continue
            if response.is_success or (headers and response.status_code == 304):
                return response
            if not response.has_redirect_location:
                raise self._failure(response)
            if not self._is_ours(url := url.join(response.headers["location"])):
                raise GitHubFailed("the API redirects to another site, which is not given the token")
        raise GitHubFailed("GitHub keeps redirecting or rate-limiting the call. Try again later")

    def _is_ours(self, url: httpx2.URL) -> bool:
        api = httpx2.URL(self._api)
        return (url.scheme, url.host, url.port) == (api.scheme, api.host, api.port)

    def _failure(self, response: httpx2.Response) -> GitHubFailed:
        try:
            said = str(ErrorResponse.model_validate_json(response.content))
        except ValidationError:
            said = response.reason_phrase
        status, said = response.status_code, one_line(without_credential(said, self._remote), 400)
        cause = _REFUSALS.get(status, "GitHub answered with an error")
        return GitHubFailed(f"{cause} (HTTP {status}: {said})", is_refusal=status in _REFUSALS)


@asynccontextmanager
async def connect(remote: Remote, *, finds_repository: bool = True) -> AsyncIterator[GitHub]:
    """Yields a client for a remote that `has_api`.

    Timeouts and HTTP errors in the block are raised as `GitHubFailed`.
    """
    _, token = login_of(remote) or ("", "")
    headers = _HEADERS | {"Authorization": f"Bearer {token}"}
    try:
        # Bypass the proxy for a loopback address, which it would look for on its own machine.
        is_remote = httpx2.URL(remote.github_api or "").host not in ("localhost", "127.0.0.1", "::1")
        async with httpx2.AsyncClient(headers=headers, timeout=None, trust_env=is_remote) as http:
            github = GitHub(http, remote, token)
            if finds_repository:
                await github.find_repository()
            yield github
    except TimeoutError:
        raise GitHubFailed(f"GitHub's API did not answer within {REQUEST_S:g} seconds") from None
    except (httpx2.HTTPError, httpx2.InvalidURL) as error:
        cause = one_line(without_credential(str(error), remote)) or type(error).__name__
        raise GitHubFailed(f"GitHub's API cannot be reached ({cause})") from None
