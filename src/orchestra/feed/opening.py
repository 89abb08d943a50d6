"""Reads the part of each lane that a channel's page opens with, at a cost that does not grow with the channel."""

from dataclasses import dataclass

from orchestra.core.words import Lane
from orchestra.feed.access import Visit
from orchestra.feed.timeline import History, first_message, history, history_from
from orchestra.feed.waits import pending_cards, shown_to
from orchestra.store.rows import Reader

MESSAGES_PER_PAGE = 50
# The least that is shown of what came before the place that a page opens at.
_CONTEXT = 10
# How many events a lane is searched over. Backstage may have been quiet for most of the channel's life; the front is
# quiet only while agents work.
REACH: dict[Lane, int] = {"front": 20_000, "backstage": 1_000}


@dataclass(frozen=True)
class Opening:
    lanes: dict[Lane, History]
    # The seq of the first unread message in front.
    unread: int | None


def open_at(db: Reader, visit: Visit, at: int | None) -> Opening:
    """Both lanes open around `at`, so a report shows beside the talk that led to it, and no answer gives away which
    lane holds a seq. Without it the front opens at the first unread message."""
    # Someone who has never read the channel is not behind with it.
    read = visit.membership.read_seq if visit.membership else 0
    unread = first_message(db, visit, "front", read + 1) if 0 < read < visit.channel.front_seq else None
    place = at or unread
    # A pending card stands at the end of the front lane.
    if at and any(each.card.seq == at for each in shown_to(db, visit, pending_cards(db, visit.channel.id))):
        place = at = None
    lanes: dict[Lane, History] = {"front": _around(db, visit, "front", place)}
    if visit.reads_backstage:
        backstage = _around(db, visit, "backstage", at) if at or _has_backstage(db, visit) else None
        if backstage and (backstage.entries or _has_backstage(db, visit)):
            lanes["backstage"] = backstage
    return Opening(lanes, unread)


def _has_backstage(db: Reader, visit: Visit) -> bool:
    return visit.channel.mode == "secretary" or first_message(db, visit, "backstage", 0) is not None


def _around(db: Reader, visit: Visit, lane: Lane, seq: int | None) -> History:
    if seq is None or seq > visit.channel.seq:
        return history(db, visit, lane, visit.channel.seq + 1, MESSAGES_PER_PAGE, REACH[lane])
    after = history_from(db, visit, lane, seq, MESSAGES_PER_PAGE - _CONTEXT, REACH[lane])
    before = history(db, visit, lane, seq, MESSAGES_PER_PAGE - after.messages, REACH[lane])
    return History(before.entries + after.entries, before.older, after.newer)
