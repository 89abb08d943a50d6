"""What a human does in a channel: post, read, continue, restart."""

from orchestra.actions.act import Act
from orchestra.actions.attention import alert
from orchestra.actions.entering import entered
from orchestra.actions.generations import retire
from orchestra.actions.room import Room
from orchestra.actions.waking import News, open_chain, release_held, wake
from orchestra.core import limits
from orchestra.core.access import Caller, may_use
from orchestra.core.errors import Conflict, Invalid, NotFound, TooLarge
from orchestra.core.names import tidy_handle
from orchestra.core.routing import route_message
from orchestra.feed.access import visit
from orchestra.feed.bell import DIRECTORY, Ring
from orchestra.feed.messages import posted_view
from orchestra.schemas.views import PostedView
from orchestra.store.directory import Membership
from orchestra.store.work import Message


def post_message(
    act: Act, caller: Caller, channel: str, text: str, client_id: str | None = None
) -> tuple[PostedView, bool]:
    """Returns the message, and whether it is new."""
    with entered(act, caller, channel) as room:
        if len(text) > limits.MESSAGE_CHARS:
            raise TooLarge(f"a message holds at most {limits.MESSAGE_CHARS:,} characters, not {len(text):,}")
        if not text.strip():
            raise Invalid("text: a message cannot be empty")
        if client_id and (
            first := room.db.first(Message, channel_id=room.id, author=caller.handle, client_id=client_id)
        ):
            if first.text != text:
                raise Conflict(f"the client_id {client_id!r} was already used for other text")
            return posted_view(first, room.channel.name), False
        if room.channel.status != "open":
            raise Conflict(f"the channel is {room.channel.status}")
        membership = _membership(room, caller)
        route = route_message(room.cast, caller.handle, text, membership.last_agent)
        wakes = [each for each in route.wakes if may_use(caller.handle, room.agents[each.agent].users)]
        message = room.post(
            caller.handle,
            "human",
            text,
            client_id=client_id,
            notified=list(route.notified),
            woke=[each.agent for each in wakes],
            unknown_mentions=list(route.unknown),
            not_allowed=[each.agent for each in route.wakes if each not in wakes],
        )
        room.db.update(membership, read_seq=message.seq)
        room.reach_humans(message, route)
        alert(room, "mention", route.notified, message)
        if wakes:
            chain = open_chain(room, caller.handle)
            for each in wakes:
                wake(room, each, chain.id, News(caller.handle, message.id))
        return posted_view(message, room.channel.name), True


def mark_read(act: Act, caller: Caller, channel: str, seq: int) -> None:
    seen = visit(act.db, caller, channel)
    membership = act.db.lock(Membership, channel_id=seen.channel.id, human=caller.handle)
    if membership and membership.read_seq < seq:
        act.db.update(membership, read_seq=min(seq, seen.channel.seq))


def continue_chains(act: Act, caller: Caller, channel: str) -> list[int]:
    with entered(act, caller, channel) as room:
        return release_held(room, caller.handle)


def restart_agent(act: Act, caller: Caller, channel: str, agent: str) -> None:
    with entered(act, caller, channel) as room:
        if generation := room.live_generation(seated(room, agent)):
            retire(room, generation, f"restarted by @{caller.handle}")


def seated(room: Room, typed: str) -> str:
    if (handle := tidy_handle(typed)) not in room.agents:
        raise NotFound(f"there is no agent {handle[:40]!r} in this channel")
    return handle


def _membership(room: Room, caller: Caller) -> Membership:
    """An admin who speaks in a channel joins it, so that agents know of them and can answer."""
    if membership := room.db.first(Membership, channel_id=room.id, human=caller.handle):
        return membership
    membership = room.db.insert(Membership, channel_id=room.id, human=caller.handle)
    room.reload(room.channel)
    room.emit("channel.updated", by=caller.handle, changed=["members"])
    room.act.rings.add(Ring(DIRECTORY))
    return membership
