"""Gemini CLI."""

import json

from orchestra.host.runners.acp.calls import AgentToolCall, dig
from orchestra.host.runners.acp.dialects.plain import Dialect
from orchestra.host.runners.acp.setup import TOOL_WAIT_S, Setup
from orchestra.host.sandbox.launch import HOME
from orchestra.host.tools.endpoint import NAME


class Gemini(Dialect):
    mode = "default"

    def prepare(self, setup: Setup) -> None:
        setup.keep_apart(".gemini/tmp/", ".gemini/history/", ".gemini/GEMINI.md")
        # In a workspace that it does not trust it calls no MCP server, so the settings there are hidden instead.
        # It reads only the first .env that it finds, and looks in this folder first.
        setup.by_default(GEMINI_CLI_TRUST_WORKSPACE="true")
        setup.settings("gemini-workspace", {".env": ""}, at=f"{setup.workspace}/.gemini")
        if setup.is_sandboxed:
            # A server that is given in `session/new` can have no timeout, and settings.json belongs to the sign-in.
            server = {"httpUrl": setup.url, "headers": setup.headers, "timeout": TOOL_WAIT_S * 1000}
            manifest = json.dumps({"name": NAME, "version": "1.0.0", "mcpServers": {NAME: server}})
            files = {"gemini-extension.json": manifest, "GEMINI.md": _without_imports(setup.preamble)}
            setup.settings("gemini", files, at=f"{HOME}/.gemini/extensions/{NAME}")
            setup.has_tools = setup.has_preamble = True

    def is_ours(self, call: AgentToolCall) -> bool:
        return bool(dig(call.meta, "gemini-cli", "mcp", "server_name") == NAME)

    def command_of(self, call: AgentToolCall) -> str:
        """It sends no arguments, but the title of a shell call is the command itself."""
        return call.command or (call.title if call.kind == "execute" else "")


def _without_imports(text: str) -> str:
    """Outside a code block, it takes each @word for a file to put in that place."""
    fence = "`" * 3
    while fence in text:
        fence += "`"
    return f"Follow these instructions:\n\n{fence}\n{text}\n{fence}\n"
