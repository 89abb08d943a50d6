"""Helpers for asyncio: time limits, cancellation, unwrapping exception groups, and slow imports."""

import asyncio
import importlib
import threading
from collections.abc import AsyncIterator, Coroutine
from contextlib import asynccontextmanager, suppress
from typing import Any, TypeVar

T = TypeVar("T")

# Serialises imports in threads. Two threads that import the same circular packages can each get a half-built module.
importing = threading.Lock()


async def to_the_end(work: Coroutine[Any, Any, T]) -> T:
    """Finishes the work however often the caller is cancelled, and only then lets the cancellation through."""
    task = asyncio.create_task(work)
    cancelled = None
    while not task.done():
        try:
            await asyncio.wait([task])
        except asyncio.CancelledError as error:
            cancelled = error
    if cancelled is not None:
        raise cancelled from (None if task.cancelled() else task.exception())
    return task.result()


@asynccontextmanager
async def move_on_after(seconds: float | None) -> AsyncIterator[None]:
    """Cancels the block after this long, and goes on without an error. None sets no limit."""
    with suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            yield


async def cancel_and_wait(*tasks: asyncio.Task[Any]) -> None:
    """Cancels these tasks, and waits until they have ended. Their errors are dropped."""
    for task in tasks:
        task.cancel()
    await asyncio.gather(*tasks, return_exceptions=True)


def first_cause(error: BaseException) -> BaseException:
    """Returns the first exception inside nested exception groups."""
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    return error


async def preload(module: str) -> None:
    """Imports a module in a thread, so that a slow import does not block the event loop."""

    def load() -> None:
        with importing:
            importlib.import_module(module)

    await asyncio.to_thread(load)
