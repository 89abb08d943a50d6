"""Opens the proxy's connections to the outside, directly or through the host's own upstream proxy."""

import asyncio
import base64
import os
import socket
import ssl
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache, partial
from ipaddress import ip_address
from urllib.parse import unquote, urlsplit

import h11
import psutil

from orchestra.core.network.addresses import Address, classify, is_within
from orchestra.core.network.rules import DEFAULT_PORTS, Destination, Rule
from orchestra.host.proxy.streams import BUFFER_BYTES, Stream

CONNECT_S = 15.0
# Slow lookups get threads of their own, so that they cannot hold up the host's file work.
_LOOKUPS = ThreadPoolExecutor(16, "lookup")


class Unreachable(Exception):
    """A destination was admitted but could not be connected to. The message says why."""


@dataclass(frozen=True)
class UpstreamProxy:
    url: str = field(repr=False)

    @property
    def headers(self) -> list[tuple[bytes, bytes]]:
        parts = urlsplit(self.url)
        if parts.username is None:
            return []
        credentials = f"{unquote(parts.username)}:{unquote(parts.password or '')}"
        return [(b"Proxy-Authorization", b"Basic " + base64.b64encode(credentials.encode()))]

    async def open(self) -> Stream:
        try:
            parts = urlsplit(self.url)
            host, port = parts.hostname or "", parts.port or DEFAULT_PORTS[parts.scheme]
        except (ValueError, KeyError):
            host = ""
        if not host or parts.scheme not in DEFAULT_PORTS:
            raise Unreachable("the host's own proxy is not an http:// or https:// address")
        try:
            return await _open(host, port, _certificates() if parts.scheme == "https" else None)
        except OSError as error:
            raise Unreachable(f"the host's own proxy cannot be reached: {_cause(error)}") from None


@dataclass(frozen=True)
class Route:
    """How to reach a destination that has been admitted."""

    destination: Destination
    # The addresses that were judged. There are none if only the upstream proxy can resolve the name.
    addresses: Sequence[Address]
    upstream: UpstreamProxy | None = None

    async def open(self) -> Stream:
        """Opens a stream to the destination."""
        if self.upstream is not None:
            return await _tunnel(self.upstream, self.destination)
        cause = "its name was not found"
        # IPv4 goes first, because many machines have an IPv6 address that leads nowhere.
        for address in sorted(self.addresses, key=lambda address: address.version):
            try:
                return await _open(str(address), self.destination.port)
            except OSError as error:
                cause = _cause(error)
        raise Unreachable(cause)


def proxy_settings(given: Mapping[str, str]) -> dict[str, str]:
    """Returns the upstream proxy's variables, with lower-case names. A program's own override the host's."""
    return {
        name: env[spelling].strip()
        for env in (os.environ, given)
        for name in ("http_proxy", "https_proxy", "all_proxy", "no_proxy")
        for spelling in (name.upper(), name)
        if spelling in env
    }


def upstream_for(
    settings: Mapping[str, str], scheme: str, destination: Destination, addresses: Sequence[Address]
) -> UpstreamProxy | None:
    """Returns the proxy that `proxy_settings` name for a destination, or None for a direct connection."""
    url = settings.get(f"{scheme}_proxy") or settings.get("all_proxy")
    if not url or any(classify(address) == "loopback" for address in addresses):
        return None
    for entry in settings.get("no_proxy", "").replace(",", " ").split():
        if entry == "*" or _is_exempt(entry, destination, addresses):
            return None
    return UpstreamProxy(url if "://" in url else f"http://{url}")


async def resolve(host: str) -> list[Address]:
    """Returns the addresses of a name, or none if it has none."""
    # These names never resolve, and RFC 6761 asks that no name server be troubled with them.
    if host.endswith(".invalid"):
        return []
    look_up = partial(socket.getaddrinfo, host, None, type=socket.SOCK_STREAM)
    try:
        found = await asyncio.get_running_loop().run_in_executor(_LOOKUPS, look_up)
    except OSError:
        return []
    return [ip_address(each[4][0]) for each in found]


def own_addresses() -> set[Address]:
    entries = (entry for entries in psutil.net_if_addrs().values() for entry in entries)
    families = (socket.AF_INET, socket.AF_INET6)
    return {ip_address(entry.address.partition("%")[0]) for entry in entries if entry.family in families}


def loopback_ports() -> list[int]:
    """Returns the ports on which the host's loopback accepts connections. It blocks."""
    listening = (each.laddr for each in psutil.net_connections("tcp") if each.status == psutil.CONN_LISTEN)
    return sorted({each.port for each in listening if each and classify(ip_address(each.ip)) == "loopback"})


def _is_exempt(entry: str, destination: Destination, addresses: Sequence[Address]) -> bool:
    """Whether an entry of `no_proxy` covers a destination. There, a name also covers the names below it."""
    with suppress(ValueError):
        rule = Rule.parse(entry.lower().lstrip("*."))
        if rule.addresses is not None:
            is_covered = any(is_within(address, [rule.addresses]) for address in addresses)
        else:
            is_covered = f".{destination.host}".endswith(f".{rule.name}")
        return is_covered and rule.covers_port(destination.port)
    return False


async def _open(host: str, port: int, tls: ssl.SSLContext | None = None) -> Stream:
    async with asyncio.timeout(CONNECT_S):
        return Stream(*await asyncio.open_connection(host, port, ssl=tls, limit=BUFFER_BYTES))


async def _tunnel(upstream: UpstreamProxy, destination: Destination) -> Stream:
    stream, http = await upstream.open(), h11.Connection(h11.CLIENT)
    try:
        headers = [(b"Host", str(destination).encode()), *upstream.headers]
        async with asyncio.timeout(2 * CONNECT_S):
            await stream.send(http, h11.Request(method="CONNECT", target=str(destination), headers=headers))
            await stream.send(http, h11.EndOfMessage())
            answer = await stream.receive(http)
        if not (isinstance(answer, h11.Response) and 200 <= answer.status_code < 300):
            raise Unreachable(f"the host's own proxy answered {getattr(answer, 'status_code', 'nothing')}")
    except BaseException as error:
        stream.abort()
        if isinstance(error, OSError | h11.ProtocolError):
            raise Unreachable("the host's own proxy gave no valid answer") from None
        raise
    stream.unread = http.trailing_data[0]
    return stream


@cache
def _certificates() -> ssl.SSLContext:
    return ssl.create_default_context()


def _cause(error: OSError) -> str:
    if isinstance(error, TimeoutError):
        return "it did not answer in time"
    return os.strerror(error.errno) if type(error).__module__ == "builtins" and error.errno else str(error)
