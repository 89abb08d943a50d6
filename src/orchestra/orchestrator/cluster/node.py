"""Represents this server as one of the nodes on its database."""

import asyncio
import time
from collections import defaultdict
from collections.abc import Awaitable, Callable
from itertools import count
from typing import Any

# Every node, this one included, gets JOINED when a node has joined or rejoined. Only the node that left gets LEFT.
JOINED = "joined"
LEFT = "left"
# A node gets STRANDED repeatedly while it stays cut off. Its clients get no notifications, and should use another node.
STRANDED = "stranded"

Handler = Callable[[int, Any], None]


class Node:
    """A node that is alone on its database, as on SQLite, and so always leads. `PostgresNode` is one of many."""

    def __init__(self) -> None:
        self.id = 0
        # Whether this node receives the others' messages, and they count it as present.
        self.is_joined = True
        # Whether this node is the leader, which runs the timers. At most one node is.
        self.leads = True
        self.present = frozenset({self.id})
        # The nodes that are absent but not known to be dead, whose hosts may take a while to notice.
        self.stuck: frozenset[int] = frozenset()
        self._handlers: defaultdict[str, list[Handler]] = defaultdict(list)
        self._tickets = count(time.time_ns() // 1000)

    def on(self, kind: str, handler: Handler) -> None:
        """Registers a handler for a kind of message. It gets the sender's id and the body, in the order of sending."""
        self._handlers[kind].append(handler)

    def tell(self, kind: str, body: object = None, *, to: int | None = None) -> None:
        """Sends JSON to one other node or to all. A node that is not joined at that moment never gets it."""

    async def next_link_number(self) -> int:
        """Returns a number that is higher than any given out before, on any node."""
        return next(self._tickets)

    async def ready(self) -> None:
        """Waits until `run` has joined the other nodes, or until a short timeout."""

    async def run(self, timers: Callable[[], Awaitable[None]]) -> None:
        """Runs `timers` whenever this node leads, and cancels them when it no longer does."""
        await timers()
        await asyncio.Event().wait()

    def _hear(self, kind: str, sender: int, body: object = None) -> None:
        for handler in self._handlers[kind]:
            handler(sender, body)
