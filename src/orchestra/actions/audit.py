"""Writes the audit log, in the commit of the deed itself."""

from orchestra.actions.act import Act
from orchestra.store.audit import AuditEntry


def audit(
    act: Act, actor: str, what: str, *, channel: str | None = None, subject: str | None = None, **detail: object
) -> None:
    """`what` is NOUN.VERB, such as `approval.accepted`."""
    act.db.insert(AuditEntry, at=act.now, actor=actor, what=what, channel=channel, subject=subject, detail=detail)
