"""Many people's tabs, as cheaply as a client can be: a slow one would hide the difference between two servers."""

import re
import resource
import selectors
import socket
import time
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from urllib.parse import urlencode

import httpx2
from websockets.client import ClientProtocol
from websockets.frames import Frame, Opcode
from websockets.uri import parse_uri

from benchmarks.harness.site import ADMIN, TIMEOUT_S
from orchestra.actions.context import ActionContext
from orchestra.actions.people import accounts
from orchestra.actions.people.sessions import SESSION_LIFE
from orchestra.api.authentication import SESSION_COOKIE
from orchestra.schemas.specs import HumanSpec

_CHUNK_BYTES = 1 << 16


def sign_up(ctx: ActionContext, count: int) -> dict[str, str]:
    """Each new person's session, by their handle."""
    handles = [f"person{number}" for number in range(count)]
    for handle in handles:
        accounts.add_human(ctx, ADMIN, HumanSpec(handle=handle, name=handle.title()))
    return {handle: accounts.issue(ctx, "session", handle, SESSION_LIFE) for handle in handles}


def socket_of_page(url: str, channel: str, session: str) -> str:
    """The address that the channel's page would connect to."""
    path, cookie = f"/channels/{channel}", {"Cookie": f"{SESSION_COOKIE}={session}"}
    page = httpx2.get(url + path, headers=cookie, timeout=TIMEOUT_S, trust_env=False).raise_for_status().text
    position = dict(re.findall(r'data-(cursor|layout)="([\w-]+)"', page))
    position |= {"assets": re.findall(r"/static/\w+", page)[0], "channel": channel, "path": path}
    return f"ws{url.removeprefix('http')}/ui/live?{urlencode(position)}"


class Tab:
    def __init__(self, address: str, session: str) -> None:
        uri = parse_uri(address)
        self.socket = socket.create_connection((uri.host, uri.port))
        self._protocol = ClientProtocol(uri, origin=f"http://{uri.host}:{uri.port}", max_size=None)  # type: ignore[arg-type]
        request = self._protocol.connect()
        request.headers["Cookie"] = f"{SESSION_COOKIE}={session}"
        self._protocol.send_request(request)
        self.socket.sendall(b"".join(self._protocol.data_to_send()))
        # It is parsed only once the clock has been stopped.
        self.unparsed = b""

    def receive(self) -> None:
        chunk = self.socket.recv(_CHUNK_BYTES)
        assert chunk, "the server has closed a socket"
        self.unparsed += chunk

    def frames(self) -> list[str]:
        """Those that have come whole since the last call. It answers pings."""
        self._protocol.receive_data(self.unparsed)
        self.unparsed, events = b"", self._protocol.events_received()
        assert self._protocol.handshake_exc is None and self._protocol.close_rcvd is None, "a socket was refused"
        if answer := b"".join(self._protocol.data_to_send()):
            self.socket.sendall(answer)
        return [bytes(it.data).decode() for it in events if isinstance(it, Frame) and it.opcode is Opcode.TEXT]


class Tabs:
    def __init__(self) -> None:
        self.all: list[Tab] = []
        self._selector = selectors.DefaultSelector()

    def open(self, address: str, session: str) -> None:
        self.all.append(tab := Tab(address, session))
        self._selector.register(tab.socket, selectors.EVENT_READ, tab)

    def ready(self, seconds: float) -> Iterator[Tab]:
        """Those that got something, as soon as any has."""
        for key, _ in self._selector.select(seconds):
            key.data.receive()
            yield key.data

    def until_any_has_something(self) -> float:
        """Returns `time.perf_counter()`, and reads nothing."""
        self._selector.select(TIMEOUT_S)
        return time.perf_counter()

    def until_each_has(self, text: str, among: Iterable[Tab] | None = None) -> float:
        """Returns `time.perf_counter()` of when the last one got it."""
        waiting, wanted = set(self.all if among is None else among), text.encode()
        deadline = time.monotonic() + TIMEOUT_S
        while waiting:
            assert time.monotonic() < deadline, f"{len(waiting)} sockets never got {text!r}"
            waiting -= {tab for tab in self.ready(1) if wanted in tab.unparsed}
        done = time.perf_counter()
        for tab in self.all:
            if tab.unparsed:
                tab.frames()
        return done

    def idle(self, seconds: float) -> None:
        until = time.monotonic() + seconds
        while (left := until - time.monotonic()) > 0:
            for tab in self.ready(left):
                tab.frames()

    def close(self) -> None:
        self._selector.close()
        for tab in self.all:
            tab.socket.close()


@contextmanager
def open_tabs(places: list[tuple[str, str]], ready: str) -> Iterator[Tabs]:
    """One for each address and session. They are open once each has been sent the text `ready`."""
    allow_sockets(2 * len(places))
    with closing(Tabs()) as tabs:
        for start in range(0, len(places), 100):
            for address, session in places[start : start + 100]:
                tabs.open(address, session)
            tabs.until_each_has(ready, tabs.all[start:])
        yield tabs


def allow_sockets(count: int) -> None:
    """Also for the servers that are started afterwards."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if 0 <= soft < (wanted := count + 1000):
        resource.setrlimit(resource.RLIMIT_NOFILE, (wanted if hard < 0 else min(wanted, hard), hard))
