"""`orchestra serve`."""

import errno
import logging
import socket
from contextlib import closing
from functools import partial
from pathlib import Path

import uvicorn

from orchestra.actions.context import Actions
from orchestra.actions.hosts.connections import server_started
from orchestra.actions.people.accounts import open_setup
from orchestra.api.connections import protocols
from orchestra.app import build_app
from orchestra.cli.local_host import LocalHost
from orchestra.cli.logs import log_to_stderr
from orchestra.cli.open_files import allow_more_sockets
from orchestra.cli.shutdown import DrainingServer
from orchestra.core import limits
from orchestra.core.errors import Unavailable
from orchestra.settings import Settings, load_settings
from orchestra.store.nodes import hold_server_locks
from orchestra.store.outages import outage_of
from orchestra.web.request_log import RequestLog

log = logging.getLogger(__name__)

_LOOPBACK_FOR = {"0.0.0.0": "127.0.0.1", "::": "::1"}


def run_server(data: Path | None, bind: str, port: int, *, with_host: bool) -> None:
    settings = load_settings(data)
    logs = log_to_stderr("server", settings)
    allow_more_sockets()
    with _listen(bind, port) as listening:
        actions = Actions.open(settings)
        with closing(actions.database), hold_server_locks(settings.data, actions.database.engine, actions.vault):
            actions.preambles.check()
            url = _url_of(listening)
            actions.run_from_command(server_started, url)
            greet = partial(_greet, settings, settings.public_url or url, actions.run_from_command(open_setup))
            logs.addFilter(actions.metrics.logged)
            logs.addFilter(_brief_on_outages)
            http, ws = protocols(settings.client_timeout)
            config = uvicorn.Config(
                RequestLog(build_app(settings, actions), actions.metrics),
                log_config=None,
                access_log=False,
                server_header=False,
                http=http,
                ws=ws,
                ws_max_size=limits.HOST_FRAME_BYTES,
                ws_per_message_deflate=False,
            )
            host = LocalHost(actions, settings, url) if with_host else None
            (server := DrainingServer(config, actions, host, settings.shutdown_delay, greet)).run([listening])
            if server.has_failed:
                raise Unavailable("the server stopped because one of its loops failed; its log has the cause")


def _brief_on_outages(record: logging.LogRecord) -> bool:
    """A filter for the log. Each retry fails again, and pages of frames would hide the faults that are ours."""
    error = record.exc_info and record.exc_info[1]
    while isinstance(error, BaseExceptionGroup) and len(error.exceptions) == 1:
        error = error.exceptions[0]
    if error and record.name.startswith("orchestra.") and (cause := outage_of(error)):
        record.msg, record.exc_info = f"{record.msg}, because {cause}", None
        record.levelno, record.levelname = logging.WARNING, "WARNING"
    return True


def _greet(settings: Settings, url: str, setup_token: str | None) -> None:
    greeting = f"Orchestra is at {url}, with its data in {settings.data}"
    if settings.log_format == "json":
        # Such output is collected and kept, which is no place for a link that makes an admin.
        log.info("%s", greeting)
        if setup_token:
            log.warning("There is no admin yet. `orchestra user add HANDLE --admin` prints a sign-in link for one.")
    elif setup_token:
        print(f"{greeting}\n\nOpen this link to create the admin:\n\n    {url}/setup/{setup_token}\n", flush=True)
    else:
        print(greeting, flush=True)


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
