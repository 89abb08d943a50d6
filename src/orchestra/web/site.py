"""What the pages of one server share."""

from dataclasses import dataclass, field

from starlette.requests import HTTPConnection
from starlette.routing import Route

from orchestra.api.operations import Operations
from orchestra.web.auth.passwords import Passwords
from orchestra.web.channel.patches import Patches
from orchestra.web.markdown_renderer import Renderer

# Routes under this serve the page's own scripts. Unlike `/api/v1`, they may change with any release.
PRIVATE = "/ui"


@dataclass(frozen=True)
class Site:
    passwords: Passwords = field(default_factory=Passwords)
    renderer: Renderer = field(default_factory=Renderer)
    patches: Patches = field(default_factory=Patches)


def site_of(connection: HTTPConnection) -> Site:
    site: Site = connection.app.state.site
    return site


def private_routes(operations: Operations) -> list[Route]:
    """They are checked as the API's are, CSRF header included."""
    return [Route(PRIVATE + each.path, each.respond, methods=[each.method]) for each in operations.all]
