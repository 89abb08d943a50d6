"""The HTTP client with which commands reach a running server, at ORCHESTRA_URL and with ORCHESTRA_TOKEN."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from urllib.parse import quote

import httpx2

from orchestra.core.errors import Invalid, Unavailable
from orchestra.core.names import tidy_channel_name
from orchestra.protocol import DEFAULT_URL

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


@contextmanager
def channel_client(channel: str) -> Iterator[httpx2.Client]:
    """Yields an authenticated client whose paths are relative to the channel's API address."""
    url, token = (os.environ.get(name, "").strip() for name in ("ORCHESTRA_URL", "ORCHESTRA_TOKEN"))
    url = url.rstrip("/") or DEFAULT_URL
    if not token or not (token.isascii() and token.isprintable()):
        raise Invalid("set ORCHESTRA_TOKEN to a token from `orchestra token create HANDLE`")
    base = f"{url}/api/v1/channels/{quote(tidy_channel_name(channel), safe='', errors='replace')}"
    try:
        with httpx2.Client(base_url=base, headers={"Authorization": f"Bearer {token}"}, timeout=45) as client:
            yield client
    except (httpx2.TransportError, httpx2.InvalidURL) as error:
        raise Unavailable(f"cannot reach the server at {url} (ORCHESTRA_URL): {error}") from None


def checked(response: httpx2.Response) -> httpx2.Response:
    """Returns a successful response, and raises a refusal with the server's explanation for any other."""
    if response.is_success:
        return response
    response.read()
    if response.headers.get("Content-Type", "").startswith("application/problem+json"):
        raise Invalid(response.json()["detail"])
    raise Unavailable(f"{response.url} answered {response.status_code}; is ORCHESTRA_URL the server's address?")


def for_terminal(text: str) -> str:
    """Replaces control characters, so that an agent's text cannot send escape sequences to the terminal."""
    return _CONTROL.sub("\ufffd", text.replace("\r\n", "\n"))
