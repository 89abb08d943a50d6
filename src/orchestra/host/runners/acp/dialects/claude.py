"""Adapts Orchestra to Claude Code."""

import os
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, Field, ValidationError

from orchestra.host.runners.acp.calls import dig
from orchestra.host.runners.acp.dialects.plain import Dialect
from orchestra.host.runners.acp.outages import OwnRetry
from orchestra.host.runners.acp.sessions import Session
from orchestra.host.runners.acp.setup import TOOL_WAIT_S, Setup
from orchestra.host.tools.safe_paths import folder_of, open_to_read

_OF_A_CHANNEL = """
    projects sessions session-env shell-snapshots file-history todos tasks teams plans debug paste-cache agent-memory
"""
_LINE_BYTES = 1 << 20


class _SavedCost(BaseModel):
    """The line that Claude Code adds to a session's transcript as it exits, if it has the time."""

    type: Literal["cost-state"]
    total: float = Field(alias="totalCostUSD", ge=0, allow_inf_nan=False)


class _ApiRetry(BaseModel):
    subtype: Literal["api_retry"]
    retry_delay_ms: float = Field(ge=0, allow_inf_nan=False)
    error_status: int | None = None
    error: str = "unknown"


class Claude(Dialect):
    # Claude Code starts in `auto` mode, where its own model decides on permissions.
    mode = "default"
    puts_off_steering = True

    def prepare(self, setup: Setup) -> None:
        setup.keep_apart(*(f".claude/{name}/" for name in _OF_A_CHANNEL.split()), ".claude/history.jsonl")
        setup.by_default(
            MCP_TOOL_TIMEOUT=str(TOOL_WAIT_S * 1000),
            CLAUDE_CODE_MCP_TOOL_IDLE_TIMEOUT="0",
            CLAUDE_CODE_USER_DIALOG_TIMEOUT_MS=str(TOOL_WAIT_S * 1000),
            # Background work would wake the agent between turns, when nothing reads its output.
            CLAUDE_CODE_MCP_AUTO_BACKGROUND_MS="0",
            CLAUDE_CODE_DISABLE_BACKGROUND_TASKS="1",
            CLAUDE_CODE_DISABLE_CRON="1",
            DISABLE_AUTOUPDATER="1",
        )

    def cost_on_load(self, setup: Setup, session: Session) -> float:
        """Returns the last cost total in the session's transcript, or zero. Claude Code resumes from that total.

        ACP does not report it.
        """
        root, names = setup.locate_kept(".claude/projects/")
        with suppress(OSError), folder_of(root, names) as parent, os.scandir(parent) as projects:
            for project in projects:
                with suppress(OSError), folder_of(root, [*names, project.name]) as folder:
                    return _last_saved_cost(open_to_read(folder, Path(f"{session.id}.jsonl").name))
        return 0

    def session_meta(self, setup: Setup) -> dict[str, Any]:
        unavailable = [] if setup.may_search else ["WebSearch"]
        options = {
            # Not "project" or "local": any agent of the channel can write hooks, rules and servers there.
            "settingSources": ["user"],
            "strictMcpConfig": True,
            "allowDangerouslySkipPermissions": False,
            # Leaving plan mode chooses a new permission mode, and nothing reads the output of an agent that wakes
            # itself.
            "disallowedTools": ["EnterPlanMode", "ExitPlanMode", "ScheduleWakeup", *unavailable],
            # Each suggestion costs a request, and nobody would see it.
            "promptSuggestions": False,
        }
        # ACP has no update for a retry, so without this Claude Code is silent for minutes during an outage.
        return {"claudeCode": {"options": options, "emitRawSDKMessages": [{"type": "system", "subtype": "api_retry"}]}}

    def retry_in(self, method: str, params: Any) -> OwnRetry | None:
        if method != "_claude/sdkMessage":
            return None
        try:
            retry = _ApiRetry.model_validate(dig(params, "message"))
        except ValidationError:
            return None
        answer = f"HTTP {retry.error_status} ({retry.error})" if retry.error_status else "no connection"
        return OwnRetry(f"the request to its model got {answer}", retry.retry_delay_ms / 1000)


def _last_saved_cost(descriptor: int) -> float:
    total = 0.0
    with open(descriptor, "rb") as transcript:
        for line in iter(partial(transcript.readline, _LINE_BYTES), b""):
            if b'"cost-state"' in line:
                with suppress(ValidationError):
                    total = _SavedCost.model_validate_json(line).total
    return total
