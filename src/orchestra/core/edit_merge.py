"""Merges one person's edit with what others have changed since that person read the settings.

It is a three-way merge of what the editor saw, what they want, and what is stored now. A value that only one side
changed takes that side's change. A value that both changed, differently, is a clash, and the edit is refused whole.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeGuard

from orchestra.core.errors import Clash

Path = tuple[str, ...]

# Lists whose entries are added and removed one by one. Any other list, such as a command, is one value.
_SETS = {
    "agents",
    "members",
    "projects",
    "skills",
    "users",
    "approvers",
    "permissions",
    "allow",
    "deny",
    "mounts",
    "network",
    "events",
    "pass_env",
    "tools",
}
# A runner or an MCP server is stored without these while they are empty.
_EMPTY: dict[str, object] = {"env": {}, "headers": {}, "pass_env": []}
# The settings that say where secrets go, and those that hold or name a secret.
_DESTINATIONS = ("kind", "model", "base_url", "preset", "command", "url", "source", "forge_api", "github_api")
_SECRETS = ("api_key", "api_key_env", "env", "pass_env", "headers", "credential")
_ABSENT: Any = object()


@dataclass(frozen=True)
class Edit:
    """A change to some fields, as a `PATCH` gives it."""

    changes: Mapping[str, Any]
    # The values that the editor saw. A change to a field that is not here overwrites it.
    seen: Mapping[str, Any] = field(default_factory=dict)
    # The keys of the consequences that the editor has agreed to. None if they did not ask to be told of any.
    confirmed: Sequence[str] | None = None

    def over(self, stored: Mapping[str, Any]) -> dict[str, Any]:
        """Returns the changes to make to the fields that are `stored` now. Raises `Clash` if there is one."""
        seen = {name: value for name, value in self.seen.items() if name in stored}
        clashes: list[Path] = []
        merged = _merge_tables((), seen, {**seen, **self.changes}, {name: stored[name] for name in seen}, clashes)
        if clashes:
            raise Clash([".".join(path) for path in clashes], {path[0]: stored[path[0]] for path in clashes})
        return {name: merged[name] for name in self.changes}


def _merge(path: Path, seen: Any, mine: Any, theirs: Any, clashes: list[Path]) -> Any:
    if mine == seen:
        return theirs
    if theirs in (seen, mine):
        return mine
    if all(isinstance(each, dict) for each in (seen, mine, theirs)):
        if path != ("runner",) or seen.get("kind") == mine.get("kind") == theirs.get("kind"):
            return _merge_tables(path, seen, mine, theirs, clashes)
    elif path[-1] in _SETS and _is_names(seen) and _is_names(mine) and _is_names(theirs):
        return _merge_sets(seen, mine, theirs)
    clashes.append(path)
    return theirs


def _merge_tables(
    path: Path, seen: dict[str, Any], mine: dict[str, Any], theirs: dict[str, Any], clashes: list[Path]
) -> dict[str, Any]:
    # The keys of any other table are names that users chose.
    has_settings = path in ((), ("runner",)) or (path[0] == "mcp_servers" and len(path) == 2)
    merged = {}
    for name in {**theirs, **mine}:
        missing = _EMPTY.get(name, _ABSENT) if path and has_settings else _ABSENT
        before, wanted, now = (each.get(name, missing) for each in (seen, mine, theirs))
        if (value := _merge((*path, name), before, wanted, now, clashes)) is not _ABSENT:
            merged[name] = value
    if has_settings:
        clashes += [(*path, name) for name in _moved_meanwhile(seen, mine, theirs) if (*path, name) not in clashes]
    return merged


def _moved_meanwhile(seen: dict[str, Any], mine: dict[str, Any], theirs: dict[str, Any]) -> list[str]:
    """Returns the destinations that someone else changed while this edit changed a secret or a destination.

    Merging those would send a secret to a place that nobody chose for it.
    """
    before, wanted, now = _destinations(seen), _destinations(mine), _destinations(theirs)
    if wanted == before and all(mine.get(name) == seen.get(name) for name in _SECRETS):
        return []
    return [name for name in _DESTINATIONS if now[name] not in (before[name], wanted[name])]


def _destinations(settings: dict[str, Any]) -> dict[str, object]:
    provider = str(settings.get("model")).partition(":")[0]
    return {name: settings.get(name) for name in _DESTINATIONS} | {"model": provider}


def _is_names(value: object) -> TypeGuard[list[str]]:
    return isinstance(value, list) and all(isinstance(each, str) for each in value)


def _merge_sets(seen: list[str], mine: list[str], theirs: list[str]) -> list[str]:
    """Merges two edits of a list, keeping both sides' additions and removals.

    The result has the order of `theirs`, unless `mine` reordered the entries.
    """
    before, kept = set(seen), set(seen) & set(mine) & set(theirs)
    is_reordered = [each for each in mine if each in kept] != [each for each in seen if each in kept]
    entries = dict.fromkeys(mine + theirs if is_reordered else theirs + mine)
    return [each for each in entries if each in kept or each not in before]
