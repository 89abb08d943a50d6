"""Assembles the pages."""

from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.routing import Mount

from orchestra.api.server import Server
from orchestra.core.errors import Refusal
from orchestra.store.outages import SUSPECTS
from orchestra.web import (
    accounts,
    automation,
    changes,
    channel,
    control,
    directory,
    inbox,
    infrastructure,
    installing,
    jobs,
    live,
    monitoring,
    oidc,
    review,
    search,
    spending,
    welcome,
    writing,
)
from orchestra.web.assets import assets_mount
from orchestra.web.errors import answer_outage_with_page, answer_with_page
from orchestra.web.headers import with_headers
from orchestra.web.passwords import Passwords
from orchestra.web.site import Site


def web_mount(server: Server) -> Mount:
    parts = (
        accounts,
        oidc,
        control,
        channel,
        writing,
        changes,
        review,
        jobs,
        directory,
        infrastructure,
        search,
        spending,
        welcome,
        live,
        inbox,
        installing,
        automation,
        monitoring,
    )
    routes = [*(route for part in parts for route in part.ROUTES), assets_mount()]
    handlers = dict.fromkeys((Refusal, HTTPException, Exception), answer_with_page)
    pages = Starlette(routes=routes, exception_handlers=handlers | dict.fromkeys(SUSPECTS, answer_outage_with_page))
    pages.state.server, pages.state.site = server, Site(Passwords(server.switchboard.node))
    return Mount("", with_headers(pages))
