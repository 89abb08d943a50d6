"""Asks a repository's server which forge it is. Import it on first use, because it loads an HTTP client.

It sends no credential and follows no redirect, so nothing leaves the source's own origin.
"""

import asyncio
import json
from contextlib import suppress

import httpx2

from orchestra.core.projects.forges import ForgeApi, usual_places
from orchestra.git.forges.connection import http_client

PROBE_S = 10.0
_MOST_BYTES = 4096


async def detect_forge(source: str) -> ForgeApi | None:
    """Returns the forge that answers at one of the usual places for a web address, if any does."""
    places = list(usual_places(source))
    answers = await asyncio.gather(*map(_answers, places))
    return next((place for place, is_there in zip(places, answers, strict=True) if is_there), None)


async def _answers(place: ForgeApi) -> bool:
    url = place.url + ("/meta" if place.kind == "github" else "/version")
    with suppress(TimeoutError, httpx2.HTTPError, httpx2.InvalidURL, ValueError, RecursionError):
        async with asyncio.timeout(PROBE_S), http_client(url) as http, http.stream("GET", url) as response:
            if place.kind == "github":
                return "x-github-enterprise-version" in response.headers
            body = b""
            async for chunk in response.aiter_bytes():
                if len(body := body + chunk) > _MOST_BYTES:
                    return False
            if not isinstance(said := json.loads(body), dict):
                return False
            if place.kind == "gitlab":
                return response.status_code == 401 and said.get("message") == "401 Unauthorized"
            # A Gitea that shows nothing to visitors refuses even this call.
            is_private = response.status_code == 403 and "signed in user" in str(said.get("message"))
            return is_private or (response.is_success and "version" in said)
    return False
