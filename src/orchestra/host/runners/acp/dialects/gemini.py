"""Adapts Orchestra to Gemini CLI."""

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
        # Gemini CLI calls no MCP server in an untrusted workspace, so the workspace is trusted and its settings are
        # hidden. It reads only the first .env that it finds, and looks in this folder first.
        setup.by_default(GEMINI_CLI_TRUST_WORKSPACE="true")
        setup.settings("gemini-workspace", {".env": ""}, at=f"{setup.workspace}/.gemini")
        if setup.is_sandboxed:
            # An MCP server that is passed in `session/new` cannot be given a timeout, and settings.json belongs to the
            # sign-in. So the server goes in an extension.
            server = {"httpUrl": setup.url, "headers": setup.headers, "timeout": TOOL_WAIT_S * 1000}
            manifest = json.dumps({"name": NAME, "version": "1.0.0", "mcpServers": {NAME: server}})
            files = {"gemini-extension.json": manifest, "GEMINI.md": _without_imports(setup.preamble)}
            setup.settings("gemini", files, at=f"{HOME}/.gemini/extensions/{NAME}")
            setup.has_tools = setup.has_preamble = True

    def is_ours(self, call: AgentToolCall) -> bool:
        return bool(dig(call.meta, "gemini-cli", "mcp", "server_name") == NAME)

    def command_of(self, call: AgentToolCall) -> str:
        """Returns the call's shell command. Gemini CLI sends no arguments, but a shell call's title is the command."""
        return call.command or (call.title if call.kind == "execute" else "")


def _without_imports(text: str) -> str:
    """Wraps a text in a code fence. Outside one, Gemini CLI treats each @word as a file to import."""
    fence = "`" * 3
    while fence in text:
        fence += "`"
    return f"Follow these instructions:\n\n{fence}\n{text}\n{fence}\n"
