"""The table of the audit log."""

from datetime import datetime
from typing import Any

from sqlalchemy import Index

from orchestra.store.tables.columns import Table, big, json


class AuditEntry(Table, table=True):
    """A record of who did what. Rows are only ever added, and hold no message text and no secret."""

    __tablename__ = "audit"
    __table_args__ = (Index(None, "what", "at"),)

    id: int = big(primary_key=True)
    at: datetime
    actor: str
    what: str
    channel: str | None
    subject: str | None
    detail: dict[str, Any] = json()
