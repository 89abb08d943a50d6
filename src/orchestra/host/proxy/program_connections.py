"""Applies a policy to one program's connections, and tells its agent what was refused."""

import asyncio
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from typing import NoReturn

from orchestra.core.network.addresses import is_public
from orchestra.core.network.policy import Access, NetworkPolicy, known_addresses
from orchestra.core.network.rules import Destination, Rule
from orchestra.host.proxy.admission import Admission, Request
from orchestra.host.proxy.approval_waits import ApprovalWaits, Clearance
from orchestra.host.proxy.http_proxy import Refused, serve_http
from orchestra.host.proxy.outbound import Route, Unreachable, own_addresses, upstream_for
from orchestra.host.proxy.socket_owner import Endpoint
from orchestra.host.proxy.streams import Stream, relay
from orchestra.host.proxy.workspace_network import PROXY
from orchestra.protocol.remotes import ProjectOrder


@dataclass(frozen=True)
class NetworkUse:
    """What distinguishes one program's use of the network from that of its agent's other programs."""

    job: int | None = None
    waits: ApprovalWaits = field(default_factory=ApprovalWaits)
    # The addresses of a coding agent's model, which no list can take away.
    models: Sequence[Rule] = ()
    # Whether a connection to a host is one that a coding agent makes by itself. Nobody is asked or told about those.
    is_background: Callable[[str], bool] = lambda _: False
    # The host's MCP endpoint, for a program that has a token for it. It is always reachable, and is not recorded.
    tools: Destination | None = None
    # For a project's `setup`. Only that project's list narrows it, and `network = false` does not.
    sets_up: ProjectOrder | None = None
    # For a run of a project's checks. It has a loopback of its own, where no server of an agent's can answer a test.
    is_check: bool = False


@dataclass
class ProgramConnections:
    policy: NetworkPolicy
    admission: Admission
    use: NetworkUse
    # Takes a sentence for the agent.
    tell: Callable[[str], None]
    # The upstream proxy's variables.
    env: Mapping[str, str] = field(repr=False)
    forwards: Mapping[Endpoint, Destination]

    async def serve(self, endpoint: Endpoint, client: Stream) -> None:
        """Serves a connection that the program has made to the proxy or to a port for plain TCP."""
        if endpoint == PROXY:
            return await serve_http(client, partial(self.route, client.is_connected))
        destination = self.forwards.get(endpoint)
        with suppress(Refused):
            try:
                if destination is None:
                    request = Request(Destination(*endpoint), self.use.job)
                    await self._refuse(request, "that port is forwarded for another program")
                await relay(client, await (await self.route(client.is_connected, destination, "tcp")).open())
            except Unreachable as failure:
                self.tell(f"Orchestra could not connect to {destination}: {failure}.")

    async def route(self, is_connected: Callable[[], bool], destination: Destination, scheme: str) -> Route:
        """Judges a destination for a client, asks about it if need be, and records the visit. Raises `Refused`."""
        addresses = list(known_addresses(destination))
        if destination == self.use.tools:
            return Route(destination, addresses)
        request = Request(destination, self.use.job, self.use.is_background(destination.host))
        own, is_resolved = own_addresses(), bool(addresses)
        if not is_resolved and self.policy.needs_lookup_first(destination):
            addresses, is_resolved = await self.admission.resolve(destination.host), True
        verdict = self.policy.judge(destination, addresses, own)
        if verdict.access in (Access.UNLISTED, Access.PUBLIC):
            await self._get_clearance(is_connected, request, self.admission.decision(request, verdict))
        if not is_resolved and verdict.access is not Access.REFUSED:
            addresses = await self.admission.resolve(destination.host)
            verdict = self.policy.judge(destination, addresses, own)
        if verdict.access is Access.REFUSED:
            await self._refuse(request, verdict.reason)
        upstream = upstream_for(self.env, "http" if scheme == "http" else "https", destination, verdict.addresses)
        if scheme == "tcp" and not all(map(is_public, verdict.addresses)):
            upstream = None
        # An upstream proxy resolves the name again, and could pick an address that was not admitted.
        if upstream and len(verdict.addresses) < len(set(addresses)):
            await self._refuse(request, "its name also leads to an address that is not allowed")
        if upstream or verdict.addresses:
            await self.admission.record(request)
        return Route(destination, verdict.addresses, upstream)

    async def _get_clearance(
        self, is_connected: Callable[[], bool], request: Request, decision: asyncio.Task[Clearance]
    ) -> None:
        def tell_if_refused(_: object) -> None:
            if not decision.cancelled() and (clearance := decision.result()).refusal:
                self.tell(f"{_refusal(request, clearance.refusal)} {clearance.answer}".strip())

        # The agent is told even if this connection is gone by then.
        if not request.is_background:
            decision.add_done_callback(tell_if_refused)
        self.use.waits.track(request.destination.host, decision, is_connected)
        if refusal := (await asyncio.shield(decision)).refusal:
            await self.admission.record(request, refusal)
            raise Refused(_refusal(request, refusal))

    async def _refuse(self, request: Request, reason: str) -> NoReturn:
        if not request.is_background:
            self.tell(_refusal(request, reason))
        await self.admission.record(request, reason)
        raise Refused(_refusal(request, reason))


def _refusal(request: Request, reason: str) -> str:
    return f"Orchestra refused the connection to {request.destination}: {reason}."
