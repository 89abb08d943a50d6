"""Routes for the composer's send preview, mention list and new threads, and for the stops that only the page offers."""

from pydantic import BaseModel

from orchestra.actions.turns.stop import stop_awaited, stop_held
from orchestra.api.operations import ApiCall
from orchestra.api.routes.threads import post_root
from orchestra.core.people.permissions import may_use
from orchestra.queries.access import ChannelAccess
from orchestra.queries.channels.send_preview import awaited_turns, send_preview_of, thread_advice_of
from orchestra.queries.directory import members_of, roster_of
from orchestra.schemas.fields import Id
from orchestra.schemas.requests import Draft, NewMessage, Stopped
from orchestra.schemas.views import PostedView
from orchestra.store.rows import Reader
from orchestra.web.shell import RenderedHtml, Routes
from orchestra.web.templating import render

route = Routes()


class Awaited(BaseModel):
    chain: Id


class Held(BaseModel):
    # Null for the turns that the allowance of unattended turns holds, whatever their chains.
    chain: Id | None


@route.private("POST", "/channels/{name}/outlook")
async def preview(call: ApiCall, name: str, body: Draft) -> RenderedHtml:
    def draw(db: Reader, access: ChannelAccess) -> str:
        outlook, awaited = send_preview_of(db, access, body.text), awaited_turns(db, access)
        advice = thread_advice_of(db, access, outlook.woke)
        return render("channel/send-preview.html", preview=outlook, awaited=awaited, advice=advice)

    return RenderedHtml(html=await call.read_in(name, draw))


@route.private("POST", "/channels/{name}/root-messages", 201, 200)
async def post_root_message(call: ApiCall, name: str, body: NewMessage) -> PostedView:
    """Posts a message in a new thread. Unlike the API's route, it answers with the message, which the outbox needs."""
    message, is_new = await post_root(call, name, body)
    call.status = 201 if is_new else 200
    return message


@route.private("GET", "/channels/{name}/mentionable")
async def mentionable(call: ApiCall, name: str) -> RenderedHtml:
    def draw(db: Reader, access: ChannelAccess) -> str:
        me, channel = access.caller.handle, access.channel
        agents = [(agent, may_use(me, agent.users)) for agent in roster_of(db, channel.id)]
        humans = [human for human in members_of(db, channel.id) if human.handle != me]
        return render("channel/mentionable.html", channel=channel, agents=agents, humans=humans)

    return RenderedHtml(html=await call.read_in(name, draw))


@route.private("POST", "/channels/{name}/escape", stops=True)
async def escape(call: ApiCall, name: str, body: Awaited) -> Stopped:
    return Stopped(stopped=await call.do(stop_awaited, name, body.chain))


@route.private("POST", "/channels/{name}/stop-held", stops=True)
async def stop_held_turns(call: ApiCall, name: str, body: Held) -> Stopped:
    return Stopped(stopped=await call.do(stop_held, name, body.chain))
