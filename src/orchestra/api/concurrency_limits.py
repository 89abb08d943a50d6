"""Limits each person's concurrent work on a server, so that a flood from one of them holds up nobody else.

There is no rate limit: a script alone on a server goes as fast as the server can. What is bounded is how much of one
person's work is in the database's queues at once, which is all that anyone else can have to wait behind. The rest waits
here, and past a number of requests is refused.
"""

import asyncio
from collections import Counter
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass
from typing import Literal

from orchestra.core.errors import Throttled

Work = Literal["authenticating", "reading", "writing", "heavy", "stopping"]
Holding = Literal["requests in progress", "live feeds open"]

# Reads get half of the database's threads. Writes get more, since SQLite commits those that wait together.
# Heavy work is an export, a picture, or whatever came with a long body.
AT_ONCE: dict[Work, int] = {"authenticating": 2, "reading": 2, "writing": 8, "heavy": 1, "stopping": 2}


@dataclass
class _Line:
    places: asyncio.Semaphore
    length: int = 0


class ConcurrencyLimits:
    def __init__(self) -> None:
        self._lines: dict[tuple[str, Work], _Line] = {}
        self._held: Counter[tuple[str, Holding]] = Counter()

    def hold(self, handle: str, what: Holding, most: int) -> None:
        """Counts one request or feed against a person until the current task ends. Raises `Throttled` past `most`.

        Each request has a task of its own, which also sends its response.
        """
        key, task = (handle, what), asyncio.current_task()
        assert task, "requests run in tasks"
        if self._held[key] >= most:
            raise Throttled(f"one person may have at most {most:,} {what}; try again when one has ended")
        self._held[key] += 1
        task.add_done_callback(lambda _: self._held.subtract([key]))

    @asynccontextmanager
    async def turn(self, whose: str, work: Work) -> AsyncIterator[None]:
        """Waits for and holds one of the slots that a person or secret has for this kind of work."""
        key = (whose, work)
        if (line := self._lines.get(key)) is None:
            line = self._lines[key] = _Line(asyncio.Semaphore(AT_ONCE[work]))
        line.length += 1
        try:
            async with line.places:
                yield
        finally:
            line.length -= 1
            if not line.length:
                del self._lines[key]
