"""Stops part of a chain: what the Escape key ends, and what Stop ends on an inbox item."""

from orchestra.actions.act import Act
from orchestra.actions.audit import audit
from orchestra.actions.entering import entered
from orchestra.actions.halting import Work, halt
from orchestra.actions.room import listed
from orchestra.actions.stopping import stop
from orchestra.core.access import Caller
from orchestra.core.turns import State
from orchestra.feed.access import visit
from orchestra.feed.outlook import awaited_turns


def stop_awaited(act: Act, caller: Caller, channel: str, chain: int) -> list[int]:
    """The turns are chosen under the lock: since the page was drawn, someone else's message may have joined one."""
    with entered(act, caller, channel):
        turns = awaited_turns(act.db, visit(act.db, caller, channel), chain)
    # Newest first, so that none starts because the one ahead of it has gone.
    return sorted(stopped for turn in reversed(turns) for stopped in stop(act, caller, channel, turn_id=turn.id))


def stop_held(act: Act, caller: Caller, channel: str, chain: int) -> list[int]:
    """Ends all the turns that a chain's allowance holds. They have not started, and carry no other chain's work."""
    with entered(act, caller, channel) as room:
        if not (held := room.unfinished(state=State.HELD, over_budget=False, chain_id=chain)):
            return []
        work = halt(room, Work(held, [], []), f"@{caller.handle}")
        stopped = [turn.id for turn in work.turns]
        room.note(f"@{caller.handle} stopped {listed(work.agents)}{work.and_jobs}.")
        audit(act, caller.handle, "channel.stopped", channel=room.channel.name, subject=None, turns=stopped)
        return stopped
