"""A human has an agent take a failed turn's inputs again."""

from dataclasses import replace

from orchestra.actions.channels.channel_lock import entered
from orchestra.actions.channels.locked_channel import Room
from orchestra.actions.context import Act
from orchestra.actions.tools.dispatch import open_dispatch
from orchestra.actions.turns.dispatches import path_of
from orchestra.actions.turns.wake import News, open_chain, wake
from orchestra.core.errors import Conflict, Forbidden, NotFound
from orchestra.core.messages.routing import Wake
from orchestra.core.people.permissions import Caller, may_use
from orchestra.core.turns.states import State
from orchestra.core.types import lane_of
from orchestra.queries.access import admit
from orchestra.queries.erasure.erased_inputs import is_erased, messages_of
from orchestra.store.tables.turns import Dispatch, Input, Turn


def retry_turn(act: Act, caller: Caller, channel: str, turn_id: int) -> int:
    """Returns the new turn's id. It opens a chain of the caller's, and its reply goes where the first would have."""
    with entered(act, caller, channel) as room:
        if (failed := room.db.first(Turn, id=turn_id, channel_id=room.id)) is None:
            raise NotFound(f"there is no turn {turn_id} in this channel")
        admit(room.db, caller, room.channel, channel).require_lane(lane_of(failed.role))
        if failed.retried_as:
            return failed.retried_as
        _check(room, caller, failed)
        messages = messages_of(room.db, inputs := room.db.find(Input, turn_id=failed.id))
        inputs = [each for each in inputs if not (each.stopped or is_erased(each, messages))]
        # Notices that only rode along are out of date.
        if not (inputs := [each for each in inputs if each.kind != "notice" or each.cause_turn_id]):
            raise Conflict("nothing is left of what that turn was asked")
        dispatch_id = None
        if failed.dispatch_id:
            old = room.db.one(Dispatch, id=failed.dispatch_id)
            dispatch_id = open_dispatch(room, old.agent, old.instruction, None, old.sent_in_turn).id
        first, *rest = inputs
        how, chain = Wake(failed.agent, first.kind, path_of(room, failed)), open_chain(room, caller.handle)
        turn = wake(room, how, chain.id, _again(first), dispatch_id)
        for each in rest:
            values = vars(_again(each)) | {"turn_id": turn.id, "kind": each.kind, "created_at": room.now}
            room.db.insert(Input, channel_id=room.id, agent=turn.agent, **values)
        room.db.update(failed, retried_as=turn.id)
        room.emit("agent.turn_retried", turn_id=failed.id, agent=failed.agent, retried_as=turn.id, by=caller.handle)
        return turn.id


def _check(room: Room, caller: Caller, turn: Turn) -> None:
    if turn.state is not State.FAILED:
        raise Conflict(f"only a failed turn can be retried, and this one is {turn.state}")
    if room.channel.status != "open":
        raise Conflict(f"the channel is {room.channel.status}")
    if turn.agent not in room.agents or room.role(turn.agent) != turn.role:
        raise Conflict(f"@{turn.agent} no longer has the place in this channel that it had then")
    if turn.dispatch_id and turn.askers != [room.secretary]:
        raise Conflict("the Secretary that dispatched it has been replaced")
    if not may_use(caller.handle, room.agents[turn.agent].users):
        raise Forbidden(f"you are not one of @{turn.agent}'s users")


def _again(heard: Input) -> News:
    """A notice keeps a cause, the failed turn, or another retry would take it for one that only rode along."""
    return replace(News.of(heard), cause_turn_id=heard.turn_id if heard.kind == "notice" else None, job_id=None)
