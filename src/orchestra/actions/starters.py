"""Adds the crews that come with Orchestra: starters, a coding agent, the tour. Nothing that is there changes."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from itertools import count
from typing import Any

from orchestra.actions.act import Act
from orchestra.actions.agents import create_agent
from orchestra.actions.channels import create_channel
from orchestra.bundled import TEMPLATES
from orchestra.core.access import Caller, require_admin
from orchestra.core.errors import Invalid, NotFound
from orchestra.core.words import Mode
from orchestra.protocol.runners import PRESET_NAMES, Preset
from orchestra.schemas.crew_file import CrewFile, read_crew_file
from orchestra.schemas.faults import validated
from orchestra.schemas.specs import AgentSpec
from orchestra.store.directory import Channel, Handle
from orchestra.store.rows import Reader


@dataclass(frozen=True)
class Starter:
    """A crew file with one channel. Its texts name no handle, so that a handle which is taken can give way."""

    title: str
    blurb: str
    crew: CrewFile
    needs_project: bool = False
    # It promises that nothing is changed or run, and a coding agent brings a shell of its own.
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
    act: Act, caller: Caller, key: str, runner: Mapping[str, Any], project: str | None = None, *, asks: bool = False
) -> str:
    """Gives every agent this runner, and returns the channel's name. With `asks`, none is approved automatically."""
    require_admin(caller, "add a starter crew")
    if key not in STARTERS:
        raise NotFound(f"there is no starter crew {key[:40]!r}; there are {', '.join(STARTERS)}")
    starter = STARTERS[key]
    if starter.needs_project and not project:
        raise Invalid("project: this crew works on a project, so choose or register one")
    if starter.only_reads and validated(AgentSpec, {"handle": "any", "runner": dict(runner)}).runner.kind == "acp":
        raise Invalid("runner: this crew has no shell, and a coding agent brings its own. Give it a model")
    fields = {"runner": dict(runner), **({"approvals": "ask"} if asks else {})}
    return _add(act, caller, starter.crew, fields, [project] if project else [])


def add_coding_agent(act: Act, caller: Caller, preset: Preset) -> str:
    """Returns the name of its channel."""
    require_admin(caller, "add a coding agent")
    fields = {"handle": preset, "label": PRESET_NAMES[preset], "runner": {"kind": "acp", "preset": preset}}
    return _add(act, caller, _crew("coding"), fields)


def free_handle(db: Reader, wanted: str) -> str:
    return _free(wanted, lambda handle: db.first(Handle, handle=handle))


def _add(act: Act, caller: Caller, crew: CrewFile, fields: Mapping[str, Any], projects: Sequence[str] = ()) -> str:
    act.lock_directory()
    handles = {}
    for agent in crew.agents:
        handles[agent.handle] = free_handle(act.db, fields.get("handle", agent.handle))
        changes = {**fields, "handle": handles[agent.handle]}
        create_agent(act, caller, validated(AgentSpec, agent.model_dump() | changes))
    [channel] = crew.channels
    renamed = {
        "name": _free(channel.name, lambda name: act.db.first(Channel, name=name)),
        "agents": [handles[handle] for handle in channel.agents],
        "projects": list(projects),
        "secretary": channel.secretary and handles[channel.secretary],
    }
    return create_channel(act, caller, channel.model_copy(update=renamed)).name


def add_tour(act: Act, caller: Caller) -> str:
    """Returns the name of the channel where it begins."""
    require_admin(caller, "add the tour")
    act.lock_directory()
    tour = _crew("tour")
    for channel in tour.channels:
        if act.db.first(Channel, name=channel.name) is None:
            for agent in tour.agents:
                if agent.handle in channel.agents:
                    create_agent(act, caller, agent)
            create_channel(act, caller, channel)
    return tour.channels[0].name


def _free(name: str, is_taken: Callable[[str], object]) -> str:
    numbered = (name if number == 1 else f"{name}-{number}" for number in count(1))
    return next(each for each in numbered if not is_taken(each))
