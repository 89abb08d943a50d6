"""Queues a generation's reports to the server."""

import asyncio
from collections.abc import Callable
from typing import Any, TypeVar

from orchestra.host.link import ServerLink
from orchestra.protocol.rpc import RpcRequest
from orchestra.protocol.turns import Ack, Report

P = TypeVar("P", bound=Report)
A = TypeVar("A", bound=Ack)


class Outbox:
    """Numbers reports and delivers them in order. A report is delivered even if its sender stops waiting for it."""

    def __init__(self, link: ServerLink) -> None:
        self._link = link
        self.last_number = 0
        self._unanswered = 0
        self._queue: asyncio.Queue[tuple[RpcRequest[Any, Any], Report, asyncio.Future[Any]]] = asyncio.Queue()

    @property
    def busy(self) -> bool:
        return self._unanswered > 0

    def post(self, method: RpcRequest[P, A], numbered: Callable[[int], P]) -> asyncio.Future[A]:
        """Queues a report, which `numbered` builds from its number. Returns a future of the server's answer."""
        answer: asyncio.Future[A] = asyncio.get_running_loop().create_future()
        self.last_number += 1
        self._queue.put_nowait((method, numbered(self.last_number), answer))
        self._unanswered += 1
        return answer

    async def deliver(self) -> None:
        """Sends the queued reports until it is cancelled.

        Raises if the server rejects one, because none may be skipped.
        """
        while True:
            method, report, answer = await self._queue.get()
            ack = await self._link.deliver(method, report)
            self._unanswered -= 1
            if not answer.done():
                answer.set_result(ack)
            self._queue.task_done()

    async def flushed(self) -> None:
        await self._queue.join()
