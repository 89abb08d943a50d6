"""Agents joining and leaving a channel."""

from orchestra.actions.channels.locked_channel import Room, listed
from orchestra.actions.turns.cancel_work import halt, turn_of_each_dispatch, unfinished_work
from orchestra.actions.turns.dispatches import end_dispatch
from orchestra.actions.turns.generations import retire
from orchestra.actions.turns.wake import News, open_chain, tell, wake
from orchestra.core.messages.routing import Path, Wake
from orchestra.core.people.permissions import may_use
from orchestra.store.tables.directory import Seat


def seat_roster(room: Room, roster: list[str]) -> None:
    seats = {seat.agent: seat for seat in room.db.find(Seat, channel_id=room.id)}
    for position, agent in enumerate(roster):
        if agent in seats:
            room.db.update(seats[agent], position=position)
        else:
            room.db.insert(Seat, channel_id=room.id, agent=agent, position=position)
    room.reload(room.channel)


def kick_off(room: Room, joined: list[str], owner: str) -> None:
    """Each kickoff opens a chain as if from the owner. A crew agent's waits for its first dispatch."""
    for agent in (room.agents[handle] for handle in joined):
        if not agent.kickoff or not may_use(owner, agent.users):
            continue
        news = News(owner, text=agent.kickoff)
        if room.role(agent.handle) == "crew" or room.channel.status != "open":
            tell(room, agent.handle, "kickoff", news)
        else:
            wake(room, Wake(agent.handle, "kickoff", Path((owner,))), open_chain(room, owner).id, news)


def unseat(room: Room, leaving: list[str], who: str) -> None:
    if not leaving:
        return
    work = unfinished_work(room).of(leaving)
    for turn in turn_of_each_dispatch(room, work).values():
        end_dispatch(room, turn, "failed", "notice", text=f"{turn.agent} was removed from the channel.")
    halt(room, work, "a change of roster")
    for agent in leaving:
        if generation := room.live_generation(agent):
            retire(room, generation, "it was removed from the channel")
        room.db.update(room.seat(agent), position=None, status="")
    for turn in room.unfinished():
        if (askers := [asker for asker in turn.askers if asker not in leaving]) != turn.askers:
            room.db.update(turn, askers=askers)
    if work.agents:
        room.note(f"{who} removed and stopped {listed(work.agents)}{work.and_jobs}.")
