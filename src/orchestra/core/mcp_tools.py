"""Rules for the tools of outside MCP servers: their names, which ones are offered, and what a call sends."""

import hashlib
import json
import re
from collections.abc import Collection, Iterable
from typing import Any

from pydantic_core import from_json

from orchestra.core.errors import Invalid
from orchestra.core.secrets.secret_masking import well_formed

# Separates a server's name from its tool's name. No server's name contains it.
MCP_JOINT = "__"
# The most tools that one server may offer an agent.
MCP_TOOLS = 200
# The longest tool name that every provider accepts.
_NAME_CHARS = 64


def server_of(name: str) -> str | None:
    """Returns the SERVER of a name SERVER__TOOL, or None if the name has another form."""
    server, joint, _ = name.partition(MCP_JOINT)
    return server if joint else None


def full_name(server: str, tool: str) -> str:
    """Returns SERVER__TOOL, with the tool spelled as its server spells it. Cards and grants use this name."""
    return f"{server}{MCP_JOINT}{tool}"


def offered_name(name: str) -> str:
    """Returns the name by which agents call a tool: its full name, unless a provider would refuse that.

    An adjusted name ends in a hash, so that two tools do not get the same one.
    """
    if (cleaned := _cleaned(name)) == name and len(name) <= _NAME_CHARS:
        return name
    return f"{cleaned[: _NAME_CHARS - 7]}_{hashlib.sha256(name.encode()).hexdigest()[:6]}"


def spellings(name: str) -> set[str]:
    """Returns every form of a tool's full name that a `deny` pattern is matched against."""
    return {name, _cleaned(name), offered_name(name)}


def is_offered(server: str, tool: str, listed: Collection[str] | None) -> bool:
    """Whether a server's `tools` setting, `listed`, lets the agent have a tool."""
    return listed is None or any(entry in listed for entry in _entries_for(server, tool))


def unmatched_entries(server: str, tools: Iterable[str], listed: Iterable[str] | None) -> list[str]:
    """Returns the entries of a server's `tools` setting that name none of its tools."""
    known = {entry for tool in tools for entry in _entries_for(server, tool)}
    return [entry for entry in listed or () if entry not in known]


def is_read_only(read_only_hint: bool | None, destructive_hint: bool | None) -> bool:
    """Whether a tool's annotations say that it changes nothing.

    MCP ignores `destructiveHint` on a read-only tool. Here a tool that claims both is treated as destructive, because
    the mistake costs only a card.
    """
    return read_only_hint is True and destructive_hint is not True


def parse_arguments(text: str) -> dict[str, Any]:
    """Parses a call's arguments, or raises `Invalid`. Of a repeated key, the last value counts.

    Both the card and the request to the MCP server are made from this result, so they cannot differ.
    """
    try:
        arguments = from_json(well_formed(text).strip() or "{}", allow_inf_nan=False)
        # A number such as 1e999 is parsed as infinity, which cannot be sent.
        json.dumps(arguments, allow_nan=False)
    except ValueError as error:
        raise Invalid(f"the arguments are not valid JSON: {error}") from None
    if not isinstance(arguments, dict):
        raise Invalid("the arguments must be a JSON object")
    return arguments


def _entries_for(server: str, tool: str) -> tuple[str, ...]:
    name = full_name(server, tool)
    return tool, name, offered_name(name)


def _cleaned(name: str) -> str:
    return re.sub(r"[^A-Za-z0-9_-]", "_", name)
