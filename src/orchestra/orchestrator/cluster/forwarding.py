"""Forwards a request to a host through the node that the host is connected to."""

import asyncio
from collections.abc import Awaitable, Callable
from itertools import count
from typing import Any

from pydantic import RootModel

from orchestra.core.errors import Unavailable
from orchestra.orchestrator.cluster.node import JOINED, LEFT, Node
from orchestra.protocol.rpc import LinkClosed, P, R, RpcRequest

_ASK, _ANSWER = "ask", "answer"
# How often to check that the other node is still present.
_LOOK_S = 2.0


class Verbatim(RootModel[Any]):
    """JSON that is forwarded unvalidated, so that the forwarding node may be of a release that lacks the method."""


# Sends a request to a host that is connected to this node, given the host's key and a timeout in seconds.
Asker = Callable[[str, RpcRequest[Verbatim, Verbatim], Verbatim, float], Awaitable[Verbatim]]


class Forwarding:
    def __init__(self, node: Node, ask_here: Asker) -> None:
        self._node, self._ask_here = node, ask_here
        self._ids = count()
        # For each request's number: the node that it went to, and its answer, which is None if none can come.
        self._waiting: dict[int, tuple[int, asyncio.Future[dict[str, Any] | None]]] = {}
        # The tasks that serve other nodes' requests. Each ends by itself, at the latest when its link closes or it
        # times out.
        self._serving: set[asyncio.Task[None]] = set()
        node.on(_ASK, self._asked)
        node.on(_ANSWER, self._answered)
        node.on(JOINED, self._give_up)
        node.on(LEFT, self._give_up)

    async def ask(self, through: int, key: str, method: RpcRequest[P, R], params: P, timeout_s: float) -> R:
        """Sends a request to the host `key` through the node `through`, and returns the result.

        Raises `LinkClosed` if either node goes away. The caller must enforce the timeout.
        """
        number, answered = next(self._ids), asyncio.get_running_loop().create_future()
        self._waiting[number] = through, answered
        question = {"host": key, "method": method.name, "params": params.model_dump(mode="json")}
        try:
            self._node.tell(_ASK, question | {"id": number, "timeout_s": timeout_s}, to=through)
            while not (await asyncio.wait([answered], timeout=_LOOK_S))[0]:
                if not self._node.is_joined or through not in self._node.present:
                    raise LinkClosed
        finally:
            del self._waiting[number]
        if (answer := answered.result()) is None:
            raise LinkClosed
        if "refusal" in answer:
            raise Unavailable(answer["refusal"])
        return method.result.model_validate(answer["result"], extra="ignore")

    def _asked(self, sender: int, question: dict[str, Any]) -> None:
        self._serving.add(task := asyncio.create_task(self._serve(sender, question)))
        task.add_done_callback(self._serving.discard)

    async def _serve(self, sender: int, question: dict[str, Any]) -> None:
        method, params = RpcRequest(question["method"], Verbatim, Verbatim), Verbatim(question["params"])
        try:
            answer = {"result": (await self._ask_here(question["host"], method, params, question["timeout_s"])).root}
        except Unavailable as refusal:
            answer = {"refusal": str(refusal)}
        self._node.tell(_ANSWER, answer | {"id": question["id"]}, to=sender)

    def _answered(self, _: int, answer: dict[str, Any]) -> None:
        if (waiting := self._waiting.get(answer["id"])) and not waiting[1].done():
            waiting[1].set_result(answer)

    def _give_up(self, node: int, _: object) -> None:
        """Fails the waiting requests that involve a node which has left or joined.

        However briefly that node was away, a request or its answer may have been lost meanwhile.
        """
        for through, answered in self._waiting.values():
            if node in (through, self._node.id) and not answered.done():
                answered.set_result(None)
