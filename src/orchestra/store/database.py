"""Runs reads and writes off the event loop.

SQLite has one writer at a time, and a commit costs a disk flush. So one thread takes all the writes that are
waiting and commits them together, each under a savepoint so that it fails alone. PostgreSQL needs none of that:
a few threads commit one write each.
"""

import asyncio
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager, nullcontext
from queue import Empty, SimpleQueue
from typing import Any, Concatenate, ParamSpec, TypeVar

import sqlalchemy as sa

from orchestra.store.buffered import buffered, no_known_rows
from orchestra.store.engine import for_reading, for_writing
from orchestra.store.known_rows import KnownRows
from orchestra.store.rows import Reader, Transaction

P = ParamSpec("P")
R = TypeVar("R")

_Write = tuple[Callable[[Transaction], Any], Future[Any]]


class Database:
    """Runs reads on a pool of threads, and queues writes for the writer threads.

    `on_admin_read` is called, on the reader's thread, when a read showed an admin a channel that they are not in.
    """

    def __init__(
        self, engine: sa.Engine, on_admin_read: Callable[["Database", set[tuple[str, int]]], None] | None = None
    ) -> None:
        self.engine, self._on_admin_read = engine, on_admin_read
        self._reading, self._writing = for_reading(engine), for_writing(engine)
        writers, self._batch_size = (1, 64) if engine.name == "sqlite" else (4, 1)
        # SQLite empties a connection's cache whenever another has written, so the one writer keeps one connection.
        self._own = self._writing.connect() if engine.name == "sqlite" else None
        if self._own:
            # Keep savepoints' journals in memory, or each would be a new file.
            self._own.connection.cursor().execute("PRAGMA temp_store=MEMORY")
        self._known, self._data_version = no_known_rows(), None
        self._readers = ThreadPoolExecutor(4, "read")
        self._queue: SimpleQueue[_Write | None] = SimpleQueue()
        self._writers = [threading.Thread(target=self._drain, name="write", daemon=True) for _ in range(writers)]
        for writer in self._writers:
            writer.start()

    def read_now(self, query: Callable[Concatenate[Reader, P], R], *args: P.args, **kwargs: P.kwargs) -> R:
        with self._reading.begin() as connection:
            result = query(reader := Reader(connection), *args, **kwargs)
        if reader.admin_reads and self._on_admin_read:
            self._on_admin_read(self, reader.admin_reads)
        return result

    async def read(self, query: Callable[Concatenate[Reader, P], R], *args: P.args, **kwargs: P.kwargs) -> R:
        return await asyncio.wrap_future(self._readers.submit(lambda: self.read_now(query, *args, **kwargs)))

    def write(self, change: Callable[[Transaction], R]) -> Future[R]:
        """Queues a change and returns a future for its result.

        The future is done once the change is committed, or has raised and been rolled back.
        """
        future: Future[R] = Future()
        self._queue.put((change, future))
        return future

    def close(self) -> None:
        """Finishes the queued writes, then stops the threads and closes the connections."""
        self._queue.put(None)
        for writer in self._writers:
            writer.join()
        self._readers.shutdown()
        if self._own:
            self._own.close()
        self.engine.dispose()

    def _drain(self) -> None:
        while batch := self._take():
            self._commit([write for write in batch if write[1].set_running_or_notify_cancel()])

    @contextmanager
    def _transaction(self) -> Iterator[sa.Connection]:
        with nullcontext(self._own) if self._own else self._writing.connect() as connection, connection.begin():
            yield connection

    def _still_known(self, connection: sa.Connection) -> KnownRows:
        """Returns what is known at the start of a transaction. Only SQLite can tell that nobody else has written."""
        if not self._own:
            return no_known_rows()
        [(version,)] = connection.connection.cursor().execute("PRAGMA data_version")
        if version != self._data_version:
            self._known.clear()
            self._data_version = version
        return self._known

    def _take(self) -> list[_Write]:
        batch: list[_Write] = []
        try:
            while len(batch) < self._batch_size:
                if (write := self._queue.get(block=not batch)) is None:
                    self._queue.put(None)
                    break
                batch.append(write)
        except Empty:
            pass
        return batch

    def _commit(self, batch: list[_Write]) -> None:
        results: list[tuple[Future[Any], object]] = []
        alone = len(batch) == 1
        try:
            with self._transaction() as connection:
                known = self._still_known(connection)
                for change, future in batch:
                    try:
                        with buffered(connection, known) as db, nullcontext() if alone else db.savepoint():
                            result = change(db)
                        results.append((future, result))
                    except Exception as error:
                        # After a full disk or an I/O error, SQLite may have rolled back the whole transaction.
                        if alone or isinstance(error, sa.exc.OperationalError):
                            raise
                        future.set_exception(error)
        except Exception as error:
            self._data_version = None
            for _, future in batch:
                if not future.done():
                    future.set_exception(error)
        else:
            for future, result in results:
                future.set_result(result)
