"""Helpers for the host's connections: the link's address, loopback detection and backoff."""

import random
from collections.abc import Iterator
from ipaddress import ip_address
from urllib.parse import urlsplit, urlunsplit

from orchestra.core.errors import Invalid
from orchestra.protocol.turns import LINK_PATH

_SCHEMES = {"http": "ws", "https": "wss", "ws": "ws", "wss": "wss"}


def link_url(server_url: str) -> str:
    """Returns the link's WebSocket URL for a server's address. A path is kept, for a server behind a prefix."""
    try:
        parts = urlsplit(server_url.strip())
        usable = parts.scheme in _SCHEMES and parts.hostname and parts.hostname.encode("idna") and parts.port != 0
    except ValueError:
        usable = False
    if not usable:
        raise Invalid(f"{server_url!r} is not a server's address; write it like http://127.0.0.1:8000")
    if parts.username or parts.password or parts.query:
        raise Invalid("the server's address must hold no user name, password or query; set ORCHESTRA_HOST_TOKEN")
    return urlunsplit((_SCHEMES[parts.scheme], parts.netloc, parts.path.rstrip("/") + LINK_PATH, "", ""))


def is_loopback(url: str) -> bool:
    """Returns whether a URL is on this machine. Such a URL must bypass a proxy, which would look on its own machine."""
    name = urlsplit(url).hostname or ""
    try:
        address = ip_address(name)
    except ValueError:
        return name == "localhost" or name.endswith(".localhost")
    return address.is_loopback or address.is_unspecified


def delays(first_s: float, longest_s: float) -> Iterator[float]:
    """Yields delays for exponential backoff, with jitter so that clients that failed together do not retry together."""
    delay = first_s
    while True:
        yield delay * random.uniform(0.5, 1)
        delay = min(delay * 2, longest_s)
