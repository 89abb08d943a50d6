"""Defines the context that an action is given, and runs actions in transactions."""

import asyncio
import time
from collections.abc import Callable, Iterable
from concurrent.futures import Future
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from typing import Concatenate, ParamSpec, TypeVar

from orchestra.actions.admin_reads import AdminReadRecorder
from orchestra.live.commit_outbox import CommitOutbox
from orchestra.live.drafts import Drafts
from orchestra.live.metrics import Metrics, MetricUpdate
from orchestra.live.notifier import DIRECTORY, Notification, Notifier
from orchestra.settings import Settings
from orchestra.store import nodes
from orchestra.store.database import Database
from orchestra.store.engine import open_data
from orchestra.store.rows import Transaction
from orchestra.store.secret_key import open_vault
from orchestra.store.tables import Channel, Installation
from orchestra.store.vault import Vault
from orchestra.text.preambles import Preambles

P = ParamSpec("P")
R = TypeVar("R")

# When a commit whose outcome is unknown is announced again.
_IN_DOUBT_S = (2.0, 10.0, 60.0)


def _now() -> datetime:
    return datetime.now(UTC)


@dataclass(frozen=True)
class ActionContext:
    """The transaction, time and services that one action works with."""

    db: Transaction
    now: datetime
    vault: Vault
    preambles: Preambles
    drafts: Drafts
    card_life: timedelta
    # Sent to listeners once the action is committed.
    notifications: set[Notification] = field(default_factory=set)
    # Added to the metrics once the action is committed.
    metric_updates: list[MetricUpdate] = field(default_factory=list)
    # The locks that the action holds: DIRECTORY, and the ids of channels.
    _locks: set[str | int] = field(default_factory=set)

    def lock_directory(self) -> Installation:
        """Takes the directory lock, which is the installation's row.

        Any change to people, agents, tokens or a channel's settings needs it.
        """
        assert DIRECTORY in self._locks or not self._locks, "lock the directory before any channel"
        self._locks.add(DIRECTORY)
        self.notifications.add(Notification(DIRECTORY))
        installation = self.db.lock(Installation, id=1)
        assert installation, "the first migration makes this row"
        return installation

    def lock_channel_row(self, channel_id: int) -> Channel:
        """Locks a channel's row. Locking several takes the directory lock first, so that actions cannot deadlock."""
        may_lock = not self._locks or DIRECTORY in self._locks or channel_id in self._locks
        assert may_lock, "lock the directory before several channels"
        self._locks.add(channel_id)
        channel = self.db.lock(Channel, id=channel_id)
        assert channel, "channels are never deleted"
        return channel

    def admit_new_channel(self, channel_id: int) -> None:
        """Lets the action lock a channel that it has just inserted. Nobody else can hold that, so it cannot wait."""
        self._locks.add(channel_id)

    def lock_thread_rows(self, channel_id: int) -> None:
        """Locks the rows of all of a channel's threads, so that none starts work under settings that are changing."""
        assert DIRECTORY in self._locks, "lock the directory before several channels"
        self.db.lock_all(Channel, parent_id=channel_id)


@dataclass(frozen=True)
class Actions:
    """Runs actions against one installation."""

    database: Database
    vault: Vault
    preambles: Preambles
    card_life: timedelta
    drafts: Drafts = field(default_factory=Drafts)
    notifier: Notifier = field(default_factory=Notifier)
    metrics: Metrics = field(default_factory=Metrics)
    clock: Callable[[], datetime] = _now
    # This node's id on PostgreSQL, where each commit's notifications also go to the other nodes. Zero on SQLite.
    node_id: int = 0
    outbox: CommitOutbox = field(default_factory=CommitOutbox)

    @classmethod
    def open(cls, settings: Settings) -> "Actions":
        """Opens the database and vault that the settings name. The caller must close `database` when done."""
        url = settings.database_url.get_secret_value() if settings.database_url else None
        engine = open_data(settings.data, url, copy_first=settings.backup_before_upgrade)
        try:
            vault = open_vault(settings, engine)
        except BaseException:
            engine.dispose()
            raise
        preambles = Preambles(settings.preambles or settings.data / "preambles")
        database, card_life = Database(engine, AdminReadRecorder(_now)), timedelta(seconds=settings.approval_timeout)
        return cls(database, vault, preambles, card_life, node_id=0 if engine.name == "sqlite" else nodes.new_id())

    async def do(self, action: Callable[Concatenate[ActionContext, P], R], *args: P.args, **kwargs: P.kwargs) -> R:
        """Runs an action from the server's event loop, and returns its result once it is committed.

        Listeners are notified of the commit even if the caller has stopped waiting.
        """
        loop, began = asyncio.get_running_loop(), time.perf_counter()
        answer: asyncio.Future[R] = loop.create_future()
        meant: set[Notification] = set()
        must_relay = False

        def change(db: Transaction) -> tuple[R, ActionContext, list[Notification]]:
            nonlocal must_relay
            ctx = self._new_context(db)
            result = action(ctx, *args, **kwargs)
            meant.update(ctx.notifications)
            must_relay = self._may_relay_later(ctx)
            if self.node_id and not must_relay:
                nodes.relay(db, self.node_id, ctx.notifications)
            return result, ctx, [self.notifier.with_read_ahead(db, notification) for notification in ctx.notifications]

        def notify(notifications: Iterable[Notification]) -> None:
            self.notifier.notify(notifications)
            if must_relay:
                self.outbox.add(meant)

        def announce(done: Future[tuple[R, ActionContext, list[Notification]]]) -> None:
            if error := done.exception():
                # If the connection broke, the commit may have succeeded or be about to. So notify now and again
                # later: a needless notification costs only a read.
                if meant or must_relay:
                    notify(meant)
                    for delay_s in _IN_DOUBT_S:
                        loop.call_later(delay_s, notify, meant)
                if not answer.cancelled():
                    answer.set_exception(error)
                return
            result, ctx, notifications = done.result()
            notify(notifications)
            self.metrics.committed(time.perf_counter() - began, ctx.metric_updates)
            if not answer.cancelled():
                answer.set_result(result)

        future = self.database.write(change)
        future.add_done_callback(lambda done: done.cancelled() or loop.call_soon_threadsafe(announce, done))
        try:
            return await answer
        finally:
            future.cancel()

    def run_from_command(
        self, action: Callable[Concatenate[ActionContext, P], R], *args: P.args, **kwargs: P.kwargs
    ) -> R:
        """Runs an action from outside the server, such as from the command line, and blocks until it is committed.

        On PostgreSQL the commit itself notifies every node. On SQLite a running server notices it at its next tick.
        """

        def change(db: Transaction) -> R:
            ctx = self._new_context(db)
            installation = ctx.lock_directory()
            db.update(installation, outside_writes=installation.outside_writes + 1)
            result = action(ctx, *args, **kwargs)
            if self.node_id:
                nodes.relay(db, 0, ctx.notifications)
            return result

        return self.database.write(change).result()

    def _may_relay_later(self, ctx: ActionContext) -> bool:
        """Returns whether the other nodes may hear of a commit after it, and not from a NOTIFY inside it.

        PostgreSQL commits transactions that hold a NOTIFY one at a time. Changes to the directory are serial anyway,
        and must not be late, or another node would honour a revoked token or leave a new secret unmasked meanwhile.
        """
        return self.outbox.is_open and Notification(DIRECTORY) not in ctx.notifications

    def _new_context(self, db: Transaction) -> ActionContext:
        return ActionContext(db, self.clock(), self.vault, self.preambles, self.drafts, self.card_life)
