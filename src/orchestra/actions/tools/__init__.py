"""Runs the agents' tools."""

from collections.abc import Callable
from typing import Any

from pydantic_core import from_json

from orchestra.actions.room import Room
from orchestra.actions.tools.dispatch import dispatch
from orchestra.actions.tools.status import set_status
from orchestra.actions.tools.transcript import read_transcript
from orchestra.core.errors import Forbidden, Invalid, Refusal
from orchestra.protocol.history import ToolResult
from orchestra.schemas import tools
from orchestra.schemas.faults import validated
from orchestra.store.work import ToolUse, Turn

# A handler refuses before it writes anything, because its refusal is a result and rolls nothing back.
_HANDLERS: dict[str, Callable[[Room, Turn, Any], str]] = {
    tools.DISPATCH.name: dispatch,
    tools.READ_TRANSCRIPT.name: read_transcript,
    tools.SET_STATUS.name: set_status,
}


def run_tool(room: Room, turn: Turn, use: ToolUse) -> ToolResult:
    offered = {tool.name: tool for tool in tools.tools_for(room.role(turn.agent))}
    try:
        if use.name not in offered:
            raise Forbidden(f"you have no tool {use.name[:100]!r}. Yours are {', '.join(offered)}")
        text = _HANDLERS[use.name](room, turn, validated(offered[use.name].arguments, _parse(use.arguments)))
    except Refusal as refusal:
        return ToolResult(call_id=use.call_id, name=use.name, text=f"Error: {refusal}", is_error=True)
    return ToolResult(call_id=use.call_id, name=use.name, text=text)


def _parse(arguments: str) -> object:
    try:
        parsed = from_json(arguments.strip() or "{}")
    except ValueError as error:
        raise Invalid(f"the arguments are not valid JSON: {error}") from None
    # Models write null for an optional argument that they do not want.
    return {name: value for name, value in parsed.items() if value is not None} if isinstance(parsed, dict) else parsed
