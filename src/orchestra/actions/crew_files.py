"""Applies a crew file: all of it, or nothing.

A file owns the fields that it sets. One that it set last time and no longer has goes back to its default; one that
it never set, such as members who were added in the page, is left alone.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from pydantic import BaseModel

from orchestra.actions.act import Act
from orchestra.actions.agents import create_agent, update_agent
from orchestra.actions.channels import create_channel, update_channel
from orchestra.core.access import OPERATOR
from orchestra.core.errors import Invalid, Refusal
from orchestra.feed.directory import channel_fields, humans
from orchestra.schemas.crew_file import CrewFile
from orchestra.schemas.specs import AgentSpec, ChannelSpec
from orchestra.store.directory import Agent, Channel

# The one part of a runner that lasts when the rest is replaced, because it may have been entered in the page.
_KEY = "runner.api_key"


def apply_crew_file(act: Act, crew: CrewFile) -> list[str]:
    """Returns a line for each agent and channel, saying what became of it."""
    act.lock_directory()
    lines = []
    for agent in crew.agents:
        with _at(f"agents.{agent.handle}"):
            lines.append(f"agent {agent.handle}: {_apply_agent(act, agent)}")
    for channel in crew.channels:
        with _at(f"channels.{channel.name}"):
            lines.append(f"channel {channel.name}: {_apply_channel(act, channel)}")
    return lines


def _apply_agent(act: Act, spec: AgentSpec) -> str:
    old = act.db.first(Agent, handle=spec.handle)
    agent = None
    if old:
        changes = _changes(spec, [field for field in old.applied if field != _KEY])
        if _KEY in old.applied and spec.runner.kind == "model":
            changes["runner"].setdefault("api_key", None)
        agent = update_agent(act, OPERATOR, old.handle, changes)
    applied = sorted(spec.model_fields_set) + ([_KEY] if "api_key" in spec.runner.model_fields_set else [])
    act.db.update(agent or create_agent(act, OPERATOR, spec), applied=applied)
    return "created" if old is None else "unchanged" if agent == old else "updated"


def _apply_channel(act: Act, spec: ChannelSpec) -> str:
    if old := act.db.first(Channel, name=spec.name):
        before = channel_fields(act.db, old)
        channel = update_channel(act, OPERATOR, old.name, _changes(spec, old.applied))
        outcome = "unchanged" if channel_fields(act.db, channel) == before else "updated"
    else:
        owner = spec.owner or next((human.handle for human in humans(act.db) if human.admin), None)
        if owner is None:
            raise Invalid("owner: there is no admin yet to own it. Add one with `orchestra user add HANDLE --admin`")
        channel, outcome = create_channel(act, OPERATOR, spec.model_copy(update={"owner": owner})), "created"
    act.db.update(channel, applied=sorted(spec.model_fields_set))
    return outcome


def _changes(spec: BaseModel, applied: list[str]) -> dict[str, Any]:
    return dict.fromkeys(applied) | spec.model_dump(exclude_unset=True)


@contextmanager
def _at(place: str) -> Iterator[None]:
    try:
        yield
    except Refusal as refusal:
        names_a_field = str(refusal).partition(" ")[0].endswith(":")
        raise type(refusal)(f"{place}{'.' if names_a_field else ': '}{refusal}") from None
