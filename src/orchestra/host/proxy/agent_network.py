"""Starts an agent's programs in their workspace's network, under the agent's `network` policy."""

import asyncio
from collections.abc import Callable, Iterator
from contextlib import AsyncExitStack, contextmanager, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

from orchestra.core.network.policy import Allowlist, NetworkPolicy
from orchestra.core.network.rules import Rule
from orchestra.core.secrets.secret_masking import SecretMasker
from orchestra.host.link import ServerLink
from orchestra.host.proxy import inside
from orchestra.host.proxy.admission import Admission
from orchestra.host.proxy.approval_waits import ApprovalWaits
from orchestra.host.proxy.http_proxy import Router
from orchestra.host.proxy.notices import Notices
from orchestra.host.proxy.outbound import loopback_ports, own_addresses, proxy_settings
from orchestra.host.proxy.program_connections import NetworkUse, ProgramConnections
from orchestra.host.proxy.workspace_network import PROXY, Member, WorkspaceNetworks
from orchestra.host.runners.interface import TurnContext
from orchestra.host.sandbox.launch import CannotStart, JoinedNetwork, Launch
from orchestra.host.sandbox.network_namespace import Failures, NetworkNamespace
from orchestra.host.sandbox.process import Process
from orchestra.host.sandbox.spawn import Sandbox
from orchestra.protocol.turns import StartGeneration

_NOT_LISTENING = (
    "A connection to localhost found nothing listening. In the sandbox, localhost is the workspace's own network: a "
    "port on the host's loopback is refused unless your `network` lists it as localhost:PORT."
)
_NOT_PROXIED = (
    "A connection or name lookup that bypassed the proxy failed. The only way out of the sandbox is the HTTP proxy in "
    "$HTTPS_PROXY, and a host:port that your `network` lists."
)


class AgentNetwork:
    """Connects the programs of one generation, including the jobs that outlive it. Creating one does no I/O."""

    def __init__(
        self,
        order: StartGeneration,
        sandbox: Sandbox,
        networks: WorkspaceNetworks,
        link: ServerLink,
        masker: SecretMasker,
        context_folder: Path,
    ) -> None:
        self._order = order
        self._sandbox = sandbox
        self._networks = networks
        self._masker = masker
        self._context_folder = context_folder
        self._admission = Admission(order.generation, link, masker, networks.start)
        self._has_explained_localhost = False

    @contextmanager
    def during(self, turn: TurnContext) -> Iterator[None]:
        """Raises the cards that connections need in this turn, during the block."""
        self._admission.set_turn(turn)
        self._has_explained_localhost = False
        try:
            yield
        finally:
            self._admission.set_turn(None)

    async def spawn(self, launch: Launch, use: NetworkUse) -> Process:
        """Starts a program. Without a sandbox nothing can confine it, so it has the host's network."""
        if self._sandbox.state != "on":
            return await self._sandbox.spawn(launch)
        policy, notices = self._policy(use), Notices(self._context_folder, self._masker)
        ports = await asyncio.to_thread(loopback_ports) if policy.covers_all_loopback_ports else []
        forwards = inside.forwards([*filter(None, [use.tools]), *policy.plain_tcp(ports, own_addresses())])
        tell, env = notices.tell, proxy_settings(launch.env)
        connections = ProgramConnections(policy, self._admission, use, tell, env, forwards)
        member = Member(policy, forwards.keys(), connections.serve, tell)
        async with AsyncExitStack() as held:
            name = f"{self._order.channel} checks" if use.is_check else self._order.channel
            network = await held.enter_async_context(self._networks.using(name))
            held.callback(network.leave, member)
            for taken in await network.join(member):
                cause = f"another program of this workspace listens on port {taken[1]}"
                # That program would be sent the model's key or the generation's token.
                if taken == PROXY or forwards[taken] == use.tools or Rule.parse(str(forwards[taken])) in use.models:
                    raise CannotStart(cause)
                tell(f"{forwards[taken]} is not forwarded, because {cause}.")
            joined = JoinedNetwork(network.namespace.enter, inside.proxy_variables(launch.env))
            # On a full disk, a command must still start, so that it can make room.
            with suppress(OSError):
                launch = replace(launch, binds=[*launch.binds, inside.hosts_file(self._sandbox.data, forwards)])
            before = network.namespace.failures()
            process = await self._sandbox.spawn(replace(launch, network=joined))
            member.pid.set_result(process.pid)
            notices.send_to(process.notices)
            held.callback(self._explain_failures, process, network.namespace, before)
            process.after_end.push_async_exit(held.pop_all())
        return process

    def router(self, waits: ApprovalWaits, tell: Callable[[str], None]) -> Router:
        """Returns what judges the connections that the host itself makes for the agent. It needs no sandbox."""
        use = NetworkUse(waits=waits)
        connections = ProgramConnections(self._policy(use), self._admission, use, tell, proxy_settings({}), {})
        return partial(connections.route, lambda: True)

    def _policy(self, use: NetworkUse) -> NetworkPolicy:
        lists = [Allowlist.parse(f"@{self._order.agent}", self._order.network)]
        for project in [use.sets_up] if use.sets_up else self._order.projects:
            if isinstance(project.network, list) or not (project.network or use.sets_up):
                lists.append(Allowlist.parse(f"the project {project.name}", project.network or []))
        return NetworkPolicy(tuple(lists), tuple(use.models))

    def _explain_failures(self, process: Process, namespace: NetworkNamespace, before: Failures) -> None:
        """Explains the connections that never came to the proxy. The kernel only counts them, for a whole workspace."""
        after, has_failed = namespace.failures(), process.returncode != 0
        if after.refused > before.refused and (has_failed or not self._has_explained_localhost):
            self._has_explained_localhost = True
            process.notices.append(_NOT_LISTENING)
        if after.unroutable > before.unroutable and has_failed:
            process.notices.append(_NOT_PROXIED)
