"""What one generation has on its host: a workspace, programs, tools and a token."""

import asyncio
import secrets
import uuid
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager
from pathlib import Path

from orchestra.host import generation_folders
from orchestra.host.generation_folders import GenerationFolder
from orchestra.host.link import Link
from orchestra.host.redaction import Redactor
from orchestra.host.runners.interface import Turn
from orchestra.host.sandbox.environment import PROXIES, configured, from_host
from orchestra.host.sandbox.launch import WORKSPACE, Bind, Launch, Streams
from orchestra.host.sandbox.process import Process
from orchestra.host.sandbox.starting import Sandbox
from orchestra.host.secret_values import passwords_in, secrets_among
from orchestra.host.tools.confinement import locate
from orchestra.host.tools.endpoint import Endpoint
from orchestra.host.tools.outcome import Outcome
from orchestra.protocol.history import ToolCall
from orchestra.protocol.messages import StartGeneration, ToolOffer
from orchestra.protocol.programs import Program


class Workbench:
    """Making one does no I/O, and it costs nothing until a program is started."""

    def __init__(self, order: StartGeneration, sandbox: Sandbox, endpoint: Endpoint, link: Link) -> None:
        self.sandbox = sandbox
        self.data = sandbox.data
        self.workspace = self.data / "workspaces" / order.channel
        self.workspace_inside = sandbox.inside(self.workspace, WORKSPACE)
        self.folder = GenerationFolder(self.data / generation_folders.ROOT, order)
        self._order = order
        self._endpoint = endpoint
        self._token = secrets.token_urlsafe(32)
        self.redactor = Redactor([self._token, *_configured_secrets(order)])
        self._turn: Turn | None = None

    @property
    def tools(self) -> Sequence[ToolOffer]:
        return self._order.tools

    @property
    def unavailable(self) -> str:
        """Tells the agent which outside servers it must do without. Empty if there are none."""
        return ""

    def endpoint(self) -> tuple[str, dict[str, str]]:
        """The URL and the headers with which this generation reaches its tools over MCP."""
        return self._endpoint.admit(self._token, self), {"Authorization": f"Bearer {self._token}"}

    def in_workspace(self, path: str) -> bool:
        """Whether a path, as programs spell it, lies in the workspace once its symbolic links are followed."""
        return locate(self.workspace, self.workspace_inside, path) is not None

    async def spawn(
        self,
        command: Sequence[str],
        *,
        home: Path,
        env: Mapping[str, str] | None = None,
        binds: Sequence[Bind] = (),
        streams: Streams = "pipes",
        line_bytes: int = 64 * 1024,
    ) -> Process:
        """Starts a program in the workspace, with the context folder and `orchestra agent`."""
        launch = Launch(command, home, self.workspace, env or {}, binds, (), streams, line_bytes)
        return await self.sandbox.spawn(launch)

    @asynccontextmanager
    async def serving(self, turn: Turn) -> AsyncIterator[None]:
        """While this lasts, calls through the endpoint belong to that turn."""
        self._turn = turn
        try:
            yield
        finally:
            self._turn = None

    async def call(self, name: str, arguments: str) -> Outcome:
        """A call through the endpoint. The server judges it like any other."""
        if self._turn is None:
            return Outcome("Tools can be called only during a turn, and you have none now.", is_error=True)
        calling = asyncio.create_task(self._turn.call(ToolCall(id=uuid.uuid4().hex, name=name, arguments=arguments)))
        try:
            await asyncio.wait([calling])
        finally:
            calling.cancel()
            await asyncio.wait([calling])
        if calling.cancelled():
            return Outcome("The turn ended before this call did.", is_error=True)
        return Outcome(calling.result().text, calling.result().is_error)

    async def run(self, call: ToolCall, turn: Turn) -> Outcome:
        """Runs a call that the server has committed and allowed."""
        return Outcome(f"This host cannot run the tool {call.name!r}.", is_error=True)

    async def aclose(self) -> None:
        self._endpoint.dismiss(self._token)


def _configured_secrets(order: StartGeneration) -> list[str]:
    programs = [program for program in (order.runner, *order.mcp_servers.values()) if isinstance(program, Program)]
    given = [*map(configured, programs), *(server.headers for server in order.mcp_servers.values())]
    proxies = [password for address in from_host(PROXIES).values() for password in passwords_in(address)]
    return [*proxies, *(secret for values in given for secret in secrets_among(values))]
