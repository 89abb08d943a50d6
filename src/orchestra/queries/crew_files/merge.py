"""Works out what applying each table of a crew file would change, by the rules of `core/crew_file_merge.py`."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

from pydantic import BaseModel
from pydantic.fields import FieldInfo

from orchestra.core.crew_file_merge import API_KEY, UNKNOWN, Merge
from orchestra.core.crew_file_values import Marker, Secret
from orchestra.core.projects.remotes import server_of
from orchestra.queries.crew_files import current_settings
from orchestra.queries.crew_files.current_settings import Settings
from orchestra.queries.directory import channel_fields
from orchestra.schemas.automation import IncomingTable, OutgoingTable, ScheduleSpec
from orchestra.schemas.crew_file import CrewFile
from orchestra.schemas.projects import ProjectSpec
from orchestra.schemas.providers import ProviderSpec
from orchestra.schemas.skills import SkillSpec
from orchestra.schemas.specs import AgentSpec, ChannelSpec
from orchestra.store.rows import Reader
from orchestra.store.tables import (
    Agent,
    AppliedSettings,
    Channel,
    Human,
    IncomingWebhook,
    OutgoingWebhook,
    Project,
    Provider,
    Schedule,
    SkillVersion,
)
from orchestra.store.tables.directory import Kind
from orchestra.store.vault import Vault

Row = Agent | Channel | Project | Provider | Schedule | IncomingWebhook | OutgoingWebhook | SkillVersion

# The fields of a provider that say where its secrets go, and those that hold or name them.
_ACCESS = ("kind", "base_url", "api_key", "api_key_env", "headers")


@dataclass(frozen=True)
class Merger:
    """Merges the tables of one crew file with the stored settings.

    Each method returns None if the thing was applied before and has since been deleted elsewhere.
    """

    db: Reader
    vault: Vault
    crew: CrewFile
    force: bool

    def agent(self, spec: AgentSpec, old: Agent | None) -> Merge | None:
        current = current_settings.agent_settings(self.vault, old) if old else None
        return self._merge("agent", spec.handle, spec, self._wanted("agents", spec.handle, spec), old, current)

    def project(self, spec: ProjectSpec, old: Project | None) -> Merge | None:
        current = current_settings.project_settings(self.vault, old) if old else None
        wanted = self._wanted("projects", spec.name, spec)
        merge = self._merge("project", spec.name, spec, wanted, old, current)
        if merge and current and isinstance(merge.values.get("credential"), Secret):
            merged = current | merge.values
            same_api = all(merged[name] == wanted.get(name, merged[name]) for name in ("forge_api", "github_api"))
            if server_of(merged["source"]) != server_of(spec.source) or not same_api:
                # The merge kept a different server from the file's, and the file's credential must not be sent there.
                return self._merge("project", spec.name, spec, wanted, old, current, distrusted="credential")
        return merge

    def provider(self, spec: ProviderSpec, old: Provider | None) -> Merge | None:
        """Merges a provider. If its address changes, the values hold each secret that the file gives for it."""
        current = current_settings.provider_settings(self.vault, old) if old else None
        # A file that gives no address means the usual one. Setting a key or its variable unsets the other.
        wanted = {"base_url": None} | self._wanted("providers", spec.name, spec)
        if wanted.get("api_key") or wanted.get("api_key_env"):
            wanted = {"api_key": None, "api_key_env": None} | wanted
        merge = self._merge("provider", spec.name, spec, wanted, old, current)
        if merge is None or current is None:
            return merge
        merged = current | merge.values
        is_elsewhere = (merged["kind"], merged["base_url"]) != (spec.kind, spec.base_url)
        if is_elsewhere or (merged["api_key"] and merged["api_key_env"]):
            # The file's secrets must not go to an address that the merge kept, nor replace a key that it kept.
            return self._merge("provider", spec.name, spec, wanted, old, current, frozen=_ACCESS)
        if merge.values.keys() & {"kind", "base_url"}:
            # A secret that the file does not give is left to be kept, which the change refuses.
            given = wanted.get("headers") or {}
            headers = (merged["headers"] or {}).items()
            merge.values["headers"] = {name: each if each == given.get(name) else None for name, each in headers}
            if merged["api_key"] == wanted.get("api_key"):
                merge.values["api_key"] = merged["api_key"]
        return merge

    def channel(self, spec: ChannelSpec, old: Channel | None) -> Merge | None:
        wanted, current = current_settings.file_settings(spec), channel_fields(self.db, old) if old else None
        # The owner is a member whether listed or not, and someone who is disabled can neither join nor leave.
        disabled = [human.handle for human in self.db.find(Human, handle=tuple(spec.members)) if human.disabled_at]
        if old and current:
            listed = [handle for handle in current["members"] if handle != old.owner or handle in spec.members]
            current["members"] = listed + disabled
        merge = self._merge("channel", spec.name, spec, wanted, old, current)
        if merge and current and "members" in wanted and merge.values.keys() & {"owner", "members"}:
            members = merge.values.get("members", current["members"])
            merge.values["members"] = [handle for handle in members if handle not in disabled]
        return merge

    def skill(self, spec: SkillSpec, old: SkillVersion | None) -> Merge | None:
        current = current_settings.skill_settings(old) if old else None
        return self._merge("skill", spec.name, spec, current_settings.skill_settings(spec), old, current)

    def schedule(self, name: str, spec: ScheduleSpec, old: Schedule | None) -> Merge | None:
        # Setting either trigger unsets the other.
        wanted = {"cron": None, "quiet_minutes": None} | current_settings.file_settings(spec)
        current = current_settings.schedule_settings(old) if old else None
        return self._merge("schedule", name, spec, wanted, old, current)

    def incoming(self, name: str, spec: IncomingTable, old: IncomingWebhook | None) -> Merge | None:
        current = current_settings.incoming_settings(self.vault, old) if old else None
        return self._webhook("incoming_webhook", name, spec, old, current)

    def outgoing(self, name: str, spec: OutgoingTable, old: OutgoingWebhook | None) -> Merge | None:
        current = current_settings.outgoing_settings(self.vault, old) if old else None
        return self._webhook("outgoing_webhook", name, spec, old, current)

    def _webhook(
        self, kind: Kind, name: str, spec: BaseModel, old: Row | None, current: Settings | None
    ) -> Merge | None:
        # A table may be empty, and only one that sets some field counts as the file's.
        always: Settings = {"wakes": None} if kind == "incoming_webhook" else {}
        wanted = always | self._wanted(f"{kind}s", name, spec)
        if current and "secret" not in wanted:
            # A webhook always has a secret, so it keeps the one that the file no longer sets.
            current["secret"] = None
        return self._merge(kind, name, spec, wanted, old, current)

    def _wanted(self, section: str, name: str, spec: BaseModel) -> Settings:
        wanted = current_settings.file_settings(spec)
        for *steps, key in self.crew.stored.get((section, name), ()):
            table = wanted
            for step in steps:
                table[step] = table.get(step) or {}
                table = table[step]
            table[key] = Marker.STORED
        return wanted

    def _merge(
        self,
        kind: Kind,
        name: str,
        spec: BaseModel,
        wanted: Settings,
        old: Row | None,
        current: Settings | None,
        distrusted: str = "",
        frozen: Collection[str] = (),
    ) -> Merge | None:
        record = self.db.first(AppliedSettings, kind=kind, name=name)
        if old is None and record and not self.force:
            return None
        merge, fields = Merge(self.vault.secret, self.force), type(spec).model_fields
        defaults = {key: _default_of(each) for key, each in fields.items()}
        defaults |= {"fallbacks": None}
        wanted = {key: value for key, value in wanted.items() if key not in ("handle", "name")}
        if old is None or current is None:
            for key, value in wanted.items():
                merge.set(key, merge.base_of((key,), defaults[key]), value, defaults[key])
            return merge
        bases = self._bases(merge, kind, name, record, old, wanted, current, defaults)
        for key in (key for key in fields if key in bases):
            base = UNKNOWN if key == distrusted else bases[key]
            if key in frozen:
                merge.keep(key, base, wanted.get(key), current[key])
            elif key in wanted:
                merge.set(key, base, wanted[key], current[key])
            else:
                merge.release(key, base, defaults[key], current[key])
        return merge

    def _bases(
        self,
        merge: Merge,
        kind: Kind,
        name: str,
        record: AppliedSettings | None,
        old: Row,
        wanted: Settings,
        current: Settings,
        defaults: Settings,
    ) -> Settings:
        """Returns the merge base (the last applied value) of each field that the file sets now or set last time."""
        # A provider has no such column. Deleting one empties its record, so the record alone says what a file set.
        applied: list[str] = getattr(old, "applied", list(record.base if record else ()))
        recorded = record.base if record and applied else {}
        names = {*wanted, *recorded, *applied} & (current.keys() - {"handle", "name"})
        if names <= recorded.keys():
            return recorded
        # No value is recorded for a field that is new in the file, or that an earlier release applied. The current one
        # serves as its base, unless a person has changed it.
        owned = {key.removeprefix("runner.") for key in applied}
        changed, bases = current_settings.changed_by_people(self.db, kind, name, doubtful=owned), dict(recorded)
        if record and not owned:
            # Someone deleted the one that the file made, and this is another of the same name.
            changed |= {*names, "api_key"}
        for key in names - recorded.keys():
            if key not in changed:
                value = current[key] if key in owned else _shared_with(wanted[key], current[key])
                bases[key] = merge.base_of((key,), value)
            elif owned and key not in owned and defaults[key] == []:
                bases[key] = []
            else:
                bases[key] = UNKNOWN
        if "runner" in names - recorded.keys():
            if bases["runner"] == UNKNOWN:
                bases["runner"] = dict.fromkeys(wanted["runner"] | current["runner"], UNKNOWN)
            # The audit log records the API key separately from the rest of its runner.
            key_base = UNKNOWN if "api_key" in changed else merge.base_of(API_KEY, current["runner"].get("api_key"))
            bases["runner"].pop("api_key", None)
            if key_base and ("api_key" in owned or "api_key" in wanted["runner"]):
                bases["runner"]["api_key"] = key_base
        return bases


def _default_of(field: FieldInfo) -> Any:
    """Returns a field's default in the form of `current_settings`, where an empty table is None."""
    default = field.default.model_dump(exclude_none=True) if isinstance(field.default, BaseModel) else field.default
    return None if field.is_required() or default == {} else default


def _shared_with(wanted: Any, current: Any) -> Any:
    """Returns a current value without the secrets and tables that the file does not mention, and so does not manage."""
    if not isinstance(current, dict):
        return current
    wanted = wanted or {}
    return {
        key: _shared_with(wanted.get(key), value)
        for key, value in current.items()
        if key in wanted or not isinstance(value, Secret | dict)
    }
