"""Adds the crews that come with Orchestra: a starter crew, a coding agent or the tour."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from itertools import count
from typing import Any

from orchestra.actions.agents.settings import create_agent
from orchestra.actions.channels.channel_lock import lock_channel_as
from orchestra.actions.channels.close import reopen_channel
from orchestra.actions.channels.roster import kick_off
from orchestra.actions.channels.settings import create_channel, update_channel
from orchestra.actions.context import ActionContext
from orchestra.actions.providers import create_provider
from orchestra.actions.turns.cancel_work import cancel_unfinished_work
from orchestra.actions.turns.generations import retire_agent
from orchestra.actions.turns.unfinished_work import unfinished_work
from orchestra.bundled import TEMPLATES
from orchestra.core.errors import Conflict, Invalid, NotFound
from orchestra.core.people.permissions import Caller, require_admin
from orchestra.core.turns.states import StopCause
from orchestra.core.types import Mode
from orchestra.protocol.runners import PRESET_NAMES, Preset
from orchestra.schemas.crew_file import CrewFile, read_crew_file
from orchestra.schemas.providers import ProviderSpec
from orchestra.schemas.specs import AgentSpec, ChannelSpec
from orchestra.schemas.validation_errors import validated
from orchestra.store.rows import Reader
from orchestra.store.tables import Agent, Channel, Handle, Membership, RosterEntry


@dataclass(frozen=True)
class Starter:
    """A built-in crew file with one channel. Its texts name no handle, so that a taken handle can be replaced."""

    title: str
    blurb: str
    crew: CrewFile
    needs_project: bool = False
    # The crew promises to change and run nothing, so it cannot use a coding agent, which brings its own shell.
    only_reads: bool = False

    @property
    def mode(self) -> Mode:
        return self.crew.channels[0].mode

    @property
    def handles(self) -> list[str]:
        return self.crew.channels[0].agents


def _crew(name: str) -> CrewFile:
    return read_crew_file((TEMPLATES / "crews" / f"{name}.toml").read_bytes())


STARTERS = {
    "open": Starter("Open crew", "Mention any agent. They hand work to each other in front of you.", _crew("open")),
    "secretary": Starter(
        "Secretary and crew", "Talk to one agent. It dispatches the others backstage.", _crew("secretary")
    ),
    "research": Starter(
        "Research crew",
        "Attach spreadsheets and documents, and ask. They compute, look things up, and hand back charts and a report.",
        _crew("research"),
    ),
    "pull-request": Starter(
        "Pull request crew",
        "Ask for a fix. They write it, test it and review it, and you approve the pull request.",
        _crew("pull-request"),
        needs_project=True,
    ),
    "questions": Starter(
        "Questions about a repository",
        "They search and read its files to answer you. They have no shell, and can change nothing.",
        _crew("questions"),
        needs_project=True,
        only_reads=True,
    ),
}


def add_starter(
    ctx: ActionContext,
    caller: Caller,
    key: str,
    runner: Mapping[str, Any],
    project: str | None = None,
    *,
    asks: bool = False,
    provider: ProviderSpec | None = None,
) -> str:
    """Adds a starter crew whose agents all use `runner`, and returns the name of its channel.

    With `asks`, no agent's actions are approved automatically. A `provider` is created first, for the runner to name.
    """
    require_admin(caller, "add a starter crew")
    if key not in STARTERS:
        raise NotFound(f"there is no starter crew {key[:40]!r}; there are {', '.join(STARTERS)}")
    starter = STARTERS[key]
    if starter.needs_project and not project:
        raise Invalid("project: this crew works on a project, so choose or register one")
    if starter.only_reads and validated(AgentSpec, {"handle": "any", "runner": dict(runner)}).runner.kind == "acp":
        raise Invalid("runner: this crew has no shell, and a coding agent brings its own. Give it a model")
    if provider:
        create_provider(ctx, caller, provider)
    fields = {"runner": dict(runner), **({"approvals": "ask"} if asks else {})}
    return _add(ctx, caller, starter.crew, fields, [project] if project else [])


def add_coding_agent(ctx: ActionContext, caller: Caller, preset: Preset) -> str:
    """Adds a coding agent with a channel of its own, and returns the channel's name."""
    require_admin(caller, "add a coding agent")
    fields = {"handle": preset, "label": PRESET_NAMES[preset], "runner": {"kind": "acp", "preset": preset}}
    return _add(ctx, caller, _crew("coding"), fields)


def free_handle(db: Reader, wanted: str) -> str:
    """Returns the wanted handle, with a number appended if it is taken."""
    return _free(wanted, lambda handle: db.first(Handle, handle=handle))


def _add(
    ctx: ActionContext, caller: Caller, crew: CrewFile, fields: Mapping[str, Any], projects: Sequence[str] = ()
) -> str:
    ctx.lock_directory()
    handles = {}
    for agent in crew.agents:
        handles[agent.handle] = free_handle(ctx.db, fields.get("handle", agent.handle))
        changes = {**fields, "handle": handles[agent.handle]}
        create_agent(ctx, caller, validated(AgentSpec, agent.model_dump() | changes))
    [channel] = crew.channels
    renamed = {
        "name": _free(channel.name, lambda name: ctx.db.first(Channel, name=name)),
        "agents": [handles[handle] for handle in channel.agents],
        "projects": list(projects),
        "secretary": channel.secretary and handles[channel.secretary],
    }
    return create_channel(ctx, caller, channel.model_copy(update=renamed)).name


def add_tour(ctx: ActionContext, caller: Caller) -> str:
    """Adds the tour, or starts it again from its first replies. Returns the name of the channel where it begins."""
    require_admin(caller, "add the tour")
    ctx.lock_directory()
    tour = _crew("tour")
    for agent in tour.agents:
        if (existing := ctx.db.first(Agent, handle=agent.handle)) is None:
            create_agent(ctx, caller, agent)
        elif existing.runner["kind"] != "script":
            raise Conflict(f"the tour needs the handle @{agent.handle}, which an agent that is not scripted has")
    for channel in tour.channels:
        if ctx.db.first(Channel, name=channel.name) is None:
            create_channel(ctx, caller, channel)
        else:
            _restart_tour_channel(ctx, caller, channel)
    return tour.channels[0].name


def _restart_tour_channel(ctx: ActionContext, caller: Caller, spec: ChannelSpec) -> None:
    """Stops the tour's agents, rewinds their scripts and has them greet again. The channel's messages stay."""
    with lock_channel_as(ctx, caller, spec.name) as locked:
        entries = locked.db.find(RosterEntry, channel_id=locked.id, agent=tuple(spec.agents))
        if not entries:
            raise Conflict(f"the tour needs the name #{spec.name}, which another channel has")
        work = unfinished_work(locked).of(spec.agents)
        if work.turns and not any(entry.responses for entry in entries):
            return  # The greeting is still being written.
        cancel_unfinished_work(locked, work, StopCause(caller.handle))
        for entry in entries:
            # Retire the runner, or it would still report the stopped turn's end, which advances the script by one
            # reply.
            retire_agent(locked, entry.agent, "the tour started again")
            locked.db.update(entry, responses=0)
        for membership in locked.db.find(Membership, channel_id=locked.id):
            locked.db.update(membership, last_agent=None)
        locked.note(f"@{caller.handle} started the tour again.")
        roster = list(locked.agents)
    reopen_channel(ctx, caller, spec.name)
    settings = spec.model_dump(include={"mode", "secretary", "lead", "mention_only"})
    update_channel(ctx, caller, spec.name, settings | {"agents": list(dict.fromkeys([*spec.agents, *roster]))})
    with lock_channel_as(ctx, caller, spec.name) as locked:
        # Agents that had left the channel got their kickoff when `update_channel` added them again.
        kick_off(locked, [agent for agent in spec.agents if agent in roster], caller.handle)


def _free(name: str, is_taken: Callable[[str], object]) -> str:
    numbered = (name if number == 1 else f"{name}-{number}" for number in count(1))
    return next(each for each in numbered if not is_taken(each))
