"""Adapts Orchestra to Codex."""

import json
import re
import shlex

from acp import schema

from orchestra.host.runners.acp.calls import AgentToolCall, dig
from orchestra.host.runners.acp.dialects.plain import Dialect
from orchestra.host.runners.acp.setup import TOOL_WAIT_S, Setup
from orchestra.host.tools.endpoint import NAME

_OF_A_CHANNEL = """
    sessions/ archived_sessions/ shell_snapshots/ memories/ log/ generated_images/ history.jsonl session_index.jsonl
"""
# Matches one shell word made of several quoted pieces, in none of which the shell would expand anything.
_QUOTED_IN_PIECES = re.compile(r"""(?=.*?['"])(?:'[^']*+'|"(?:[^"\\$`]|\\["\\])*+"|[\w@%+=:,./-]++){2,}+""", re.DOTALL)


class Codex(Dialect):
    def prepare(self, setup: Setup) -> None:
        setup.keep_apart(*(f".codex/{name}" for name in _OF_A_CHANNEL.split()))
        # Codex starts in automatic review, where its own model decides on permissions.
        setup.by_default(INITIAL_AGENT_MODE="read-only", CODEX_SQLITE_HOME=setup.own_folder("codex-state"))
        # An MCP server that is passed in `session/new` cannot be given a timeout, so it goes in the configuration.
        # Unless it is `required`, a turn may start without it.
        server = {
            "url": setup.url,
            "http_headers": setup.headers,
            "tool_timeout_sec": TOOL_WAIT_S,
            "required": True,
            # Otherwise the model must search for the tools, and call them from scripts that it polls while a human
            # decides.
            "omit_tools_from": ["deferred", "code_mode"],
        }
        setup.merge_json("CODEX_CONFIG", {"mcp_servers": {NAME: server}})
        setup.has_tools = True
        if not setup.may_search:
            setup.merge_json("CODEX_CONFIG", {"web_search": "disabled"})
        # The adapter trusts the workspace, and with it any settings and rules there. Only this file outranks it.
        distrust = f'[projects.{json.dumps(setup.workspace, ensure_ascii=False)}]\ntrust_level = "untrusted"\n'
        setup.settings("codex", {"managed_config.toml": distrust}, at="/etc/codex")

    def is_ours(self, call: AgentToolCall) -> bool:
        # The adapter writes both of these fields, so they can be trusted. The model's arguments are one level down.
        return call.meta.get("is_mcp_tool_call") is True and dig(call.arguments, "server") == NAME

    def command_of(self, call: AgentToolCall) -> str:
        """Returns the call's shell command, unquoted.

        The adapter strips `bash -lc` from a script, but leaves the script quoted if it mixes kinds of quotes.
        """
        return shlex.split(call.command)[0] if _QUOTED_IN_PIECES.fullmatch(call.command) else call.command

    def is_error_text(self, chunk: schema.AgentMessageChunk) -> bool:
        """Returns whether a chunk is an error from the adapter, which it is if it has no message id.

        The model's text has an id, and the adapter's other remarks arrive as notices.
        """
        return chunk.message_id is None

    def retry_cause(self, update: schema.SessionInfoUpdate) -> str:
        error = dig(update.field_meta, "codex", "error")
        return str(dig(error, "additionalDetails") or dig(error, "message")) if dig(error, "willRetry") else ""
