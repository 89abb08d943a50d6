"""Holds the state that all of one server's pages share."""

from dataclasses import dataclass, field

from starlette.requests import HTTPConnection

from orchestra.web.auth.passwords import Passwords
from orchestra.web.channel.patches import Patches
from orchestra.web.markdown_renderer import Renderer

# The prefix of the routes that the pages' own scripts call. Unlike `/api/v1`, they may change with any release.
PRIVATE = "/ui"


@dataclass(frozen=True)
class Site:
    passwords: Passwords = field(default_factory=Passwords)
    renderer: Renderer = field(default_factory=Renderer)
    patches: Patches = field(default_factory=Patches)


def site_of(connection: HTTPConnection) -> Site:
    site: Site = connection.app.state.site
    return site
