"""Reads the board of a channel's threads, or of those that someone follows.

Threads with work in progress are few, and are all read and sorted into stages. The others either have something
unanswered or are done, and an index gives a page of each.
"""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import sqlalchemy as sa

from orchestra.core.people.permissions import Caller
from orchestra.core.threads import STAGES, Stage
from orchestra.queries.access import ChannelAccess, require_access
from orchestra.queries.channels.ancestors import home_id, home_of
from orchestra.queries.directory import accesses_of
from orchestra.queries.inbox.alerts import alerts_by_home
from orchestra.queries.inbox.unread import Unread, unread_by_thread
from orchestra.queries.threads.summaries import standing_in, summarise
from orchestra.queries.threads.work import Work, work_in_progress
from orchestra.schemas.board import BoardQuery, BoardThread, BoardView
from orchestra.schemas.views import Page
from orchestra.store.rows import Reader
from orchestra.store.tables import Channel, Membership, table_of

_CHANNELS, _MINE = table_of(Channel), table_of(Membership)
_THREADS = sa.select(_CHANNELS).where(_CHANNELS.c.last_message_id.is_not(None), _CHANNELS.c.deleted_at.is_(None))
_IS_UNANSWERED = _CHANNELS.c.unanswered.is_not(None)


@dataclass(frozen=True)
class _Scope:
    """The threads on one board."""

    homes: Sequence[ChannelAccess]
    # Whether it has only the threads that the caller follows.
    is_own: bool
    query: BoardQuery

    @property
    def home_ids(self) -> list[int]:
        return [home.channel.id for home in self.homes]

    def threads(self, *conditions: sa.ColumnElement[bool]) -> sa.Select[Any]:
        """Selects among the board's threads from the side of the channels, for conditions that few threads meet."""
        followed = sa.exists().where(_MINE.c.channel_id == _CHANNELS.c.id, *self._follows())
        return _THREADS.where(*conditions, *([followed] if self.is_own else []))

    def newest(self, *, unanswered: bool, but: Sequence[int]) -> sa.Select[Any]:
        """Selects a page of the threads that have something unanswered, or of those that do not."""
        wanted = (_IS_UNANSWERED if unanswered else ~_IS_UNANSWERED, _CHANNELS.c.id.not_in(but))
        if self.is_own and not unanswered:
            rows, order = _THREADS.join(_MINE).where(*wanted, *self._follows()), _MINE.c.last_message_id
            rows = rows.where(order.is_not(None), _MINE.c.parent_id.in_(self.home_ids))
        else:
            rows, order = self.threads(*wanted, _CHANNELS.c.parent_id.in_(self.home_ids)), _CHANNELS.c.last_message_id
        rows = rows.where(order < self.query.after) if self.query.after else rows
        return rows.order_by(order.desc()).limit(self.query.limit + 1)

    def _follows(self) -> list[sa.ColumnElement[bool]]:
        is_mine = _MINE.c.human == self.homes[0].caller.handle
        return [is_mine, _MINE.c.read_seq < _MINE.c.reply_seq] if self.query.unread else [is_mine]


def channel_board(db: Reader, access: ChannelAccess, query: BoardQuery) -> BoardView:
    """Returns the board of a channel or, given a thread, of its parent."""
    if (home := home_of(db, access.channel)) is not access.channel:
        access = require_access(db, access.caller, home, home.name)
    return _board(db, _Scope([access], query.unread, query))


def own_board(db: Reader, caller: Caller, query: BoardQuery) -> BoardView:
    """Returns the board of the threads that the caller follows, in the channels that they are a member of."""
    return _board(db, _Scope([access for access in accesses_of(db, caller) if access.is_member], True, query))


def _board(db: Reader, scope: _Scope) -> BoardView:
    stages, limit = (scope.query.stage,) if scope.query.stage else STAGES, scope.query.limit
    if not scope.homes:
        return BoardView(stages={stage: Page(items=[], next=None) for stage in stages})
    work = work_in_progress(db)
    found = _by_stage(db, scope, stages, work)
    views = _views(db, scope.homes, [thread for threads in found.values() for thread in threads[:limit]], work)
    return BoardView(
        stages={
            stage: Page(
                items=[views[thread.id] for thread in threads[:limit]],
                next=threads[limit - 1].last_message_id if threads[limit:] else None,
            )
            for stage, threads in found.items()
        }
    )


def _by_stage(
    db: Reader, scope: _Scope, stages: Sequence[Stage], work: Mapping[int, Work]
) -> dict[Stage, list[Channel]]:
    """Returns each stage's threads after the cursor, newest first. If there is another page, it has more than one."""
    homes, after = set(scope.home_ids), scope.query.after
    rows = db.select(Channel, scope.threads(_CHANNELS.c.id.in_(list(work))))
    busy = [thread for thread in rows if thread.parent_id in homes]
    found = {stage: [each for each in busy if standing_in(each, work[each.id]).stage == stage] for stage in stages}
    for stage, threads in found.items():
        if stage in ("needs_human", "done"):
            idle = scope.newest(unanswered=stage == "needs_human", but=[thread.id for thread in busy])
            threads += db.select(Channel, idle)
        threads.sort(key=_place, reverse=True)
    return {stage: [each for each in threads if not after or _place(each) < after] for stage, threads in found.items()}


def _place(thread: Channel) -> int:
    return thread.last_message_id or 0


def _views(
    db: Reader, homes: Sequence[ChannelAccess], threads: list[Channel], work: Mapping[int, Work]
) -> dict[int, BoardThread]:
    names = {home.channel.id: home.channel.name for home in homes}
    joined = {home.channel.id for home in homes if home.is_member}
    unread = unread_by_thread(db, homes[0].caller.handle, [each.id for each in threads if each.parent_id in joined])
    alerts = alerts_by_home(db, homes[0].caller, [each.id for each in threads])
    items = Counter(alert.channel_id for here in alerts.values() for alert in here)
    return {
        thread.id: BoardThread.model_validate(
            vars(summary)
            | {
                "parent": names[home_id(thread)],
                "last_message_id": _place(thread),
                "is_followed": thread.id in unread,
                "unread": (counts := unread.get(thread.id, Unread())).messages,
                "needs_you": counts.mentions + items[thread.id],
            }
        )
        for thread, summary in zip(threads, summarise(db, threads, work), strict=True)
    }
