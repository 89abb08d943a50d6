"""Writes a crew file, and the lines in which `orchestra apply` says what it did. Neither ever holds a secret."""

import json
import tomllib
from collections.abc import Mapping
from typing import Any

import tomli_w
from pydantic import BaseModel

from orchestra.core.crew_file_merge import Change, Kept, Merge
from orchestra.core.crew_file_values import Marker, Secret, place_of, plain
from orchestra.core.errors import Invalid
from orchestra.schemas.automation import IncomingSpec, OutgoingSpec, ScheduleSpec
from orchestra.schemas.crew_file import STORED
from orchestra.schemas.projects import ProjectSpec
from orchestra.schemas.providers import ProviderSpec
from orchestra.schemas.skills import SkillSpec
from orchestra.schemas.specs import AgentSpec, ChannelSpec

FORCE_HINT = "To overwrite what was kept, apply the file with --force. To settle it the other way, edit the file."
KEPT_HEADING = "The cause may be what would have been kept:"

_SPECS: dict[str, type[BaseModel]] = {
    "providers": ProviderSpec,
    "projects": ProjectSpec,
    "skills": SkillSpec,
    "agents": AgentSpec,
    "channels": ChannelSpec,
}
_IN_A_CHANNEL: dict[str, type[BaseModel]] = {
    "schedules": ScheduleSpec,
    "incoming_webhooks": IncomingSpec,
    "outgoing_webhooks": OutgoingSpec,
}
_HEADING = """\
# Written by `orchestra crew export`. Closed channels, tasks, people and incoming webhooks' addresses are left out.
# `stored = true` stands for a secret that the installation holds. To apply this file to another one, write "${NAME}".

"""
_SHOWN_CHARS = 120
_WHY_KEPT = {
    "changed": "it was changed elsewhere",
    "unknown": "it may have been changed elsewhere",
    "released": "the file no longer sets it, but it may have been changed elsewhere",
}


def write_crew_file(sections: Mapping[str, Mapping[str, Mapping[str, Any]]]) -> str:
    """Writes settings as the TOML text of a crew file, leaving out the fields that have their default value."""
    parts = []
    for section, tables in sections.items():
        for name, settings in tables.items():
            table = _table(_SPECS[section], settings)
            if "fallbacks" in table:
                table["fallbacks"] = list(table["fallbacks"].values())
            for kind, spec in _IN_A_CHANNEL.items():
                if inner := settings.get(kind):
                    table[kind] = {key: _table(spec, each) for key, each in inner.items()}
            try:
                parts.append(_toml({section: {name: table}}))
            except TypeError:
                cause = "an extra_body or a scripted tool call holds a null, which TOML cannot write"
                raise Invalid(f"{section}.{name}: {cause}") from None
    return _HEADING + "\n".join(parts)


def merge_lines(merge: Merge, *, with_changes: bool) -> list[str]:
    """Returns the indented lines that `orchestra apply` prints under one of the file's tables, such as an agent."""
    lines = [_change(change) for change in merge.changes] if with_changes else []
    lines += [kept_line(kept) for kept in merge.kept]
    lines += [f"{place_of(path)}: not set, because no value is stored. Give it one" for path in merge.missing]
    return [f"  {line}" for line in lines]


def _toml(document: dict[str, Any]) -> str:
    """Serialises a document as TOML, with multi-line strings unless they would change a value.

    A multi-line string is easier to edit, but it cannot hold a carriage return before a line feed.
    """
    readable = tomli_w.dumps(document, multiline_strings=True)
    return readable if tomllib.loads(readable) == document else tomli_w.dumps(document)


def _table(spec: type[BaseModel], settings: Mapping[str, Any]) -> dict[str, Any]:
    return {
        name: _without_secrets(value)
        for name, field in spec.model_fields.items()
        if name not in ("name", "handle") and (value := settings.get(name)) not in (None, field.default)
    }


def _without_secrets(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _without_secrets(each) for key, each in value.items()}
    return STORED if isinstance(value, Secret) else plain(value)


def _change(change: Change) -> str:
    place = place_of(change.path)
    if isinstance(change.old, Secret) and isinstance(change.new, Secret):
        return f"{place}: (a secret) -> (another secret)"
    if len(change.path) == 1 and (items := _items(change.old, change.new, "adds", "removes")):
        return f"{place}: {items}"
    # Two long texts are shown from just before their first difference.
    old, new = _shown(change.old), _shown(change.new)
    alike = next((index for index, pair in enumerate(zip(old, new, strict=False)) if pair[0] != pair[1]), None)
    alike = min(len(old), len(new)) if alike is None else alike
    start = alike - _SHOWN_CHARS // 4 if alike > _SHOWN_CHARS // 2 else 0
    return f"{place}: {_cut(old, start)} -> {_cut(new, start)}"


def kept_line(kept: Kept) -> str:
    if len(kept.path) == 1 and (items := _items(kept.wanted, kept.value, "with", "without")):
        what = f"kept {items}"
    elif isinstance(kept.value, Secret | dict):
        what = "kept"
    else:
        what = "kept unset" if kept.value is None else f"kept as {_cut(_shown(kept.value))}"
    return f"{place_of(kept.path)}: {what}, because {_WHY_KEPT[kept.because]}"


def _items(old: Any, new: Any, more: str, fewer: str) -> str:
    """Describes how one list differs from another. Empty if they are not both lists, or have the same items."""
    if not (isinstance(old, list) and isinstance(new, list)):
        return ""
    groups = {more: [item for item in new if item not in old], fewer: [item for item in old if item not in new]}
    return " and ".join(f"{word} {', '.join(map(_shown, items))}" for word, items in groups.items() if items)


def _shown(value: Any) -> str:
    if value is None:
        return "(unset)"
    if isinstance(value, Secret | Marker):
        return "(a secret)"
    # Escape unprintable characters, so that someone's text cannot send control sequences to the terminal.
    written = json.dumps(plain(value), ensure_ascii=False)
    return "".join(each if each.isprintable() else ascii(each)[1:-1] for each in written)


def _cut(text: str, start: int = 0) -> str:
    end = start + _SHOWN_CHARS
    return f"{'…' if start else ''}{text[start:end]}{'…' if len(text) > end else ''}"
