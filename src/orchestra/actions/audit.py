"""Writes the audit log, in the same commit as the change that it records."""

from orchestra.actions.context import ActionContext
from orchestra.core.people.permissions import Caller
from orchestra.queries.access import ChannelAccess, channel_access
from orchestra.queries.channels.exports import lanes_of
from orchestra.schemas.search import Format
from orchestra.store.tables import AuditEntry


def audit(
    ctx: ActionContext,
    actor: str,
    what: str,
    *,
    channel: str | None = None,
    subject: str | None = None,
    **detail: object,
) -> None:
    """Adds an entry to the audit log. `what` has the form NOUN.VERB, such as `approval.accepted`."""
    ctx.db.insert(AuditEntry, at=ctx.now, actor=actor, what=what, channel=channel, subject=subject, detail=detail)


def begin_export(ctx: ActionContext, caller: Caller, name: str, format: Format) -> ChannelAccess:
    """Records a channel's export in the audit log, and returns the caller's access to the channel."""
    at = channel_access(ctx.db, caller, name)
    audit(ctx, caller.handle, "channel.exported", channel=at.channel.name, format=format, lanes=list(lanes_of(at)))
    return at
