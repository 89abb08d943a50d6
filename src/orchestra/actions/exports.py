"""Records an export, before any of it is sent."""

from orchestra.actions.act import Act
from orchestra.actions.audit import audit
from orchestra.core.access import Caller
from orchestra.feed.access import Visit, visit
from orchestra.feed.exports import lanes_of
from orchestra.schemas.search import Format


def begin_export(act: Act, caller: Caller, name: str, format: Format) -> Visit:
    at = visit(act.db, caller, name)
    audit(act, caller.handle, "channel.exported", channel=at.channel.name, format=format, lanes=list(lanes_of(at)))
    return at
