"""Applies a crew file in one transaction, so that either all of it takes effect or none does.

`core/crew_file_merge.py` decides each field that the file sets, or set last time. A field that the file never set is
left alone, and so is what was changed or deleted elsewhere, unless the file is applied by force.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, TypeVar

from orchestra.actions.agents.settings import change_agent, create_agent, require_shared_workspaces
from orchestra.actions.automation import A, remove
from orchestra.actions.budgets import record_prices
from orchestra.actions.channels.other_channels import require_readable
from orchestra.actions.channels.settings import create_channel, update_channel
from orchestra.actions.context import ActionContext
from orchestra.actions.mcp_sign_ins import delete_unused_sign_ins
from orchestra.actions.projects import changed_spec, remote_to_check, save_project
from orchestra.actions.providers import change_provider, create_provider
from orchestra.actions.schedules import create_schedule, update_schedule
from orchestra.actions.skills.crew_files import apply_skill
from orchestra.actions.webhooks.crew_files import WebhookAddresses, apply_incoming, apply_outgoing
from orchestra.core.crew_file_merge import Merge
from orchestra.core.crew_file_values import Secret, plain
from orchestra.core.errors import Invalid, Refusal
from orchestra.core.people.permissions import OPERATOR
from orchestra.protocol.projects import RemoteCheck
from orchestra.queries.crew_files.current_settings import changed_by_people
from orchestra.queries.crew_files.merge import Merger
from orchestra.queries.directory import channel_fields, humans
from orchestra.queries.providers import models_in_use
from orchestra.queries.skills.versions import newest_version
from orchestra.queries.spending.blind_spots import agent_warnings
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
    IncomingWebhook,
    OutgoingWebhook,
    Project,
    Provider,
    Schedule,
)
from orchestra.store.tables.automation import Automation
from orchestra.store.tables.directory import Kind
from orchestra.store.vault import Vault
from orchestra.text.crew_files import FORCE_HINT, KEPT_HEADING, kept_line, merge_lines

S = TypeVar("S", bound=ScheduleSpec | IncomingTable | OutgoingTable)


@dataclass(frozen=True)
class ProjectPlan:
    """The settings that a crew file would give one project. Run its `check` before applying it."""

    spec: ProjectSpec
    old: Project | None = None
    check: RemoteCheck | None = None
    # None if the project was deleted elsewhere, and so is not to be created again.
    merge: Merge | None = None
    detected_api: str | None = None


class DryRun(Exception):
    """Raised to roll back a dry run. It carries the lines that report what would have changed."""

    def __init__(self, lines: list[str]) -> None:
        self.lines = lines


def plan_projects(db: Reader, vault: Vault, crew: CrewFile, *, force: bool = False) -> list[ProjectPlan]:
    """Merges the file's projects with the stored ones, so that their remotes can be checked outside a transaction."""
    plans, merger = [], Merger(db, vault, crew, force)
    for given in crew.projects:
        with prefix_refusals(f"projects.{given.name}"):
            old = db.first(Project, name=given.name)
            if (merge := merger.project(given, old)) is None:
                plans.append(ProjectPlan(given))
                continue
            spec = changed_spec(vault, old, _revealed(merge.values)) if old else given
            plans.append(ProjectPlan(spec, old, remote_to_check(vault, spec, old), merge))
    return plans


def apply_crew_file(
    ctx: ActionContext,
    crew: CrewFile,
    projects: Sequence[ProjectPlan] = (),
    *,
    force: bool = False,
    dry_run: bool = False,
    has_price: Mapping[str, bool] | None = None,
    addresses: WebhookAddresses | None = None,
) -> list[str]:
    """Applies a crew file, and returns the lines of a report.

    The report has a line for each of the file's tables, and under it one for each value that was kept.
    It ends with a warning for each budget that cannot see an agent's cost, given which new models `has_price` lists.
    A dry run makes the same writes, so that it meets the same refusals, and then raises `DryRun`.
    """
    ctx.lock_directory()
    applying = _Applying(ctx, Merger(ctx.db, ctx.vault, crew, force), dry_run, addresses or WebhookAddresses())
    try:
        applying.crew(crew, projects)
    except Refusal as refusal:
        if not applying.kept:
            raise
        # The file may be valid in itself, and conflict only with the values that were kept, so list those.
        raise Invalid("\n".join([str(refusal), KEPT_HEADING, *applying.kept, FORCE_HINT])) from None
    lines = [*applying.lines, *([FORCE_HINT] if applying.kept else [])]
    record_prices(ctx, has_price or {})
    handles = {*(agent.handle for agent in crew.agents), *(each for spec in crew.channels for each in spec.agents)}
    in_use = models_in_use(ctx.db)
    handles |= {handle for provider in crew.providers for handle in in_use.get(provider.name, ())}
    lines += [f"Warning: {warning}" for warning in agent_warnings(ctx.db, handles)]
    if dry_run:
        raise DryRun(lines)
    return lines


class _Applying:
    """Writes the merged settings of one crew file, and collects the lines of the report."""

    def __init__(self, ctx: ActionContext, merger: Merger, dry_run: bool, addresses: WebhookAddresses) -> None:
        self._ctx, self._merger, self._dry_run, self._addresses = ctx, merger, dry_run, addresses
        self.lines: list[str] = []
        # A line for each thing so far that `--force` would overwrite.
        self.kept: list[str] = []

    def crew(self, crew: CrewFile, projects: Sequence[ProjectPlan]) -> None:
        for provider in crew.providers:
            with prefix_refusals(f"providers.{provider.name}"):
                self.provider(provider)
        for plan in projects:
            with prefix_refusals(f"projects.{plan.spec.name}"):
                self.project(plan)
        for skill in crew.skills:
            with prefix_refusals(f"skills.{skill.name}"):
                self.skill(skill)
        for agent in crew.agents:
            with prefix_refusals(f"agents.{agent.handle}"):
                self.agent(agent)
        self.channels(crew)
        for agent in crew.agents:
            with prefix_refusals(f"agents.{agent.handle}"):
                require_shared_workspaces(self._ctx, agent.handle)
        delete_unused_sign_ins(self._ctx)

    def provider(self, spec: ProviderSpec) -> None:
        old = self._ctx.db.first(Provider, name=spec.name)
        if (merge := self._noted("provider", spec.name, self._merger.provider(spec, old))) is None:
            return
        if old is None:
            create_provider(self._ctx, OPERATOR, spec)
        elif merge.values:
            change_provider(self._ctx, OPERATOR, old.name, _revealed(merge.values))
        self._record_base("provider", spec.name, merge, is_new=old is None)

    def project(self, plan: ProjectPlan) -> None:
        if merge := self._noted("project", plan.spec.name, plan.merge):
            project = save_project(self._ctx, OPERATOR, plan.spec, plan.old, plan.detected_api)
            self._record("project", project.name, merge, plan.old, project)

    def skill(self, spec: SkillSpec) -> None:
        old = newest_version(self._ctx.db, spec.name)
        if merge := self._noted("skill", spec.name, self._merger.skill(spec, old)):
            apply_skill(self._ctx, spec, old, merge)
            self._record_base("skill", spec.name, merge, is_new=old is None)

    def agent(self, spec: AgentSpec) -> None:
        old = self._ctx.db.first(Agent, handle=spec.handle)
        if (merge := self._noted("agent", spec.handle, self._merger.agent(spec, old))) is None:
            return
        if old is None:
            agent = create_agent(self._ctx, OPERATOR, spec)
        else:
            changes = _revealed(merge.values)
            if "runner" in changes:
                changes["runner"] = _revealed_runner(merge.values["runner"])
            if changes.get("fallbacks"):
                changes["fallbacks"] = [_revealed_runner(each) for each in merge.values["fallbacks"].values()]
            agent = change_agent(self._ctx, OPERATOR, old.handle, changes) if changes else old
        self._record("agent", spec.handle, merge, old, agent)

    def channels(self, crew: CrewFile) -> None:
        db, names = self._ctx.db, tuple(spec.name for spec in crew.channels)
        earlier = {channel.name: channel_fields(db, channel) for channel in db.find(Channel, name=names)}
        for spec in crew.channels:
            with prefix_refusals(f"channels.{spec.name}"):
                channel = self.channel(spec)
            if channel:
                self.schedules(channel, crew.schedules.get(spec.name, []))
                ins, outs, merger = crew.incoming.get(spec.name, []), crew.outgoing.get(spec.name, []), self._merger
                self.webhooks(channel, IncomingWebhook, "incoming_webhook", ins, merger.incoming, apply_incoming)
                self.webhooks(channel, OutgoingWebhook, "outgoing_webhook", outs, merger.outgoing, apply_outgoing)
        # A channel may read one that comes later in the file.
        for channel in db.find(Channel, name=names):
            with prefix_refusals(f"channels.{channel.name}"):
                require_readable(db, channel, earlier.get(channel.name))

    def channel(self, spec: ChannelSpec) -> Channel | None:
        ctx = self._ctx
        old = ctx.db.first(Channel, name=spec.name)
        if (merge := self._noted("channel", spec.name, self._merger.channel(spec, old))) is None:
            return None
        if old:
            channel = update_channel(ctx, OPERATOR, old.name, merge.values, checks_reads=False) if merge.values else old
        else:
            owner = spec.owner or next((human.handle for human in humans(ctx.db) if human.admin), None)
            if owner is None:
                raise Invalid(
                    "owner: there is no admin yet to own it. Add one with `orchestra user add HANDLE --admin`"
                )
            channel = create_channel(ctx, OPERATOR, spec.model_copy(update={"owner": owner}), checks_reads=False)
        self._record("channel", spec.name, merge, old, channel)
        return channel

    def schedules(self, channel: Channel, specs: list[ScheduleSpec]) -> None:
        ctx = self._ctx
        for spec, name, old in self._listed(channel, Schedule, "schedule", specs):
            with prefix_refusals(f"channels.{channel.name}.schedules.{spec.name}"):
                if (merge := self._noted("schedule", name, self._merger.schedule(name, spec, old))) is None:
                    continue
                if old is None:
                    schedule = create_schedule(ctx, OPERATOR, channel.name, spec)
                elif merge.values:
                    schedule = update_schedule(ctx, OPERATOR, channel.name, spec.name, merge.values)
                else:
                    schedule = old
                self._record("schedule", name, merge, old, schedule)

    def webhooks(
        self,
        channel: Channel,
        table: type[A],
        kind: Kind,
        specs: Sequence[S],
        merged: Callable[[str, S, A | None], Merge | None],
        write: Callable[[ActionContext, str, S, A | None, dict[str, Any], WebhookAddresses], tuple[A, str]],
    ) -> None:
        for spec, name, old in self._listed(channel, table, kind, specs):
            with prefix_refusals(f"channels.{channel.name}.{kind}s.{spec.name}"):
                if (merge := self._noted(kind, name, merged(name, spec, old))) is None:
                    continue
                if ("url",) in merge.missing:
                    self.lines.append(f"{kind} {name}: not created, because no url is stored. Give it one")
                    continue
                webhook, news = write(self._ctx, channel.name, spec, old, _revealed(merge.values), self._addresses)
                self._record(kind, name, merge, old, webhook)
                # A secret that a dry run made would never work.
                self.lines += [f"  {news}"] if news and not self._dry_run else []

    def _listed(
        self, channel: Channel, table: type[A], kind: Kind, specs: Sequence[S]
    ) -> list[tuple[S, str, A | None]]:
        """Returns each schedule or webhook of a file with its full name and row, and drops those that it has lost."""
        db, prefix = self._ctx.db, f"{channel.name}/"
        known = {row.name: row for row in db.find(table, channel_id=channel.id)}
        recorded = [row.name for row in db.find(AppliedSettings, kind=kind) if row.name.startswith(prefix)]
        for name in sorted({name.removeprefix(prefix) for name in recorded} - {spec.name for spec in specs}):
            self._drop(channel, table, kind, name, known.get(name))
        return [(spec, prefix + spec.name, known.get(spec.name)) for spec in specs]

    def _drop(self, channel: Channel, table: type[A], kind: Kind, name: str, row: A | None) -> None:
        """Deletes a schedule or webhook that the file created and no longer has, or it would go on spending."""
        full_name = f"{channel.name}/{name}"
        if row and row.applied:
            edited = changed_by_people(self._ctx.db, kind, full_name) - {"paused", "set_by"}
            if edited and not self._merger.force:
                fields = ", ".join(sorted(edited))
                self._keep(f"{kind} {full_name}: not deleted, because it was changed elsewhere ({fields})")
                return
            remove(self._ctx, OPERATOR, channel.name, table, name)
            self.lines.append(f"{kind} {full_name}: deleted")
        self._ctx.db.delete(AppliedSettings, kind=kind, name=full_name)

    def _noted(self, kind: Kind, name: str, merge: Merge | None) -> Merge | None:
        """Records the values that a merge keeps, and returns the merge, which is None for a thing deleted elsewhere.

        Call it before the write, so that a refusal can list what was kept.
        """
        if merge is None:
            self._keep(f"{kind} {name}: not created, because it was deleted elsewhere")
        else:
            self.kept += [f"{kind} {name}: {kept_line(each)}" for each in merge.kept if each.because != "released"]
        return merge

    def _keep(self, line: str) -> None:
        self.lines.append(line)
        self.kept.append(line)

    def _record(
        self, kind: Kind, name: str, merge: Merge, old: object, row: Agent | Channel | Project | Automation
    ) -> None:
        self._ctx.db.update(row, applied=sorted(merge.base))
        self._record_base(kind, name, merge, is_new=old is None)

    def _record_base(self, kind: Kind, name: str, merge: Merge, *, is_new: bool) -> None:
        db = self._ctx.db
        db.delete(AppliedSettings, kind=kind, name=name)
        db.insert(AppliedSettings, kind=kind, name=name, base=merge.base)
        outcome = "created" if is_new else "updated" if merge.changes else "unchanged"
        self.lines += [f"{kind} {name}: {outcome}", *merge_lines(merge, with_changes=self._dry_run)]


def _revealed(value: Any) -> Any:
    """Replaces each `Secret` in the settings with its text. An unreadable one becomes a null, which keeps it stored."""
    if isinstance(value, dict):
        return {key: _revealed(each) for key, each in value.items()}
    return plain(value)


def _revealed_runner(runner: dict[str, Any]) -> dict[str, Any]:
    """Reveals a merged runner, and says that it has no secret where it has none, or `change_agent` would keep one."""
    none: dict[str, dict[str, Any]] = {"model": {"api_key": None}, "acp": {"env": {}}}
    revealed: dict[str, Any] = none.get(runner["kind"], {}) | _revealed(runner)
    if runner.get("api_key") == Secret(None):
        del revealed["api_key"]
    return revealed


@contextmanager
def prefix_refusals(place: str) -> Iterator[None]:
    """Prefixes any refusal raised in the block with its place in the crew file, such as `agents.grace`."""
    try:
        yield
    except Refusal as refusal:
        names_a_field = bool(refusal.faults and refusal.faults[0].field)
        raise type(refusal)(f"{place}{'.' if names_a_field else ': '}{refusal}") from None
