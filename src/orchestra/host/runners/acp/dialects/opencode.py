"""Adapts Orchestra to OpenCode."""

from orchestra.host.runners.acp.calls import AgentToolCall
from orchestra.host.runners.acp.dialects.plain import Dialect
from orchestra.host.runners.acp.setup import TOOL_WAIT_S, Setup
from orchestra.host.tools.endpoint import NAME

_OF_A_CHANNEL = "log storage snapshot tool-output plans"


class OpenCode(Dialect):
    def prepare(self, setup: Setup) -> None:
        setup.keep_apart(*(f".local/share/opencode/{name}/" for name in _OF_A_CHANNEL.split()))
        setup.by_default(
            OPENCODE_DB=f"{setup.own_folder('opencode-state')}/opencode.db",
            OPENCODE_DISABLE_PROJECT_CONFIG="1",
            OPENCODE_DISABLE_EXTERNAL_SKILLS="1",
            OPENCODE_DISABLE_AUTOUPDATE="1",
        )
        folder = setup.settings("opencode", {"preamble.md": setup.preamble})
        config = {
            "instructions": [f"{folder}/preamble.md"],
            "share": "disabled",
            # OpenCode's permission requests name a tool only in their title, so Orchestra's tools are allowed here by
            # name. Subagents are denied: OpenCode forwards none of their requests, so they would wait for ever.
            "permission": {"bash": "ask", "edit": "ask", "webfetch": "ask", "task": "deny", f"{NAME}_*": "allow"},
            "experimental": {"mcp_timeout": TOOL_WAIT_S * 1000, "continue_loop_on_deny": True},
        }
        setup.merge_json("OPENCODE_CONFIG_CONTENT", config)
        setup.has_preamble = True

    def is_ours(self, call: AgentToolCall) -> bool:
        return False

    def is_reported(self, call: AgentToolCall) -> bool:
        """Recognises a call to an Orchestra tool by its first title, which is the tool's name."""
        return call.kind == "other" and call.first_title.startswith(f"{NAME}_")
