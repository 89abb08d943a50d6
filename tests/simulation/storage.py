"""A real database, on the simulation's thread. A history is one transaction, in which a commit is a savepoint.

So the next history starts from a rollback, with no file to copy and nothing to flush.
"""

import asyncio
from concurrent.futures import Future
from contextlib import contextmanager
from contextvars import Context

import sqlalchemy as sa

from orchestra.core.errors import Refusal
from orchestra.store.buffered import buffered, no_known_rows
from orchestra.store.rows import Reader

# Longer than the other nodes may take to hear of a commit, so that they cannot rely on this one's return.
_AWAY_S = 4
_WRITTEN = "SELECT sum(n_tup_ins + n_tup_upd + n_tup_del) FROM pg_stat_xact_user_tables"
_SEQUENCES = "SELECT sequencename, last_value FROM pg_sequences"


class Injected(sa.exc.OperationalError):
    def __init__(self):
        super().__init__(None, None, OSError("the connection to the database was lost"))


class Store:
    """What outlasts a server."""

    def __init__(self, engine):
        self.engine = engine
        self.connection = engine.connect()
        self._driver = self.connection.connection.driver_connection
        self._is_sqlite = engine.name == "sqlite"
        self._sequences = [] if self._is_sqlite else self._driver.execute(_SEQUENCES).fetchall()
        if self._is_sqlite:
            # Or what a savepoint would undo goes to a temporary file.
            self._driver.execute("PRAGMA temp_store=MEMORY")

    @contextmanager
    def for_one_history(self):
        self.connection.begin()
        self._known = no_known_rows()
        try:
            # A rollback does not turn them back.
            for name, last in self._sequences:
                self._driver.execute("SELECT setval(%s, %s, %s)", (name, last or 1, last is not None))
            yield
        finally:
            self.connection.rollback()

    def reader(self):
        return Reader(self.connection)

    def rows_written(self):
        return self._driver.total_changes if self._is_sqlite else self._driver.execute(_WRITTEN).fetchone()[0]

    @contextmanager
    def transaction(self):
        self._driver.execute("SAVEPOINT action")
        try:
            # As in a server, only SQLite's writer remembers rows from one transaction to the next.
            with buffered(self.connection, self._known if self._is_sqlite else no_known_rows()) as db:
                yield db
        except BaseException:
            self._driver.execute("ROLLBACK TO action")
            raise
        finally:
            self._driver.execute("RELEASE action")


class Database:
    """One server's way to the store. `committed` is called after each commit, and `crash` kills that server."""

    def __init__(self, process, committed, crash):
        world = process.world
        self.engine = world.store.engine
        self._store, self._chance, self._cluster, self._process = world.store, world.chance, world.cluster, process
        self._committed, self._crash = committed, crash
        # SQLite commits in the order of asking. PostgreSQL's writers overtake each other.
        self._keeps_order = not world.is_clustered
        self._loop = world.loop
        self._busy_until = 0

    def read_now(self, query, *args, **kwargs):
        return query(self._store.reader(), *args, **kwargs)

    async def read(self, query, *args, **kwargs):
        """Commits may come between the snapshot and its answer."""
        if self._chance.strikes("a read fails"):
            raise Injected
        result = self.read_now(query, *args, **kwargs)
        await asyncio.sleep(self._chance.about(0.002))
        return result

    def write(self, change):
        future, chance = Future(), self._chance
        due = self._loop.now + chance.about(0.3 if chance.strikes("a commit is slow") else 0.003)
        self._busy_until = max(due, self._busy_until) if self._keeps_order else due
        self._loop.call_at(self._busy_until, self._commit, change, future, context=self._process.context())
        return future

    def _commit(self, change, future):
        chance = self._chance
        if self._loop.failure or not future.set_running_or_notify_cancel():
            return
        self._cluster.uncommitted = []
        try:
            with self._store.transaction() as db:
                result = change(db)
                if chance.strikes("a commit fails"):
                    raise Injected
        except (Refusal, Injected) as error:
            future.set_exception(error)
            return
        self._committed()
        if chance.strikes("the server is killed as it commits"):
            self._crash()
            return
        if not (self._keeps_order or self._cluster.uncommitted):
            self._upset_before_the_notice()
        if chance.strikes("a commit's answer is lost"):
            self._loop.call_later(chance.about(0.002), future.set_exception, Injected())
        else:
            self._loop.call_later(chance.about(0.002), future.set_result, result)

    def _upset_before_the_notice(self):
        if self._chance.strikes("a node is killed before its notice, and stays down"):
            self._crash(_AWAY_S)
        elif self._chance.strikes("a node freezes before its notice"):
            self._process.freeze()
            self._loop.call_later(self._chance.uniform(0, 2 * _AWAY_S), self._process.thaw, context=Context())
        elif self._chance.strikes("a node loses the database before its notice"):
            self._cluster.end_sessions_of(self._process)
