"""Tracks the hosts that are connected to this node, and how long each host has been silent.

Each link has a number from `Node.next_link_number`, drawn before the host could say hello, and the host's row
names its newest link. A node's writes about an older link change nothing, however late they come.
"""

import asyncio
import logging
from collections.abc import AsyncIterable, Awaitable, Callable, Collection, Coroutine, Iterator, Sequence
from contextlib import contextmanager

from pydantic import ValidationError

from orchestra.actions.context import Actions
from orchestra.actions.hosts import connections
from orchestra.core.errors import Unavailable
from orchestra.core.network.addresses import Network
from orchestra.core.secrets.secret_masking import InstallationMasks
from orchestra.core.text.sizes import one_line
from orchestra.orchestrator.cluster.draft_relay import DraftRelay
from orchestra.orchestrator.cluster.forwarding import Forwarding
from orchestra.orchestrator.cluster.node import LEFT, Node
from orchestra.orchestrator.link.connection import HostLink
from orchestra.orchestrator.link.secret_masks import MaskCache
from orchestra.orchestrator.mcp_oauth.access_tokens import AccessTokens
from orchestra.protocol.mcp import MCP_ACCESS
from orchestra.protocol.rpc import REFUSED, LinkClosed, P, R, RpcError, RpcRequest
from orchestra.store.tables import Host

log = logging.getLogger(__name__)

# A frozen node closes no socket, so its hosts need this many timeouts to notice and to find another.
_TIMEOUTS_ON_A_STUCK_NODE = 3


class HostRegistry:
    def __init__(
        self, actions: Actions, timeout_s: float, node: Node | None = None, outbound: Sequence[Network] = ()
    ) -> None:
        self.node = node or Node()
        self._actions, self._timeout_s = actions, timeout_s
        self._links: dict[str, HostLink] = {}
        self._masking = MaskCache(actions)
        self._access_tokens = AccessTokens(actions, outbound)
        self._drafts = DraftRelay(actions, self.node)
        self._forwarding = Forwarding(self.node, self._ask_here)
        # The seconds of silence, keyed by a host's key and the number of its link.
        self._silence: dict[tuple[str, int], float] = {}
        self.node.on(LEFT, self._hang_up)

    async def serve(
        self,
        name: str,
        send: Callable[[str], Awaitable[None]],
        frames: AsyncIterable[str | bytes],
        until_revoked: Callable[[], Coroutine[None, None, None]],
        link_number: int | None = None,
    ) -> None:
        """Runs one connection from a host that has shown the token for `name`."""
        line = connections.HostConnectionId(self.node.id, link_number or await self.node.next_link_number())
        link = HostLink(self._actions, self._masking, self._drafts, name, line, send, self._claim, self._timeout_s / 5)
        link.peer.answer(MCP_ACCESS, lambda query: self._access_tokens.for_host(link.key, query))
        try:
            await link.run(frames, until_revoked())
        finally:
            if self._links.get(link.key) is link:
                del self._links[link.key]
                log.info("The host %s has disconnected", name)
                # The socket stays open until this returns, so skip the write if the node is cut off. `_correct` fixes
                # the row later.
                if self.node.is_joined:
                    await self._actions.do(connections.host_link_dropped, link.key, line.number)

    async def count_silence(self, seconds: float, known: Sequence[Host], busy: Collection[str]) -> None:
        """Adds `seconds` to each silent host's count, and disconnects the hosts that have passed the timeout.

        `busy` has the keys of the hosts with live generations. `known` has those hosts and all that are connected to
        any node.
        """
        await self._correct(known)
        rates = {(key, link.line.number): 1.0 for key, link in self._links.items()}
        for host in known if self.node.leads else ():
            if host.key in busy and host.key not in self._links and not self._is_elsewhere(host):
                rates[host.key, host.link or 0] = 1 / _TIMEOUTS_ON_A_STUCK_NODE if host.node in self.node.stuck else 1
        self._silence = {each: self._silence.get(each, 0) + seconds * rate for each, rate in rates.items()}
        names = {host.key: host.name for host in known}
        for key, number in rates:
            link = self._links.get(key)
            if link and link.line.number != number:
                continue
            if link and link.was_heard:
                link.was_heard, self._silence[key, number] = False, 0
            elif self._silence.get((key, number), 0) > self._timeout_s:
                log.warning("The host %s has been silent for %g s", names.get(key, key), self._timeout_s)
                if link:
                    link.hang_up()
                await self._actions.do(connections.host_left, key, number, said_goodbye=False)
                self._silence[key, number] = 0

    def is_online(self, key: str) -> bool:
        """Returns whether a host is connected to this node."""
        return key in self._links

    async def ask(self, host: str, method: RpcRequest[P, R], params: P, timeout_s: float) -> R:
        """Sends a request to a host on any node, and returns its answer with secrets masked.

        `host` is one host's key, or the name of a pool. Raises `Unavailable` if the host is offline or the request
        fails.
        """
        pool = await self._actions.database.read(lambda db: db.find(Host, key=host) or db.find(Host, name=host))
        name = pool[0].name if pool else host
        online = [each for each in pool if each.key in self._links]
        online = online or [each for each in pool if self._is_elsewhere(each)]
        if online and self._is_elsewhere(found := online[0]):
            with _explained(name):
                async with asyncio.timeout(timeout_s):
                    answer = await self._forwarding.ask(found.node or 0, found.key, method, params, timeout_s)
        elif online:
            answer = await self._ask_here(online[0].key, method, params, timeout_s)
        else:
            raise Unavailable(f"the host {name!r} is offline")
        return await asyncio.to_thread((await self._masking.current()).model, answer)

    async def masks(self) -> InstallationMasks:
        """Returns the masks that `ask` applies, for what it cannot mask: bytes, and text that was cut."""
        return await self._masking.current()

    async def _ask_here(self, key: str, method: RpcRequest[P, R], params: P, timeout_s: float) -> R:
        if (link := self._links.get(key)) is None:
            host = await self._actions.database.read(lambda db: db.one(Host, key=key))
            raise Unavailable(f"the host {host.name!r} is offline")
        with _explained(link.name):
            return await asyncio.wait_for(link.peer.call(method, params), timeout_s)

    async def _correct(self, known: Sequence[Host]) -> None:
        """Reconciles links with the hosts' rows, after a host has moved, a node has gone or a commit has failed."""
        for host in known:
            if link := self._links.get(host.key):
                if host.connected and link.line.number < (host.link or 0):
                    link.hang_up()
            elif host.node == self.node.id:
                await self._actions.do(connections.host_link_dropped, host.key, host.link)
        if self.node.leads and {each.node for each in known if each.connected} - {None, *self.node.present}:
            await self._actions.do(connections.nodes_left)

    def _is_elsewhere(self, host: Host) -> bool:
        return host.node != self.node.id and host.node in self.node.present

    def _claim(self, link: HostLink) -> None:
        if not self.node.is_joined:
            raise RpcError(REFUSED, "it cannot reach its database")
        if other := self._links.get(link.key):
            if other.line.number > link.line.number:
                raise RpcError(REFUSED, "the host has connected again since")
            other.hang_up()
        self._links[link.key] = link
        log.info("The host %s has connected", link.name)

    def _hang_up(self, *_: object) -> None:
        """Closes every host's link when this node is cut off from the database.

        Without notifications it would send no orders, and would not know of new secrets to mask.
        """
        self._silence = {}
        for link in self._links.values():
            link.hang_up()


@contextmanager
def _explained(name: str) -> Iterator[None]:
    """Turns a failed request to a host into an `Unavailable` that names the host."""
    try:
        yield
    except (TimeoutError, LinkClosed, ValidationError):
        raise Unavailable(f"the host {name!r} did not answer") from None
    except RpcError as error:
        raise Unavailable(f"the host {name!r} answered with an error: {one_line(str(error))}") from None
