"""Assembles the pages."""

from starlette.applications import Starlette
from starlette.routing import Mount

from orchestra.api.server import Server


def web_mount(server: Server) -> Mount:
    pages = Starlette()
    pages.state.server = server
    return Mount("", pages)
