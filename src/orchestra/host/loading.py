"""Importing large libraries on first need, without stalling the event loop."""

import asyncio
import importlib
import threading

# Two threads that import the same circular packages can each be handed a half-made module.
importing = threading.Lock()


async def preload(module: str) -> None:
    def load() -> None:
        with importing:
            importlib.import_module(module)

    await asyncio.to_thread(load)
