"""Adds agents to a channel's roster, and removes them from it."""

from orchestra.actions.channels.locked_channel import LockedChannel, join_mentions
from orchestra.actions.turns.cancel_work import cancel_unfinished_work
from orchestra.actions.turns.dispatches import end_dispatch
from orchestra.actions.turns.generations import retire_agent
from orchestra.actions.turns.unfinished_work import turn_of_each_dispatch, unfinished_work
from orchestra.actions.turns.wake import InputContent, open_chain, queue_for_next_turn, wake
from orchestra.core.messages.routing import ReplyPath, Wake
from orchestra.core.people.permissions import OPERATOR, may_use
from orchestra.core.turns.states import StopCause
from orchestra.store.tables import RosterEntry


def set_roster(locked: LockedChannel, roster: list[str]) -> None:
    entries = {entry.agent: entry for entry in locked.db.find(RosterEntry, channel_id=locked.id)}
    for position, agent in enumerate(roster):
        if agent in entries:
            locked.db.update(entries[agent], position=position)
        else:
            locked.db.insert(RosterEntry, channel_id=locked.id, agent=agent, position=position)
    locked.reload(locked.channel)


def kick_off(locked: LockedChannel, joined: list[str], owner: str) -> None:
    """Gives the agents that have joined their kickoff prompts, each in a new chain opened by `owner`.

    In a closed channel, or for a crew agent, the kickoff wakes nobody and waits for the agent's next turn.
    """
    for agent in (locked.agents[handle] for handle in joined):
        if not agent.kickoff or not may_use(owner, agent.users):
            continue
        news = InputContent(owner, text=agent.kickoff)
        if locked.role(agent.handle) == "crew" or locked.channel.status != "open":
            queue_for_next_turn(locked, agent.handle, "kickoff", news)
        else:
            wake(locked, Wake(agent.handle, "kickoff", ReplyPath((owner,))), open_chain(locked, owner).id, news)


def remove_from_roster(locked: LockedChannel, threads: list[LockedChannel], leaving: list[str], by: str) -> None:
    """Removes agents from the roster, stops their work and fails their dispatches, also in these threads."""
    # The parent comes last, since the threads read their roster from it.
    for each in (*threads, locked) if leaving else ():
        _remove(each, leaving, by)


def _remove(locked: LockedChannel, leaving: list[str], by: str) -> None:
    work = unfinished_work(locked).of(leaving)
    for turn in turn_of_each_dispatch(locked, work).values():
        end_dispatch(locked, turn, "failed", "notice", text=f"{turn.agent} was removed from the channel.")
    cancel_unfinished_work(locked, work, StopCause(by, "roster_changed"))
    for agent in leaving:
        retire_agent(locked, agent, "it was removed from the channel")
        locked.db.update(locked.roster_entry(agent), position=None, status="")
    for turn in locked.unfinished():
        if (askers := [asker for asker in turn.askers if asker not in leaving]) != turn.askers:
            locked.db.update(turn, askers=askers)
    if work.agents:
        locked.note(f"{subject_for(by)} removed and stopped {join_mentions(work.agents)}{work.and_jobs}.")


def subject_for(handle: str) -> str:
    """Names whoever made a change, at the start of a note. The operator changes channels only through crew files."""
    return "A crew file" if handle == OPERATOR.handle else f"@{handle}"
