"""Decides which of an agent's actions need a human's approval, and which humans may give it."""

import json
import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import Any, Literal

from orchestra.core import limits
from orchestra.core.approvals.shell_commands import command_variants, read_command, statements
from orchestra.core.mcp_tools import MCP_JOINT, offered_name, spellings
from orchestra.core.types import MASK

# "mcp" is a call to a tool of an outside MCP server. "network" is a connection to the host that `tool` names.
Effect = Literal["execute", "read", "edit", "publish", "comment", "mcp", "network", "other"]
# What decided an approval: the agent's `deny`, `allow` or `approvals` setting, a grant ("Allow in this channel"), the
# lack of an approver, or a human.
Basis = Literal["deny", "allow", "auto", "grant", "nobody", "human"]

# The prefix of a pattern for outside tools: a server's name, which may have wildcards, and the joint.
_TOOL_PATTERN = re.compile(rf"\s*[a-z0-9*?!\[\]-]+{MCP_JOINT}")


@dataclass(frozen=True)
class Action:
    effect: Effect
    tool: str
    # The command, the diff or the arguments.
    text: str
    # Text from a request that names no command but may run one. It is matched against `deny`, never against `allow`.
    hints: Sequence[str] = ()
    # True if no rule may accept it, as when it would publish a commit that failed a check.
    needs_human: bool = False


@dataclass(frozen=True)
class Policy:
    deny: Sequence[str] = ()
    allow: Sequence[str] = ()
    grants: Collection[str] = ()
    is_auto: bool = False


@dataclass(frozen=True)
class Ruling:
    accepted: bool
    basis: Basis
    pattern: str = ""


def mcp_action(name: str, arguments: dict[str, Any]) -> Action:
    """Describes a call to an outside tool, as its full name followed by its arguments in indented JSON."""
    # The name is escaped as the arguments are, so that a line break in it cannot pass for the start of the arguments.
    shown = json.dumps(name, ensure_ascii=False)[1:-1]
    return Action("mcp", name, f"{shown} {json.dumps(arguments, ensure_ascii=False, indent=2)}")


def needs_approval(action: Action, deny: Sequence[str], *, is_read_only: bool) -> bool:
    """Whether a call to an outside tool must be ruled on. A read-only one must only if `deny` matches it."""
    return not is_read_only or denial(action, deny) is not None


def rule_on(action: Action, policy: Policy) -> Ruling | None:
    """Accepts or denies an action according to the policy. Returns None if a human must decide."""
    if pattern := denial(action, policy.deny):
        return Ruling(False, "deny", pattern)
    if action.needs_human:
        return None
    # A host gets a card only because nobody has vouched for it, which `auto` does not change.
    if policy.is_auto and action.effect != "network":
        return Ruling(True, "auto")
    left = unallowed_parts(action, policy.allow)
    if left is None or not all(part in policy.grants for part in left):
        return None
    return Ruling(True, "grant" if left else "allow")


def denial(action: Action, deny: Sequence[str]) -> str | None:
    """Returns the first `deny` pattern that matches the action, or None."""
    if not deny:
        return None
    if action.effect == "mcp":
        names = [name.lower() for name in spellings(action.tool)]
        return next((pattern for pattern in deny if any(_matches(name, pattern.lower()) for name in names)), None)
    texts = [action.text] if action.effect == "execute" else action.hints
    ways = {way for text in texts for way in command_variants(text[: limits.COMMAND_CHARS])}
    return next((pattern for pattern in deny if any(_matches(way, pattern) for way in ways)), None)


def grantable_parts(action: Action) -> list[str]:
    """Returns the grants that "Allow in this channel" would store for an action.

    The list is empty if the action needs approval every time.
    """
    if action.effect in ("mcp", "comment"):
        # No statement of a command has a bare semicolon, so a grant for a command never equals this one.
        return [f"{action.tool}; any arguments"]
    if action.effect == "network":
        return [host_grant(action.tool)]
    if action.effect == "other":
        return [f"tool: {action.tool}"] if action.tool else []
    if action.effect != "execute" or not read_command(action.text).is_plain:
        return []
    return list(dict.fromkeys(statements(action.text)))


def host_grant(host: str) -> str:
    return f"{host}; any connection"


def unallowed_parts(action: Action, allow: Sequence[str]) -> list[str] | None:
    """Returns the parts of an action that `allow` does not cover, and that therefore need a grant.

    Returns None if the action needs approval every time.
    """
    if not (parts := grantable_parts(action)):
        return None
    # Each pattern allows either tools or commands. Otherwise `git*` would allow `github__delete_repository`, and
    # `*__get_*` would allow any command with `__get_` in it.
    if action.effect == "mcp":
        return [] if _is_tool_allowed(action.tool, [each for each in allow if _TOOL_PATTERN.match(each)]) else parts
    for_commands = [each for each in allow if not _TOOL_PATTERN.match(each)]
    return [part for part in parts if action.effect != "execute" or not _is_allowed(part, for_commands)]


def is_masked(action: Action) -> bool:
    """Whether a secret was masked in a command or call, so that neither a rule nor a human can see what would run."""
    return action.effect in ("execute", "mcp", "comment") and MASK in action.text


def may_decide(human: str, approvers: Collection[str] | None, *, reads_it: bool) -> bool:
    """Whether a human who can see the channel may decide an approval.

    If the agent lists no approvers, anyone who can read the card's lane (`reads_it`) may.
    """
    return reads_it if approvers is None else human in approvers


def _is_allowed(part: str, allow: Sequence[str]) -> bool:
    commands = [" ".join(words) for words in read_command(part).commands]
    return bool(commands) and all(any(_matches(command, pattern) for pattern in allow) for command in commands)


def _is_tool_allowed(name: str, allow: Sequence[str]) -> bool:
    """Whether a pattern matches a tool's full name, or is exactly the name that it is offered under."""
    return offered_name(name) in allow or any(_matches(name, pattern) for pattern in allow)


def _matches(command: str, pattern: str) -> bool:
    """Matches a command against a glob pattern. `git log *` also matches a bare `git log`."""
    pattern = " ".join(pattern.split())
    unquoted = pattern.replace("'", "").replace('"', "")
    return any(fnmatchcase(command, each) for each in (pattern, pattern.removesuffix(" *"), unquoted))
