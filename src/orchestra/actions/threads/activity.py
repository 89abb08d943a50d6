"""Tells a channel's outgoing webhooks and check-ins what happens in its threads, without locking the channel."""

from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import Any

from orchestra.core.automation import TOPIC_OF_EVENT
from orchestra.queries.paging import rows_after
from orchestra.store.rows import Transaction
from orchestra.store.tables import Channel, OutgoingWebhook, Schedule, ThreadActivity

_ENDS_THE_QUIET = {"message.posted", "agent.turn_complete"}
_AT_ONCE = 1_000


def report_activity(db: Transaction, thread: Channel, events: Sequence[Mapping[str, Any]], now: datetime) -> None:
    """Records a commit's events in a thread for each of the parent's webhooks and check-ins that they may concern."""
    kinds = {event["kind"] for event in events if event["lane"] == "front"}
    span = {"channel_id": thread.id, "after": events[0]["seq"] - 1, "until": events[-1]["seq"], "at": now}
    if topics := {TOPIC_OF_EVENT[kind] for kind in kinds & TOPIC_OF_EVENT.keys()}:
        for webhook in db.find(OutgoingWebhook, channel_id=thread.parent_id, paused=False):
            if topics.intersection(webhook.events):
                db.insert(ThreadActivity, outgoing_id=webhook.id, **span)
    if kinds & _ENDS_THE_QUIET:
        for check_in in db.find(Schedule, channel_id=thread.parent_id, cron=None, paused=False):
            db.insert(ThreadActivity, schedule_id=check_in.id, **span)


def take_activity(db: Transaction, **reader: int) -> list[ThreadActivity]:
    """Deletes and returns the oldest rows for one `outgoing_id` or `schedule_id`. The caller holds that one's lock."""
    if rows := rows_after(db, ThreadActivity, "id", 0, _AT_ONCE, **reader):
        db.delete(ThreadActivity, id=tuple(row.id for row in rows))
    return rows
