"""The Escape key."""

from orchestra.actions.act import Act
from orchestra.actions.entering import entered
from orchestra.actions.stopping import stop
from orchestra.core.access import Caller
from orchestra.feed.access import visit
from orchestra.feed.outlook import awaited_turns


def stop_awaited(act: Act, caller: Caller, channel: str, chain: int) -> list[int]:
    """The turns are chosen under the lock: since the page was drawn, someone else's message may have joined one."""
    with entered(act, caller, channel):
        turns = awaited_turns(act.db, visit(act.db, caller, channel), chain)
    # Newest first, so that none starts because the one ahead of it has gone.
    return sorted(stopped for turn in reversed(turns) for stopped in stop(act, caller, channel, turn_id=turn.id))
