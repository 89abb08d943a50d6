"""Routes for channels and what happens in them."""

from starlette.responses import StreamingResponse

from orchestra.actions import edits
from orchestra.actions.channels import close, messages
from orchestra.actions.channels import settings as channels
from orchestra.actions.turns import stop as turn_stop
from orchestra.actions.turns.continue_work import continue_work
from orchestra.api.operations import ApiCall, Operations, wants_a_stream
from orchestra.api.routes.event_stream import event_stream
from orchestra.orchestrator.price_lookup import look_up_new_models
from orchestra.queries import directory
from orchestra.queries.access import unchecked_access
from orchestra.queries.channels.messages import events_after, messages_after
from orchestra.queries.channels.send_preview import send_preview_of
from orchestra.queries.paging import slice_of
from orchestra.queries.spending.blind_spots import channel_warnings
from orchestra.queries.turns import status
from orchestra.queries.turns.preambles import preamble_of
from orchestra.schemas import requests
from orchestra.schemas.events import AnyEvent
from orchestra.schemas.requests import LanePaging, Paging
from orchestra.schemas.specs import ChannelSpec
from orchestra.schemas.views import (
    ChannelView,
    DispatchView,
    MessageView,
    Page,
    PostedView,
    RosterEntryView,
    SavedChannelView,
    TurnView,
)
from orchestra.store.tables import Channel

route = Operations()


@route("GET", "/channels")
async def list_channels(call: ApiCall, query: Paging) -> Page[ChannelView]:
    """Lists the channels that the caller is a member of, or every channel for an admin."""
    return await call.read(directory.channels_after, call.caller, query.after, query.limit)


@route("POST", "/channels", 201)
async def create_channel(call: ApiCall, body: ChannelSpec) -> SavedChannelView:
    """Opens a channel."""
    return await _saved(call, await call.do(channels.create_channel, body))


@route("GET", "/channels/{name}")
async def get_channel(call: ApiCall, name: str) -> ChannelView:
    """Returns a channel's settings and status."""
    return await call.read_in(name, directory.channel_view)


@route("PATCH", "/channels/{name}")
async def update_channel(call: ApiCall, name: str, body: requests.ChannelChanges) -> SavedChannelView:
    """Changes a channel. For its owner and admins. A new mode or Secretary stops all its work."""
    return await _saved(call, await call.do(edits.edit_channel, name, body.edit))


async def _saved(call: ApiCall, channel: Channel) -> SavedChannelView:
    await look_up_new_models(call.server.actions)
    # Not `read_in`: the caller may just have handed the channel over and left it.
    view = await call.read(lambda db: directory.channel_view(db, unchecked_access(db, call.caller, channel)))
    return SavedChannelView(**dict(view), warnings=await call.read(channel_warnings, channel))


@route("POST", "/channels/{name}/close")
async def close_channel(call: ApiCall, name: str, body: requests.Closing) -> ChannelView:
    """Closes a channel, which stops all its work and refuses further messages. For its owner and admins."""
    await call.do(close.close_channel, name, body.status, body.reason, body.confirmed)
    return await call.read_in(name, directory.channel_view)


@route("POST", "/channels/{name}/reopen")
async def reopen_channel(call: ApiCall, name: str) -> ChannelView:
    """Opens a closed channel again. For its owner and admins."""
    await call.do(close.reopen_channel, name)
    return await call.read_in(name, directory.channel_view)


@route("POST", "/channels/{name}/messages", 201, 200)
async def post_message(call: ApiCall, name: str, body: requests.NewMessage) -> PostedView:
    """Posts a message. Repeating a `client_id` answers 200 with the first one."""
    message, is_new = await call.do(
        messages.post_message,
        name,
        body.text,
        body.client_id,
        attachments=body.attachments,
        reply_to=body.reply_to,
        steer=body.steer,
        answers=body.answers,
    )
    call.status = 201 if is_new else 200
    return message


@route("POST", "/channels/{name}/messages/preview")
async def preview_message(call: ApiCall, name: str, body: requests.Draft) -> requests.SendPreview:
    """Shows whom a text would wake and notify if the caller posted it now. It posts nothing."""
    return await call.read_in(name, send_preview_of, body.text)


@route("GET", "/channels/{name}/messages")
async def list_messages(call: ApiCall, name: str, query: LanePaging) -> Page[MessageView]:
    """Lists the messages in one of the channel's lanes."""
    return await call.read_in(name, messages_after, query.lane, query.after, query.limit)


@route("GET", "/channels/{name}/events")
async def list_events(call: ApiCall, name: str, query: Paging) -> Page[AnyEvent] | StreamingResponse:
    """Lists the channel's events after a `seq`.

    With `Accept: text/event-stream`, it streams them as they happen and honours `Last-Event-ID`.
    """
    if wants_a_stream(call.request):
        return await event_stream(call, name, query.after)
    return await call.read_in(name, events_after, query.after, query.limit)


@route("GET", "/channels/{name}/turns")
async def list_turns(call: ApiCall, name: str, query: Paging) -> Page[TurnView]:
    """Lists the channel's turns."""
    return await call.read_in(name, status.turns_after, call.server.actions.drafts, query.after, query.limit)


@route("GET", "/channels/{name}/dispatches")
async def list_dispatches(call: ApiCall, name: str, query: Paging) -> Page[DispatchView]:
    """Lists the Secretary's dispatches in the channel."""
    return await call.read_in(name, status.dispatches_after, query.after, query.limit)


@route("GET", "/channels/{name}/agents")
async def list_roster(call: ApiCall, name: str, query: Paging) -> Page[RosterEntryView]:
    """Lists the channel's agents, and what each one is doing."""
    return slice_of(await call.read_in(name, status.roster_entries), query.after, query.limit)


@route("POST", "/channels/{name}/stop", stops=True)
async def stop(call: ApiCall, name: str, body: requests.StopTarget) -> requests.Stopped:
    """Stops one turn, one agent's work, or all work in the channel. Stopped work is never resumed."""
    return requests.Stopped(stopped=await call.do(turn_stop.stop, name, agent=body.agent, turn_id=body.turn_id))


@route("POST", "/channels/{name}/continue")
async def continue_chains(call: ApiCall, name: str) -> requests.Released:
    """Releases the turns that `max_chain_turns` or `max_unattended_turns` holds, with a fresh allowance."""
    return requests.Released(released=await call.do(continue_work, name))


@route("POST", "/channels/{name}/read")
async def mark_read(call: ApiCall, name: str, body: requests.ReadMark) -> None:
    """Marks the channel as read by the caller, up to a `seq`."""
    await call.do(messages.mark_read, name, body.seq)


@route("POST", "/channels/{name}/agents/{handle}/restart")
async def restart_agent(call: ApiCall, name: str, handle: str) -> None:
    """Restarts an agent's runner in the channel. An active turn is replayed on the new generation."""
    await call.do(messages.restart_agent, name, handle)


@route("GET", "/channels/{name}/agents/{handle}/preamble")
async def get_preamble(call: ApiCall, name: str, handle: str, query: requests.WhichGeneration) -> requests.Preamble:
    """Returns an agent's system prompt in the channel. For the channel's owner and admins."""
    preambles = call.server.actions.preambles
    return requests.Preamble(text=await call.read_in(name, preamble_of, preambles, handle, query.generation))
