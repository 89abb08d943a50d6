"""Reads the audit log, which only admins may see."""

from datetime import UTC, date, datetime, time
from zoneinfo import ZoneInfo

import sqlalchemy as sa

from orchestra.core.people.permissions import Caller, require_admin
from orchestra.queries.paging import end_of_day, page_of
from orchestra.schemas.people import AuditView, WhichEntries
from orchestra.schemas.views import Page
from orchestra.store.rows import Reader
from orchestra.store.tables import AuditEntry, table_of

_AUDIT = table_of(AuditEntry)


def entries(db: Reader, caller: Caller, which: WhichEntries, *, newest_first: bool = False) -> Page[AuditView]:
    require_admin(caller, "read the audit log")
    column = _AUDIT.c
    equal = {name: value for name in ("actor", "subject") if (value := getattr(which, name))}
    statement = sa.select(_AUDIT).filter_by(**equal).where(column.id > which.after)
    if which.channel:
        # This includes the channel's threads.
        statement = statement.where((column.channel + ".").startswith(f"{which.channel}.", autoescape=True))
    if which.what:
        statement = statement.where((column.what + ".").startswith(f"{which.what}.", autoescape=True))
    zone = ZoneInfo(which.time_zone)
    if which.since and which.since > date.min:
        statement = statement.where(column.at >= datetime.combine(which.since, time.min, zone).astimezone(UTC))
    if which.until and which.until < date.max:
        statement = statement.where(column.at <= end_of_day(which.until, zone))
    if which.before is not None:
        statement = statement.where(column.id < which.before)
    statement = statement.order_by(column.id.desc() if newest_first else column.id).limit(which.limit + 1)
    rows = db.select(AuditEntry, statement)
    return page_of(rows, "id", which.limit, lambda row: AuditView.model_validate(row, from_attributes=True))


def audit_entry_kinds(db: Reader, caller: Caller) -> list[str]:
    """Lists the kinds of entry that the audit log holds, which are the distinct values of `what`."""
    require_admin(caller, "read the audit log")
    return sorted(db.connection.scalars(sa.select(_AUDIT.c.what).distinct()))
