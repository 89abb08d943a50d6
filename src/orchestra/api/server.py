"""Gives request handlers access to the running server's components and its public address."""

from dataclasses import dataclass, field

from starlette.requests import HTTPConnection

from orchestra.actions.context import Actions
from orchestra.api.concurrency_limits import ConcurrencyLimits
from orchestra.orchestrator.link.host_registry import HostRegistry
from orchestra.queries.streams.feeds import Feeds
from orchestra.settings import Settings


@dataclass(frozen=True)
class Server:
    settings: Settings
    actions: Actions
    host_registry: HostRegistry
    concurrency_limits: ConcurrencyLimits = field(default_factory=ConcurrencyLimits)
    feeds: Feeds = field(default_factory=Feeds)


def server_of(connection: HTTPConnection) -> Server:
    server: Server = connection.app.state.server
    return server


def public_url(connection: HTTPConnection) -> str:
    """Returns the base URL for links, which is the configured address or else the one that this request came to."""
    return server_of(connection).settings.public_url or f"{connection.url.scheme}://{connection.url.netloc}"


def sign_in_link(base_url: str, token: str) -> str:
    return f"{base_url}/join/{token}"
