"""This server, as one of the nodes on its database."""

import asyncio
import time
from collections import defaultdict
from collections.abc import Awaitable, Callable
from itertools import count
from typing import Any

# Every node, this one included, hears the first when a node has joined or rejoined. It alone hears the second.
JOINED = "joined"
LEFT = "left"
# It hears this again and again while it stays out. Its readers hear no rings, and would do better on another node.
STRANDED = "stranded"

Handler = Callable[[int, Any], None]


class Node:
    """The only one, as on SQLite: it always leads, and has nobody to tell. `PostgresNode` is one of many."""

    def __init__(self) -> None:
        self.id = 0
        # Whether it hears the others, and they count it as present.
        self.is_joined = True
        # Whether it runs the timers. At most one node does.
        self.leads = True
        self.present = frozenset({self.id})
        # Those that are absent but not known to be dead, whose hosts may take a while to notice.
        self.stuck: frozenset[int] = frozenset()
        self._handlers: defaultdict[str, list[Handler]] = defaultdict(list)
        self._tickets = count(time.time_ns() // 1000)

    def on(self, kind: str, handler: Handler) -> None:
        """It gets the sender's id and what was told, in the order in which that was told."""
        self._handlers[kind].append(handler)

    def tell(self, kind: str, body: object = None, *, to: int | None = None) -> None:
        """Sends JSON to one other node or to all. One that is not joined just then never hears of it."""

    async def ticket(self) -> int:
        """A number that is higher than any given out before, on any node."""
        return next(self._tickets)

    async def ready(self) -> None:
        """Waits, though not for long, until `run` has joined."""

    async def run(self, timers: Callable[[], Awaitable[None]]) -> None:
        """Runs `timers` whenever this node leads, and cancels them when it no longer does."""
        await timers()
        await asyncio.Event().wait()

    def _hear(self, kind: str, sender: int, body: object = None) -> None:
        for handler in self._handlers[kind]:
            handler(sender, body)
