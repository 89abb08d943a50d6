"""The base dialect, for a program of which Orchestra knows only that it speaks ACP."""

from typing import Any

from acp import schema

from orchestra.host.runners.acp.calls import AgentToolCall
from orchestra.host.runners.acp.outages import OwnRetry
from orchestra.host.runners.acp.sessions import Session
from orchestra.host.runners.acp.setup import Setup
from orchestra.host.tools.endpoint import NAME


class Dialect:
    """Hooks for the behaviour that differs between coding agents. These defaults suit any ACP program."""

    # The session mode in which the program asks before it acts.
    mode: str | None = None
    # True if steering that arrives while the program awaits an answer is read only at the end of its work.
    puts_off_steering = False

    def prepare(self, setup: Setup) -> None:
        """Adds the variables, files and mounts that the program must start with."""

    def cost_on_load(self, setup: Setup, session: Session) -> float:
        """Returns the running cost total that the program resumes from when it loads the session. May read files."""
        return session.cost_usd

    def session_meta(self, setup: Setup) -> dict[str, Any] | None:
        return None

    def is_ours(self, call: AgentToolCall) -> bool:
        """Returns whether a call is to one of Orchestra's tools.

        The answer grants permission, so it must not depend on anything that a model writes.
        """
        return call.name.startswith(f"mcp__{NAME}__")

    def is_reported(self, call: AgentToolCall) -> bool:
        """Returns whether the MCP endpoint reports this call, so that it must not be reported again."""
        return self.is_ours(call)

    def command_of(self, call: AgentToolCall) -> str:
        return call.command

    def is_error_text(self, chunk: schema.AgentMessageChunk) -> bool:
        return False

    def retry_cause(self, update: schema.SessionInfoUpdate) -> str:
        """Returns why the program is retrying a model request, or an empty string if the update is not about that."""
        return ""

    def retry_in(self, method: str, params: Any) -> OwnRetry | None:
        """Returns the retry that one of the program's own notifications announces, if it is about one."""
        return None
