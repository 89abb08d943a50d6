"""Parses and validates a crew file."""

import re
import tomllib
import unicodedata
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel

from orchestra.core.crew_file_values import place_of
from orchestra.core.errors import Invalid
from orchestra.core.names import tidy_channel_name, tidy_handle
from orchestra.protocol.programs import SECRET_FIELDS
from orchestra.schemas.automation import IncomingTable, OutgoingTable, ScheduleSpec
from orchestra.schemas.projects import ProjectSpec
from orchestra.schemas.providers import ProviderSpec, tidy_provider_name
from orchestra.schemas.skill_folders import read_skill_folder
from orchestra.schemas.skills import SkillSpec, skill_name
from orchestra.schemas.specs import AgentSpec, ChannelSpec
from orchestra.schemas.validation_errors import unknown_field, validated

M = TypeVar("M", bound=BaseModel)
# A secret's path, the table that holds it, and its key there.
Slot = tuple[tuple[str, ...], dict[str, Any], str]

_SECTIONS = ["agents", "channels", "projects", "providers", "skills"]
_DATA = re.compile(
    r"(projects\.[^.]*\.(env|checks)|skills\.[^.]*\.files|providers\.[^.]*\.headers|"
    r"channels\.[^.]*\.incoming_webhooks\.[^.]*\.when|agents\.[^.]*\."
    r"((runner|fallbacks)\.(env|extra_body|replies\.arguments)|mcp_servers\.[^.]*\.(env|headers)))\."
)
_MODEL_NAMES = re.compile(r"providers\.[^.]*\.prices\.")
# A crew file writes this in place of a secret, to keep the one that the installation already holds.
STORED = {"stored": True}
# The fields of a channel's webhooks that are secrets.
WEBHOOK_SECRETS = {"incoming_webhooks": ("secret", "signing_secret"), "outgoing_webhooks": ("secret", "url")}
_REFERENCE = re.compile(r"\$\$\{|\$\{(?:([A-Za-z_][A-Za-z0-9_]*)\})?")


@dataclass(frozen=True)
class CrewFile:
    agents: list[AgentSpec]
    channels: list[ChannelSpec]
    projects: list[ProjectSpec]
    # The schedules, keyed by their channel's name.
    schedules: dict[str, list[ScheduleSpec]] = field(default_factory=dict)
    # The path of each secret that is written as `STORED`, keyed by section and name. The specs omit those secrets.
    stored: dict[tuple[str, str], list[tuple[str, ...]]] = field(default_factory=dict)
    providers: list[ProviderSpec] = field(default_factory=list)
    skills: list[SkillSpec] = field(default_factory=list)
    # The webhooks, keyed by their channel's name. In `stored`, a webhook's name is CHANNEL/NAME.
    incoming: dict[str, list[IncomingTable]] = field(default_factory=dict)
    outgoing: dict[str, list[OutgoingTable]] = field(default_factory=dict)


def read_crew_file(saved: bytes, folder: Path | None = None, variables: Mapping[str, str] | None = None) -> CrewFile:
    """Parses and validates the bytes of a crew file, or raises `Invalid`.

    Paths are relative to `folder`, where the file is. Without one, no skill is read from disk. `${NAME}` is looked up
    in `variables`.
    """
    try:
        document = _tidy_keys(tomllib.loads(saved.decode("utf-8-sig")), "")
    except UnicodeDecodeError as error:
        line = saved.count(b"\n", 0, error.start) + 1
        raise Invalid(f"line {line} is not UTF-8 text; save the file as UTF-8") from None
    except ValueError as error:
        raise Invalid(f"not valid TOML: {error}{_stray_character(saved, str(error))}") from None
    except RecursionError:
        raise Invalid("not valid TOML: it nests too deeply") from None
    for key in document.keys() - set(_SECTIONS):
        raise Invalid(f"{key}: {unknown_field(key, _SECTIONS)}")
    if folder and isinstance(projects := document.get("projects"), dict):
        for table in projects.values():
            if isinstance(table, dict) and isinstance(source := table.get("source"), str) and ":" not in source:
                table["source"] = source.strip() and str((folder / Path(source.strip()).expanduser()).resolve())
    stored = _fill_secrets(document, variables or {})
    _read_skill_folders(document.get("skills"), folder)
    schedules = _take(document.get("channels"), "schedules", ScheduleSpec)
    incoming = _take(document.get("channels"), "incoming_webhooks", IncomingTable)
    outgoing = _take(document.get("channels"), "outgoing_webhooks", OutgoingTable)
    crew = CrewFile(
        _tables(document.get("agents", {}), "agents", AgentSpec, "handle", tidy_handle),
        _tables(document.get("channels", {}), "channels", ChannelSpec, "name", tidy_channel_name),
        _tables(document.get("projects", {}), "projects", ProjectSpec, "name", tidy_channel_name),
        schedules,
        stored,
        _tables(document.get("providers", {}), "providers", ProviderSpec, "name", tidy_provider_name),
        _tables(document.get("skills", {}), "skills", SkillSpec, "name", skill_name),
        incoming,
        outgoing,
    )
    if not (crew.agents or crew.channels or crew.projects or crew.providers or crew.skills):
        raise Invalid("there is no [agents.HANDLE], [channels.NAME], [projects.NAME] or [providers.NAME] table")
    return crew


def secret_slots(settings: dict[str, Any]) -> Iterator[Slot]:
    """Yields the path, containing table and key of each secret in an agent's, project's or provider's settings."""
    holders: dict[tuple[str, ...], Any] = {(): settings, ("runner",): settings.get("runner")}
    if isinstance(servers := settings.get("mcp_servers"), dict):
        holders |= {("mcp_servers", name): server for name, server in servers.items()}
    if isinstance(fallbacks := settings.get("fallbacks"), list | dict):
        runners = fallbacks.items() if isinstance(fallbacks, dict) else enumerate(fallbacks)
        holders |= {("fallbacks", str(position)): runner for position, runner in runners}
    for steps, holder in holders.items():
        for key, value in list(holder.items()) if isinstance(holder, dict) else ():
            if key in ("api_key", "credential"):
                yield (*steps, key), holder, key
            elif key in SECRET_FIELDS and isinstance(value, dict):
                yield from (((*steps, key, name), value, name) for name in list(value))


def _fill_secrets(
    document: dict[str, Any], variables: Mapping[str, str]
) -> dict[tuple[str, str], list[tuple[str, ...]]]:
    """Expands each `${NAME}` in the secrets, removes those that are `STORED`, and returns the removed ones' paths."""
    stored: dict[tuple[str, str], list[tuple[str, ...]]] = {}
    faults = []
    for owner, place, slots in _secrets_by_table(document):
        for steps, table, key in slots:
            if isinstance(table[key], dict) and _tidy_keys(table[key], "") == STORED:
                stored.setdefault(owner, []).append(steps)
                del table[key]
                if steps == ("url",):
                    # The spec requires one.
                    table[key] = ""
            elif isinstance(table[key], str):
                try:
                    table[key] = _expand(table[key], variables, may_be_empty="env" in steps[-2:-1])
                except Invalid as fault:
                    faults.append(f"{place}.{place_of(steps)}: {fault}")
    if faults:
        raise Invalid("; ".join(faults))
    return stored


def _secrets_by_table(document: dict[str, Any]) -> Iterator[tuple[tuple[str, str], str, Iterable[Slot]]]:
    """Yields each table that may hold secrets: its key in `CrewFile.stored`, its place in the file, and its slots."""
    for section, tidy in (("agents", tidy_handle), ("projects", tidy_channel_name), ("providers", tidy_provider_name)):
        for name, settings in _named(document.get(section), tidy):
            yield (section, name), f"{section}.{name}", secret_slots(settings)
    for channel, table in _named(document.get("channels"), tidy_channel_name):
        for section, keys in WEBHOOK_SECRETS.items():
            for name, settings in _named(table.get(section), tidy_channel_name):
                slots = [((key,), settings, key) for key in keys if key in settings]
                yield (section, f"{channel}/{name}"), f"channels.{channel}.{section}.{name}", slots


def _named(tables: Any, tidy: Callable[[str], str]) -> list[tuple[str, dict[str, Any]]]:
    """Returns the tables of a section with their names. Anything else in it is refused later."""
    found = tables.items() if isinstance(tables, dict) else ()
    return [(tidy(typed), table) for typed, table in found if isinstance(table, dict)]


def _expand(text: str, variables: Mapping[str, str], *, may_be_empty: bool) -> str:
    """Replaces each `${NAME}` in a secret with that variable's value.

    Unless `may_be_empty`, an empty variable is an error. It would silently erase a key, and CI systems supply one for a
    secret that they lack.
    """

    def value_of(reference: re.Match[str]) -> str:
        if reference[0] == "$${":
            return "${"
        if (name := reference[1]) is None:
            raise Invalid("write a variable as ${NAME}, and a plain ${ as $${")
        if name not in variables:
            raise Invalid(f"the variable {name} is not set")
        if not (may_be_empty or variables[name].strip()):
            raise Invalid(f"the variable {name} is empty")
        return variables[name]

    return _REFERENCE.sub(value_of, text)


def _stray_character(saved: bytes, complaint: str) -> str:
    """Returns a hint that names the unusual character at a TOML error's position, or an empty string.

    A pasted no-break space or curly quote looks right in an editor. The line is not quoted, because it may hold a key.
    """
    if (place := re.search(r"at line (\d+), column (\d+)", complaint)) is None:
        return ""
    line, column = map(int, place.groups())
    found = saved.decode("utf-8-sig").split("\n")[line - 1][column - 1 : column]
    if not found or (found.isascii() and found.isprintable() and found != "`"):
        return ""
    return f". The character there is {unicodedata.name(found, ascii(found)).lower()}"


def _read_skill_folders(skills: Any, folder: Path | None) -> None:
    """Replaces the `path` in each skill's table with the fields that its folder holds."""
    for typed, table in skills.items() if isinstance(skills, dict) else ():
        if not isinstance(table, dict) or ("description" in table and "path" not in table):
            continue
        place, path = f"skills.{skill_name(typed)}", table.pop("path", None)
        for key in table.keys() - {"name"}:
            cause = "is read from the folder, so give only path" if path else "needs a description beside it"
            raise Invalid(f"{place}.{key}: {cause if key in SkillSpec.model_fields else unknown_field(key, ['path'])}")
        if not (isinstance(path, str) and path.strip()):
            raise Invalid(f"{place}.path: must name the folder that holds its SKILL.md")
        if folder is None:
            raise Invalid(f"{place}.path: only `orchestra apply` reads folders. Give its description and body instead")
        try:
            table |= read_skill_folder(folder, path)
        except ValueError as error:
            raise Invalid(f"{place}.path: {error}") from None


def _take(channels: Any, key: str, spec: type[M]) -> dict[str, list[M]]:
    """Removes schedules or webhooks from their channels' tables and validates them, since they are no field there."""
    taken = {}
    for name, table in _named(channels, tidy_channel_name):
        for typed in table.keys() & {"webhooks", "webhook", "incoming-webhooks", "outgoing-webhooks"}:
            raise Invalid(f"channels.{name}.{typed}: write incoming_webhooks or outgoing_webhooks")
        if key in table:
            taken[name] = _tables(table.pop(key), f"channels.{name}.{key}", spec, "name", tidy_channel_name)
    return taken


def _tables(tables: Any, section: str, spec: type[M], key: str, tidy: Callable[[str], str]) -> list[M]:
    if not isinstance(tables, dict) or not all(isinstance(table, dict) for table in tables.values()):
        raise Invalid(f"{section}: write each one as a table of its own, [{section}.{key.upper()}]")
    specs: dict[str, M] = {}
    for typed, table in tables.items():
        name = tidy(typed)
        if name in specs:
            raise Invalid(f"{section}.{name}: is defined twice")
        if tidy(str(table.get(key, name))) != name:
            raise Invalid(f"{section}.{name}.{key}: differs from the table's name")
        specs[name] = validated(spec, table | {key: name}, f"{section}.{name}")
    return list(specs.values())


def _tidy_keys(value: Any, place: str) -> Any:
    """Lower-cases and strips all keys, except where they are data: in `env`, `headers`, `extra_body` and the like."""
    if isinstance(value, list):
        return [_tidy_keys(item, place) for item in value]
    if not isinstance(value, dict) or _DATA.fullmatch(place):
        return value
    if _MODEL_NAMES.fullmatch(place):
        return {model: _tidy_keys(price, f"{place}{model}.") for model, price in value.items()}
    table: dict[str, Any] = {}
    for typed, item in value.items():
        if (key := typed.strip().lower()) in table:
            raise Invalid(f"{place}{key}: is given twice, in spellings that differ only in case or spaces")
        table[key] = _tidy_keys(item, f"{place}{key}.")
    return table
