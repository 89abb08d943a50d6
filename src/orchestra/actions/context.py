"""What an action is given, and how one is run."""

import asyncio
import time
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from typing import Concatenate, ParamSpec, TypeVar

from orchestra.live.drafts import Drafts
from orchestra.live.metrics import Metrics, MetricUpdate
from orchestra.live.notifier import DIRECTORY, Notification, Notifier
from orchestra.settings import Settings
from orchestra.store.database import Database
from orchestra.store.engine import open_data
from orchestra.store.nodes import nudge_nodes
from orchestra.store.rows import Reader, Transaction
from orchestra.store.secret_key import open_vault
from orchestra.store.tables.directory import Installation
from orchestra.store.vault import Vault
from orchestra.text.preambles import Preambles

P = ParamSpec("P")
R = TypeVar("R")

_IN_DOUBT_S = 2.0


@dataclass(frozen=True)
class ActionContext:
    db: Transaction
    now: datetime
    vault: Vault
    preambles: Preambles
    drafts: Drafts
    card_life: timedelta
    # Rung once the action is committed.
    notifications: set[Notification] = field(default_factory=set)
    # Counted once the action is committed.
    metric_updates: list[MetricUpdate] = field(default_factory=list)

    def lock_directory(self) -> Installation:
        """Before any change to people, agents, tokens or a channel's settings, and before any channel's lock."""
        self.notifications.add(Notification(DIRECTORY))
        installation = self.db.lock(Installation, id=1)
        assert installation, "the first migration makes this row"
        return installation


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
    # By topic: what its one listener would read on a ring. The action reads it instead, and the ring carries it.
    read_ahead: dict[str, Callable[[Reader, int], object]] = field(default_factory=dict)
    clock: Callable[[], datetime] = lambda: datetime.now(UTC)

    @classmethod
    def open(cls, settings: Settings) -> "Actions":
        """Close its `database` when done."""
        url = settings.database_url.get_secret_value() if settings.database_url else None
        engine = open_data(settings.data, url, copy_first=settings.backup_before_upgrade)
        try:
            vault = open_vault(settings, engine)
        except BaseException:
            engine.dispose()
            raise
        preambles = Preambles(settings.preambles or settings.data / "preambles")
        return cls(Database(engine), vault, preambles, timedelta(seconds=settings.approval_timeout))

    async def do(self, action: Callable[Concatenate[ActionContext, P], R], *args: P.args, **kwargs: P.kwargs) -> R:
        """For the server. Readers are told of the commit even if the caller has stopped waiting."""
        loop, began = asyncio.get_running_loop(), time.perf_counter()
        answer: asyncio.Future[R] = loop.create_future()
        meant: set[Notification] = set()

        def change(db: Transaction) -> tuple[R, ActionContext, list[Notification]]:
            ctx = self._new_context(db)
            result = action(ctx, *args, **kwargs)
            meant.update(ctx.notifications)
            if self.notifier.relay:
                self.notifier.relay(db, ctx.notifications)
            return result, ctx, [self._with_read_ahead(db, notification) for notification in ctx.notifications]

        def announce(done: Future[tuple[R, ActionContext, list[Notification]]]) -> None:
            if error := done.exception():
                # A commit whose answer was lost may have landed, or be about to. A needless ring costs only a read.
                if meant:
                    self.notifier.notify(meant)
                    loop.call_later(_IN_DOUBT_S, self.notifier.notify, meant)
                if not answer.cancelled():
                    answer.set_exception(error)
                return
            result, ctx, notifications = done.result()
            self.notifier.notify(notifications)
            self.metrics.committed(time.perf_counter() - began, ctx.metric_updates)
            if not answer.cancelled():
                answer.set_result(result)

        future = self.database.write(change)
        future.add_done_callback(lambda done: done.cancelled() or loop.call_soon_threadsafe(announce, done))
        try:
            return await answer
        finally:
            future.cancel()

    def do_outside(self, action: Callable[Concatenate[ActionContext, P], R], *args: P.args, **kwargs: P.kwargs) -> R:
        """For a command. A running server notices the commit at its next tick."""

        def change(db: Transaction) -> R:
            ctx = self._new_context(db)
            installation = ctx.lock_directory()
            db.update(installation, outside_writes=installation.outside_writes + 1)
            nudge_nodes(db)
            return action(ctx, *args, **kwargs)

        return self.database.write(change).result()

    def _with_read_ahead(self, db: Reader, notification: Notification) -> Notification:
        read = self.read_ahead.get(notification.topic)
        return (
            Notification(notification.topic, notification.detail, read(db, notification.detail))
            if read and notification.detail is not None
            else notification
        )

    def _new_context(self, db: Transaction) -> ActionContext:
        return ActionContext(db, self.clock(), self.vault, self.preambles, self.drafts, self.card_life)
