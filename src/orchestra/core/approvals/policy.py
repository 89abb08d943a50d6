"""Which actions need a human, and which human may decide."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import Literal

from orchestra.core import limits
from orchestra.core.approvals.shell_commands import read_command, spellings, statements
from orchestra.core.types import MASK

Effect = Literal["execute", "read", "edit", "publish", "other"]
# What decided: the agent's `deny`, `allow` or `approvals`; "Allow in this channel"; the lack of an approver; a human.
Basis = Literal["deny", "allow", "auto", "grant", "nobody", "human"]


@dataclass(frozen=True)
class Action:
    effect: Effect
    tool: str
    # The command, the diff or the arguments.
    text: str
    # Texts of a request that names no command, but may run one. `deny` reads them, and `allow` does not.
    hints: Sequence[str] = ()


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


def rule_on(action: Action, policy: Policy) -> Ruling | None:
    """None leaves it to a human."""
    if pattern := denial(action, policy.deny):
        return Ruling(False, "deny", pattern)
    if policy.is_auto:
        return Ruling(True, "auto")
    left = unallowed_parts(action, policy.allow)
    if left is None or not all(part in policy.grants for part in left):
        return None
    return Ruling(True, "grant" if left else "allow")


def denial(action: Action, deny: Sequence[str]) -> str | None:
    """The pattern that forbids it."""
    if not deny:
        return None
    texts = [action.text] if action.effect == "execute" else action.hints
    ways = {way for text in texts for way in spellings(text[: limits.COMMAND_CHARS])}
    return next((pattern for pattern in deny if any(_matches(way, pattern) for way in ways)), None)


def parts_of(action: Action) -> list[str]:
    """What "Allow in this channel" would remember. Empty for an action that needs a look each time."""
    if action.effect == "other":
        return [f"tool: {action.tool}"] if action.tool else []
    if action.effect != "execute" or not read_command(action.text).is_plain:
        return []
    return list(dict.fromkeys(statements(action.text)))


def unallowed_parts(action: Action, allow: Sequence[str]) -> list[str] | None:
    """Those that need a grant. None for an action that needs a look each time."""
    if not (parts := parts_of(action)):
        return None
    return [part for part in parts if action.effect != "execute" or not _is_allowed(part, allow)]


def is_masked(action: Action) -> bool:
    """A host masks secrets in what it reports, so neither a rule nor a human would see what runs."""
    return action.effect == "execute" and MASK in action.text


def may_decide(human: str, approvers: Collection[str] | None, *, reads_it: bool) -> bool:
    """For someone who may see the channel."""
    return reads_it if approvers is None else human in approvers


def _is_allowed(part: str, allow: Sequence[str]) -> bool:
    commands = [" ".join(words) for words in read_command(part).commands]
    return bool(commands) and all(any(_matches(command, pattern) for pattern in allow) for command in commands)


def _matches(command: str, pattern: str) -> bool:
    """`git log *` is meant to cover a bare `git log` too."""
    pattern = " ".join(pattern.split())
    unquoted = pattern.replace("'", "").replace('"', "")
    return any(fnmatchcase(command, each) for each in (pattern, pattern.removesuffix(" *"), unquoted))
