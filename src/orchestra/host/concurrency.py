"""Helpers for asyncio: shielding from cancellation, unwrapping exception groups, and slow imports."""

import asyncio
import importlib
import threading
from collections.abc import Coroutine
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
