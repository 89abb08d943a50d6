"""Tracks the cards that a program's connections wait for."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from dataclasses import dataclass
from functools import partial


@dataclass(frozen=True)
class Clearance:
    """The server's or a human's decision on a public host."""

    # Empty if the host is admitted.
    refusal: str = ""
    was_asked: bool = False
    # What the agent is told of a decline. It may quote a human, so it is not recorded with the refusal.
    answer: str = ""


class ApprovalWaits:
    """The decisions that one program waits for. A client may give up long before a human answers."""

    def __init__(self) -> None:
        # For each open decision, a function for each connection that waits for it, which says if it is still there.
        self._decisions: dict[asyncio.Task[Clearance], list[Callable[[], bool]]] = {}
        self._missed: list[str] = []
        self._limit: asyncio.Timeout | None = None
        self._left_s = 0.0

    def track(self, host: str, decision: asyncio.Task[Clearance], is_connected: Callable[[], bool]) -> None:
        if decision.done():
            return
        if decision not in self._decisions:
            decision.add_done_callback(partial(self._on_decision, host))
        self._decisions.setdefault(decision, []).append(is_connected)
        self._adjust_limit()

    @asynccontextmanager
    async def timeout(self, seconds: float) -> AsyncIterator[Callable[[], None]]:
        """Works as `asyncio.timeout` does, but time spent waiting does not count. Yields a function that lifts it."""

        def lift() -> None:
            self._limit = None
            limit.reschedule(None)

        async with asyncio.timeout(seconds) as limit:
            self._limit = limit
            self._adjust_limit()
            try:
                yield lift
            finally:
                self._limit = None

    async def missed(self) -> list[str]:
        """Waits for every decision, and takes the hosts that a human approved only after the client had given up."""
        while self._decisions:
            await asyncio.wait(self._decisions)
        missed, self._missed = self._missed, []
        return missed

    def _on_decision(self, host: str, decision: asyncio.Task[Clearance]) -> None:
        connections = self._decisions.pop(decision)
        is_approved = not decision.cancelled() and decision.result() == Clearance(was_asked=True)
        if is_approved and not any(is_connected() for is_connected in connections):
            self._missed.append(host)
        self._adjust_limit()

    def _adjust_limit(self) -> None:
        if self._limit is None or self._limit.expired():
            return
        now, deadline = asyncio.get_running_loop().time(), self._limit.when()
        if self._decisions and deadline is not None:
            self._left_s = deadline - now
            self._limit.reschedule(None)
        elif not self._decisions and deadline is None:
            self._limit.reschedule(now + self._left_s)


def try_again(hosts: list[str]) -> str:
    """Returns what to tell an agent whose program gave up before these hosts were approved."""
    return f"A human has now approved {', '.join(hosts)}, after a connection gave up. Try again if you needed it."
