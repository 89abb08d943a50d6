"""Claude Code."""

from typing import Any

from orchestra.host.runners.acp.dialects.plain import Dialect
from orchestra.host.runners.acp.setup import TOOL_WAIT_S, Setup

_OF_A_CHANNEL = """
    projects sessions session-env shell-snapshots file-history todos tasks teams plans debug paste-cache agent-memory
"""


class Claude(Dialect):
    # It starts in `auto`, where a model of its own decides.
    mode = "default"
    cost_restarts_on_load = True
    puts_off_steering = True

    def prepare(self, setup: Setup) -> None:
        setup.keep_apart(*(f".claude/{name}/" for name in _OF_A_CHANNEL.split()), ".claude/history.jsonl")
        setup.by_default(
            MCP_TOOL_TIMEOUT=str(TOOL_WAIT_S * 1000),
            CLAUDE_CODE_MCP_TOOL_IDLE_TIMEOUT="0",
            CLAUDE_CODE_USER_DIALOG_TIMEOUT_MS=str(TOOL_WAIT_S * 1000),
            # What these finish would wake the agent between turns, when nobody hears it.
            CLAUDE_CODE_MCP_AUTO_BACKGROUND_MS="0",
            CLAUDE_CODE_DISABLE_BACKGROUND_TASKS="1",
            CLAUDE_CODE_DISABLE_CRON="1",
            DISABLE_AUTOUPDATER="1",
        )

    def session_meta(self) -> dict[str, Any]:
        options = {
            # Not "project" or "local": any agent of the channel can write hooks, rules and servers there.
            "settingSources": ["user"],
            "strictMcpConfig": True,
            "allowDangerouslySkipPermissions": False,
            # Leaving plan mode chooses a new permission mode, and nobody hears an agent that wakes itself.
            "disallowedTools": ["EnterPlanMode", "ExitPlanMode", "ScheduleWakeup"],
            # Each costs a request, and nobody would see it.
            "promptSuggestions": False,
        }
        return {"claudeCode": {"options": options}}
