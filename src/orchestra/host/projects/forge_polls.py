"""Registers the host's answers to the server's polls of forges, which load an HTTP client only on first use."""

from collections.abc import Awaitable, Callable
from importlib import import_module
from typing import Any

from orchestra.host.concurrency import preload
from orchestra.protocol.forges import COMMENT_ON_ISSUE, LABELLED_ISSUES, PULL_REQUEST_NEWS
from orchestra.protocol.rpc import Peer

_MODULE = "orchestra.git.forges.polls"


def answer_on(peer: Peer) -> None:
    peer.answer(PULL_REQUEST_NEWS, _handler("pull_request_news"))
    peer.answer(LABELLED_ISSUES, _handler("labelled_issues"))
    peer.answer(COMMENT_ON_ISSUE, _handler("comment_on_issue"))


def _handler(name: str) -> Callable[[Any], Awaitable[Any]]:
    async def answer(query: Any) -> Any:
        await preload(_MODULE)
        return await getattr(import_module(_MODULE), name)(query)

    return answer
