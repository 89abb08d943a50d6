"""Records the hosts that agents' programs reach, and the outside text that a channel takes in."""

from orchestra.actions.channels.channel_lock import lock_channel
from orchestra.actions.channels.locked_channel import LockedChannel
from orchestra.actions.context import ActionContext
from orchestra.core.network.distrust import SourceKind
from orchestra.core.network.rules import Destination
from orchestra.core.text.sizes import one_line
from orchestra.core.types import tool_lane_of
from orchestra.protocol.network import VisitReport
from orchestra.protocol.turns import Empty
from orchestra.queries.channels.ancestors import root_of
from orchestra.queries.network import turn_behind
from orchestra.store.tables import Card, HostVisit, OutsideSource

VISITS_PER_TURN = 500
NOTES_PER_TURN = 3


def take_in_outside_text(locked: LockedChannel, kind: SourceKind, name: str = "") -> None:
    """Marks a channel, so that from now on `public` admits only the hosts that it has used."""
    source = {"channel_id": locked.id, "kind": kind, "name": name, "root_id": root_of(locked.db, locked.channel).id}
    if locked.db.first(OutsideSource, **source) is None:
        locked.db.insert(OutsideSource, **source)


def report_visit(ctx: ActionContext, host: str, report: VisitReport) -> Empty:
    """Records a connection once for its turn. The first few refusals that no card shows also get a note."""
    if (turn := turn_behind(ctx.db, host, report)) is None:
        return Empty()
    with lock_channel(ctx, turn.channel_id) as locked:
        name, refusal = one_line(report.host, 300), one_line(report.refusal, 1000)
        earlier = locked.db.find(HostVisit, turn_id=turn.id, is_background=report.is_background)
        # Refusals have a limit of their own, so that a flood of them cannot hide what was reached.
        alike = [each for each in earlier if bool(each.refusal) == bool(refusal)]
        is_repeat = any((each.host, each.port) == (name, report.port) for each in alike)
        if is_repeat or len(alike) >= VISITS_PER_TURN or locked.channel.deleted_at:
            return Empty()
        where = {"channel_id": locked.id, "root_id": root_of(locked.db, locked.channel).id, "turn_id": turn.id}
        what = {"host": name, "port": report.port, "refusal": refusal, "is_background": report.is_background}
        locked.db.insert(HostVisit, **where, **what, created_at=locked.now)
        is_on_a_card = locked.db.first(Card, turn_id=turn.id, effect="network", tool=name) is not None
        if refusal and len(alike) < NOTES_PER_TURN and not (is_on_a_card or report.is_background):
            text = f"@{turn.agent} was refused a connection to {Destination(name, report.port)}: {refusal}."
            locked.note(text, lane=tool_lane_of(turn.role), turn_id=turn.id)
    return Empty()
