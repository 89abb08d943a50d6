"""A program of which we know only that it speaks ACP."""

from typing import Any

from acp import schema

from orchestra.host.runners.acp.calls import AgentToolCall
from orchestra.host.runners.acp.sessions import Session
from orchestra.host.runners.acp.setup import Setup
from orchestra.host.tools.endpoint import NAME


class Dialect:
    # The session mode in which the program asks before it acts.
    mode: str | None = None
    # Steering that comes while it awaits an answer is read only at the end of its work.
    puts_off_steering = False

    def prepare(self, setup: Setup) -> None:
        """Adds what the program must start with."""

    def cost_on_load(self, setup: Setup, session: Session) -> float:
        """The running total of cost that the program continues from when it loads the session. May read files."""
        return session.cost_usd

    def session_meta(self) -> dict[str, Any] | None:
        return None

    def is_ours(self, call: AgentToolCall) -> bool:
        """Whether it calls a tool of Orchestra's. This grants permission, so it trusts nothing that a model writes."""
        return call.name.startswith(f"mcp__{NAME}__")

    def is_reported(self, call: AgentToolCall) -> bool:
        return self.is_ours(call)

    def command_of(self, call: AgentToolCall) -> str:
        return call.command

    def is_error_text(self, chunk: schema.AgentMessageChunk) -> bool:
        return False

    def retry_cause(self, update: schema.SessionInfoUpdate) -> str:
        return ""
