"""The hosts that are connected to this server, and how long each has been silent."""

import asyncio
import logging
from collections.abc import AsyncIterable, Awaitable, Callable, Coroutine, Iterable

from pydantic import ValidationError

from orchestra.actions import hosts
from orchestra.actions.act import Actions
from orchestra.core.errors import Unavailable
from orchestra.core.sizes import one_line
from orchestra.orchestrator.link import Link
from orchestra.orchestrator.masking import Masking
from orchestra.protocol.rpc import LinkClosed, P, R, Request, RpcError

log = logging.getLogger(__name__)


class Switchboard:
    def __init__(self, actions: Actions, timeout_s: float) -> None:
        self._actions, self._timeout_s = actions, timeout_s
        self._links: dict[str, Link] = {}
        self._masking = Masking(actions)
        self._silence: dict[str, float] = {}
        # Commits a host's arrivals and departures in the order that they happened.
        self._door = asyncio.Lock()

    async def serve(
        self,
        name: str,
        send: Callable[[str], Awaitable[None]],
        frames: AsyncIterable[str | bytes],
        until_revoked: Callable[[], Coroutine[None, None, None]],
    ) -> None:
        """Runs one connection from a host that has shown the token for `name`."""
        link = Link(self._actions, self._masking, name, send, self._claim, heartbeat_s=self._timeout_s / 5)
        try:
            await link.run(frames, until_revoked())
        finally:
            async with self._door:
                if self._links.get(link.key) is link:
                    del self._links[link.key]
                    log.info("The host %s has disconnected", name)
                    await self._actions.do(hosts.host_link_dropped, link.key)

    async def count_silence(self, seconds: float, busy_hosts: Iterable[str]) -> None:
        """`busy_hosts` have live generations, whether or not they are connected."""
        self._silence = {key: self._silence.get(key, 0) + seconds for key in {*busy_hosts, *self._links}}
        for key in list(self._silence):
            async with self._door:
                link = self._links.get(key)
                if link and link.was_heard:
                    link.was_heard, self._silence[key] = False, 0
                elif self._silence[key] > self._timeout_s:
                    log.warning("The host %s has been silent for %g s", key.partition("/")[0], self._timeout_s)
                    if link:
                        link.hang_up()
                    await self._actions.do(hosts.host_left, key, said_goodbye=False)
                    self._silence[key] = 0

    def is_online(self, key: str) -> bool:
        return key in self._links

    async def ask(self, host: str, method: Request[P, R], params: P, patience_s: float) -> R:
        """`host` is one host's key, or the name of a pool."""
        name = host.partition("/")[0]
        if (link := next((link for link in self._links.values() if host in (link.key, link.name)), None)) is None:
            raise Unavailable(f"the host {name!r} is offline")
        try:
            answer = await asyncio.wait_for(link.peer.call(method, params), patience_s)
        except (TimeoutError, LinkClosed, ValidationError):
            raise Unavailable(f"the host {name!r} did not answer") from None
        except RpcError as error:
            raise Unavailable(f"the host {name!r} answered with an error: {one_line(str(error))}") from None
        return await asyncio.to_thread((await self._masking.current()).model, answer)

    async def _claim(self, link: Link) -> None:
        async with self._door:
            if older := self._links.get(link.key):
                older.hang_up()
            self._links[link.key] = link
        log.info("The host %s has connected", link.name)
