"""Gets one URL over HTTP, within limits on its bytes and redirects. It sends no cookie and no credential."""

import asyncio
import re
import ssl
from collections.abc import AsyncIterator
from contextlib import aclosing
from dataclasses import dataclass, field
from http import HTTPStatus

import h11
import httpx2

from orchestra.core import limits
from orchestra.core.network.rules import DEFAULT_PORTS, Destination
from orchestra.host.certificates import trusted_certificates
from orchestra.host.proxy.http_proxy import HEAD_BYTES, Refused, Router
from orchestra.host.proxy.outbound import Route, Unreachable
from orchestra.host.proxy.streams import Stream
from orchestra.host.tools.results import ToolFailed

MOST_BYTES = limits.ATTACHMENT_BYTES
REDIRECTS = 10
_HEADERS = [
    (b"User-Agent", b"Mozilla/5.0 (compatible; Orchestra)"),
    (b"Accept", b"text/html, text/markdown;q=0.9, */*;q=0.8"),
    (b"Accept-Encoding", b"gzip"),
    (b"Connection", b"close"),
]
_SCHEME = re.compile(r"[A-Za-z][A-Za-z0-9+-]*:(?![0-9]+(/|$))")
_NO_SIGN_IN = "It needs a sign-in or turns programs away, and web_fetch sends no credentials."
_ADVICE = {
    401: _NO_SIGN_IN,
    403: _NO_SIGN_IN,
    404: "Check the address, and do not guess at others.",
    429: "It limits how often it may be asked.",
}


@dataclass(frozen=True)
class Download:
    # The address after the last redirect.
    url: str
    # The last part of its path.
    name: str
    # These two are empty if the server named none.
    media_type: str
    charset: str
    data: bytes = field(repr=False)


async def download(address: str, route_to: Router) -> Download:
    """Gets an address, which may lack its scheme. Each redirect is judged by `route_to`, as the first request is.

    A `ToolFailed` holds none of a server's words but a host's name, so it is not outside text.
    """
    url = _checked(None, address if _SCHEME.match(address) else f"https://{address.removeprefix('//')}")
    for _ in range(REDIRECTS + 1):
        destination = _destination(url)
        try:
            route = await route_to(destination, url.scheme)
            async with aclosing(await _get(url, route)) as response:
                if not response.has_redirect_location:
                    _require_content(response, destination)
                    name, charset = url.path.rpartition("/")[2], response.charset_encoding or ""
                    media_type = response.headers.get("Content-Type", "").partition(";")[0].strip().lower()
                    return Download(str(url), name, media_type, charset, await _content(response))
        except Refused as refusal:
            raise ToolFailed(str(refusal)) from None
        except (Unreachable, OSError, h11.ProtocolError, httpx2.DecodingError) as error:
            raise ToolFailed(f"{destination} could not be read: {_cause(error)}.") from None
        url = _checked(url, response.headers["Location"])
    raise ToolFailed(f"The address redirects more than {REDIRECTS} times. It may need cookies, which are not kept.")


def _checked(base: httpx2.URL | None, address: str) -> httpx2.URL:
    subject = "The server redirects to an address that" if base else "The address"
    try:
        url = base.join(address) if base else httpx2.URL(address)
        if url.scheme not in DEFAULT_PORTS:
            raise ToolFailed(f"{subject} does not start with http:// or https://, and only those can be fetched.")
        _destination(url)
    except (httpx2.InvalidURL, ValueError):
        raise ToolFailed(f"{subject} is not a valid URL, such as https://example.com/page.") from None
    if url.userinfo:
        raise ToolFailed(f"{subject} holds a user name or password, and web_fetch sends no credentials.")
    return url.copy_with(fragment=None)


def _destination(url: httpx2.URL) -> Destination:
    return Destination.parse(url.netloc.decode(), DEFAULT_PORTS[url.scheme])


async def _get(url: httpx2.URL, route: Route) -> httpx2.Response:
    """Sends a request along a route, and returns the response with its body unread."""
    authority = str(route.destination).removesuffix(f":{DEFAULT_PORTS[url.scheme]}").encode()
    target, headers = url.raw_path, [(b"Host", authority), *_HEADERS]
    if proxy := route.upstream if url.scheme == "http" else None:
        target, headers = b"http://" + authority + target, headers + proxy.headers
    stream, http = await (proxy or route).open(), h11.Connection(h11.CLIENT, HEAD_BYTES)
    try:
        if url.scheme == "https":
            context = await asyncio.to_thread(trusted_certificates, trust_env=True)
            await stream.writer.start_tls(context, server_hostname=route.destination.host)
        await stream.send(http, h11.Request(method="GET", target=target, headers=headers))
        await stream.send(http, h11.EndOfMessage())
        while isinstance(head := await stream.receive(http), h11.InformationalResponse):
            pass
        if not isinstance(head, h11.Response):
            raise Unreachable("it gave no answer")
        return httpx2.Response(head.status_code, headers=list(head.headers), stream=_Body(stream, http))
    except BaseException:
        stream.abort()
        raise


class _Body(httpx2.AsyncByteStream):
    def __init__(self, stream: Stream, http: h11.Connection) -> None:
        self._stream, self._http = stream, http

    async def __aiter__(self) -> AsyncIterator[bytes]:
        size = 0
        while isinstance(event := await self._stream.receive(self._http), h11.Data):
            _require_small(size := size + len(event.data))
            yield bytes(event.data)

    async def aclose(self) -> None:
        self._stream.abort()


def _require_content(response: httpx2.Response, destination: Destination) -> None:
    status = response.status_code
    if not response.is_success:
        phrase = next((f" ({each.phrase})" for each in HTTPStatus if each == status), "")
        advice = _ADVICE.get(status, "It may work later." if status >= 500 else "")
        raise ToolFailed(f"{destination} answered HTTP {status}{phrase}. {advice}".strip())
    if response.headers.get("Content-Encoding", "").strip().lower() not in ("", "identity", "gzip", "deflate"):
        raise ToolFailed(f"{destination} answered in a kind of compression that it was not asked for.")
    _require_small(int(response.headers.get("Content-Length", 0)))


async def _content(response: httpx2.Response) -> bytes:
    # httpx2 decompresses a bounded piece at a time, so the limit is met before memory fills.
    content = bytearray()
    async for piece in response.aiter_bytes():
        content += piece
        _require_small(len(content))
    return bytes(content)


def _require_small(size: int) -> None:
    if size > MOST_BYTES:
        raise ToolFailed(f"It is larger than {MOST_BYTES // 2**20} MiB, which is the most that web_fetch reads.")


def _cause(error: Exception) -> str:
    match error:
        case Unreachable():
            return str(error)
        case ssl.SSLCertVerificationError():
            return f"its TLS certificate is not valid ({error.verify_message.rstrip('.')})"
        case ssl.SSLError():
            return "TLS failed, so it may speak only http://"
        case httpx2.DecodingError():
            return "its compressed answer is damaged"
        case _:
            return "its answer was cut off, or is not HTTP"
