"""Cancels the work that only erased text had asked for."""

from orchestra.actions import riding
from orchestra.actions.halting import halt, unfinished_work
from orchestra.actions.room import Room, listed
from orchestra.actions.stopping import caused_by
from orchestra.core.words import Lane
from orchestra.feed.erasure.wakes import is_erased, messages_of, turns_without_a_reason


def cancel_unasked_turns(room: Room, by: str, because: str, lane: Lane = "front") -> None:
    """Stops each turn that has no reason left, with all the work that it caused."""
    messages = messages_of(room.db, waiting := riding.riders(room))
    for rider in waiting:
        if is_erased(rider, messages):
            riding.ground(room, rider)
    stopped: list[str] = []
    for turn in turns_without_a_reason(room.db, room.id):
        stopped += halt(room, caused_by(room, turn.id, unfinished_work(room))[0], f"@{by}").agents
    if stopped:
        room.note(f"The work of {listed(list(dict.fromkeys(stopped)))} was cancelled, because {because}.", lane=lane)
