"""Makes the ACP calls that initialise a new process and open its session."""

from importlib.metadata import version
from typing import Any, TypeVar

from acp import schema
from pydantic import BaseModel

from orchestra.host.runners.acp.dialects.plain import Dialect
from orchestra.host.runners.acp.failures import AgentError
from orchestra.host.runners.acp.program import AgentProgram
from orchestra.host.runners.acp.setup import Setup
from orchestra.host.tools.endpoint import NAME

A = TypeVar("A", bound=BaseModel)

PROTOCOL = 1
# How long a program may be silent during the handshake, in which it waits for no model or command.
SILENCE_S = 180.0


class Handshake:
    def __init__(self, program: AgentProgram, dialect: Dialect, setup: Setup, silence_s: float) -> None:
        self._program = program
        self._dialect = dialect
        self._setup = setup
        self._silence_s = min(silence_s, SILENCE_S)
        self._can = schema.AgentCapabilities()
        self.can_steer = False

    @property
    def can_close(self) -> bool:
        return self._sessions.close is not None

    @property
    def can_load(self) -> bool:
        return bool(self._can.load_session)

    @property
    def sees_images(self) -> bool:
        return bool(self._can.prompt_capabilities and self._can.prompt_capabilities.image)

    @property
    def gives_preamble(self) -> bool:
        """Whether the program gets the preamble as instructions. If not, it must go in the session's first prompt."""
        return self._setup.has_preamble or self._sessions.system_prompt is not None

    async def initialize(self) -> None:
        # The client offers no file system and no terminal, so the program does that work itself, inside its sandbox.
        can = schema.ClientCapabilities(
            elicitation=schema.ElicitationCapabilities(form=schema.ElicitationFormCapabilities()),
            session=schema.ClientSessionCapabilities(
                # Otherwise warnings come as part of the reply.
                notices=schema.NoticeCapabilities(),
                token_usage=schema.TokenUsageCapabilities(),
            ),
        )
        we = schema.Implementation(name="orchestra", version=version("orchestra"))
        hello = schema.InitializeRequest(protocol_version=PROTOCOL, client_capabilities=can, client_info=we)
        answer = await self._request("initialize", hello, schema.InitializeResponse)
        if answer.protocol_version != PROTOCOL:
            raise AgentError(f"it speaks version {answer.protocol_version} of ACP, and Orchestra speaks {PROTOCOL}")
        self._can = answer.agent_capabilities or self._can
        steering = (answer.field_meta or {}).get("steering")
        self.can_steer = isinstance(steering, dict) and steering.get("supported") is True

    async def load(self, session_id: str) -> bool:
        """Loads a stored session. Returns False if the program cannot, so that a new one is needed."""
        if not self.can_load:
            return False
        request = schema.LoadSessionRequest(session_id=session_id, **self._session_fields())
        try:
            await self._request("session/load", request, schema.LoadSessionResponse)
        except AgentError as error:
            # The session may be intact, and will load once the sign-in or the quota has been fixed.
            if error.is_signed_out or error.is_spent:
                raise
            return False
        await self._program.fall_quiet()
        return True

    async def new(self) -> str:
        request = schema.NewSessionRequest(**self._session_fields())
        return (await self._request("session/new", request, schema.NewSessionResponse)).session_id

    async def set_mode(self, session_id: str) -> None:
        if self._dialect.mode is not None:
            request = schema.SetSessionModeRequest(session_id=session_id, mode_id=self._dialect.mode)
            await self._request("session/set_mode", request, schema.SetSessionModeResponse)

    @property
    def _sessions(self) -> schema.SessionCapabilities:
        return self._can.session_capabilities or schema.SessionCapabilities()

    def _session_fields(self) -> dict[str, Any]:
        setup = self._setup
        meta = self._dialect.session_meta(setup)
        fields: dict[str, Any] = {"cwd": setup.workspace, "mcp_servers": [], "field_meta": meta}
        if not setup.has_tools and self._can.mcp_capabilities and self._can.mcp_capabilities.http:
            headers = [schema.HttpHeader(name=name, value=value) for name, value in setup.headers.items()]
            fields["mcp_servers"] = [schema.HttpMcpServer(type="http", name=NAME, url=setup.url, headers=headers)]
        if self.gives_preamble and not setup.has_preamble:
            text = schema.TextContentBlock(type="text", text=setup.preamble)
            fields["system_prompt"] = schema.SystemPrompt(mode="append", content=[text])
        return fields

    async def _request(self, method: str, params: BaseModel, answer: type[A]) -> A:
        return await self._program.request(method, params, answer, self._silence_s, lambda: False)
