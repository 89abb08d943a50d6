"""Routes for the composer's send preview and mention list, and for the stops that only the page offers."""

from pydantic import BaseModel

from orchestra.actions.turns.stop import stop_awaited, stop_held
from orchestra.api.operations import ApiCall, Operations
from orchestra.core.people.permissions import may_use
from orchestra.queries.access import ChannelAccess
from orchestra.queries.channels.send_preview import awaited_turns, send_preview_of
from orchestra.queries.directory import members_of, roster_of
from orchestra.schemas.fields import Id
from orchestra.schemas.requests import Draft, Stopped
from orchestra.store.rows import Reader
from orchestra.web.channel.page import RenderedHtml
from orchestra.web.site import private_routes
from orchestra.web.templating import render

route = Operations()


class Awaited(BaseModel):
    chain: Id


@route("POST", "/channels/{name}/outlook")
async def preview(call: ApiCall, name: str, body: Draft) -> RenderedHtml:
    def draw(db: Reader, access: ChannelAccess) -> str:
        return render(
            "channel/send-preview.html",
            preview=send_preview_of(db, access, body.text),
            awaited=awaited_turns(db, access),
        )

    return RenderedHtml(html=await call.read_in(name, draw))


@route("GET", "/channels/{name}/mentionable")
async def mentionable(call: ApiCall, name: str) -> RenderedHtml:
    def draw(db: Reader, access: ChannelAccess) -> str:
        me, channel = access.caller.handle, access.channel
        return render(
            "channel/mentionable.html",
            channel=channel,
            agents=[(agent, may_use(me, agent.users)) for agent in roster_of(db, channel.id)],
            humans=[human for human in members_of(db, channel.id) if human.handle != me],
        )

    return RenderedHtml(html=await call.read_in(name, draw))


@route("POST", "/channels/{name}/escape", stops=True)
async def escape(call: ApiCall, name: str, body: Awaited) -> Stopped:
    return Stopped(stopped=await call.do(stop_awaited, name, body.chain))


@route("POST", "/channels/{name}/stop-held", stops=True)
async def stop_held_turns(call: ApiCall, name: str, body: Awaited) -> Stopped:
    return Stopped(stopped=await call.do(stop_held, name, body.chain))


ROUTES = private_routes(route)
