"""`orchestra serve`."""

import asyncio
import errno
import signal
import socket
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

import uvicorn

from orchestra.actions.accounts import open_setup
from orchestra.actions.act import Actions
from orchestra.actions.hosts import server_started
from orchestra.api.connections import protocols
from orchestra.api.server import setup_link
from orchestra.app import build_app
from orchestra.cli.local_host import LocalHost
from orchestra.cli.logs import log_to_stderr
from orchestra.core import limits
from orchestra.core.errors import Unavailable
from orchestra.settings import load_settings
from orchestra.store.engine import only_server

_LOOPBACK_FOR = {"0.0.0.0": "127.0.0.1", "::": "::1"}


def run_server(data: Path | None, bind: str, port: int, *, with_host: bool) -> None:
    settings = load_settings(data)
    log_to_stderr("server")
    with _listen(bind, port) as listening:
        actions = Actions.open(settings)
        with closing(actions.database), only_server(settings.data, actions.database.engine):
            actions.preambles.check()
            url = _url_of(listening)
            actions.do_outside(server_started, url)
            lines = [f"Orchestra is at {settings.public_url or url}, with its data in {settings.data}"]
            if token := actions.do_outside(open_setup):
                lines.append(
                    f"\nOpen this link to create the admin:\n\n    {setup_link(settings.public_url or url, token)}\n"
                )
            http, ws = protocols(settings.client_timeout)
            config = uvicorn.Config(
                build_app(settings, actions),
                log_config=None,
                access_log=False,
                server_header=False,
                http=http,
                ws=ws,
                ws_max_size=limits.HOST_FRAME_BYTES,
                ws_per_message_deflate=False,
                timeout_graceful_shutdown=5,
            )
            host = LocalHost(actions, settings.data, url) if with_host else None
            _Server(config, actions, host, "\n".join(lines)).run([listening])


class _Server(uvicorn.Server):
    def __init__(self, config: uvicorn.Config, actions: Actions, host: LocalHost | None, greeting: str) -> None:
        super().__init__(config)
        self._actions, self._host, self._greeting = actions, host, greeting
        self._supervising: asyncio.Task[None] | None = None

    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        await super().startup(sockets)
        if self._host:
            self._supervising = asyncio.create_task(self._host.keep_running())
        print(self._greeting, flush=True)

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        if self._host and self._supervising:
            self._supervising.cancel()
            with suppress(asyncio.CancelledError):
                await self._supervising
            await self._host.stop()
        self._actions.bell.close()
        await super().shutdown(sockets)

    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        """Uvicorn's own raises the signal again on its way out, before the database is closed."""
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, self.handle_exit)
        if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:
            signal.signal(signal.SIGHUP, self.handle_exit)
        yield


def _listen(bind: str, port: int) -> socket.socket:
    try:
        family, *_, address = socket.getaddrinfo(bind, port, type=socket.SOCK_STREAM)[0]
        return socket.create_server(address, family=family, backlog=2048)
    except UnicodeError:
        raise Unavailable(f"cannot listen on {bind!r}: it is not an address") from None
    except OSError as error:
        if error.errno == errno.EADDRINUSE:
            raise Unavailable(f"port {port} on {bind} is already in use; choose another with --port") from None
        raise Unavailable(f"cannot listen on {bind}, port {port}: {error.strerror}") from None


def _url_of(listening: socket.socket) -> str:
    address, port, *_ = listening.getsockname()
    address = _LOOPBACK_FOR.get(address, address)
    return f"http://[{address}]:{port}" if ":" in address else f"http://{address}:{port}"
